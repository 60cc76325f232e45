import { BOOL, type DataType, FLOAT64, KiB, quote, type Scope, usageError } from "@millrace/core";
import { isMissing, type Reading, spell } from "./spellings.ts";
import type { TextWindow } from "./text-window.ts";
import { type Dialect, SPLIT, Tokenizer } from "./tokenizer.ts";

export interface LayoutOptions extends Partial<Pick<Dialect, "delimiter" | "quote" | "escape">> {
  readonly emptyRows?: "keep" | "skip";
  /** Whether the first row names the columns. */
  readonly header?: boolean;
  readonly names?: readonly string[];
  /** The lines above the table. */
  readonly skipRows?: number;
  readonly nulls?: readonly string[];
}

/** What the first rows of a delimited file show. */
export interface Layout {
  readonly dialect: Dialect;
  readonly names: readonly string[];
  /** The bytes of the window that come before the first row of data. */
  readonly headBytes: number;
  readonly notes: readonly string[];
}

interface Row {
  readonly cells: readonly string[];
  readonly start: number;
  readonly end: number;
}

const DELIMITERS = ["\t", ";", ",", "|", "\x01"];
const MOST_COLUMNS = 100_000;
const SNIFFED_ROWS = 100;
const SNIFFED_CELLS = 32 * KiB;
const INSTANT: DataType = { kind: "timestamp", unit: "us", utc: false };
const VALUE_READINGS: readonly Reading[] = [
  { type: FLOAT64, notation: { grouped: true } },
  { type: FLOAT64, notation: { grouped: true, decimalComma: true } },
  { type: INSTANT, notation: { dateOrder: "dmy" } },
  { type: INSTANT, notation: { dateOrder: "mdy" } },
];

function firstRows(scope: Scope, window: TextWindow, dialect: Dialect) {
  using own = scope.fork();
  const { bytes, isFinal } = window;
  // No row has this width, so each split stops at the first row, having stored its cells.
  const tokenizer = new Tokenizer(own, dialect, Math.min(MOST_COLUMNS, bytes.length + 1) + 1, 1);
  const rows: Row[] = [];
  let [start, cells, status] = [0, 0, SPLIT.ragged as number];
  while (rows.length < SNIFFED_ROWS && (cells < SNIFFED_CELLS || rows.length < 4)) {
    status = tokenizer.split(bytes.subarray(start), isFinal);
    if (status !== SPLIT.ragged && tokenizer.rows === 0) break;
    if (tokenizer.lastWidth > MOST_COLUMNS)
      throw window.faultAt(start, `the row has more than ${MOST_COLUMNS} cells, which is the limit.`);
    start += tokenizer.consumed;
    using single = scope.fork();
    const row = new Tokenizer(single, dialect, tokenizer.lastWidth, 1);
    row.split(bytes.subarray(start), isFinal);
    rows.push({
      cells: Array.from({ length: row.width }, (_, at) => row.cell(at, 0)),
      start,
      end: start + row.consumed,
    });
    start += row.consumed;
    cells += row.width;
  }
  const tally = new Map<number, number>();
  for (const { cells } of rows) tally.set(cells.length, (tally.get(cells.length) ?? 0) + 1);
  const [width, count] = [...tally].sort((a, b) => b[1] - a[1] || b[0] - a[0])[0] ?? [0, 0];
  const isBroken = status > SPLIT.ragged;
  return { dialect, rows, width, isBroken, agreement: count / (rows.length + (isBroken ? SNIFFED_ROWS : 0) || 1) };
}

/** The dialect that splits the rows most evenly. Of equals, the rarer delimiter: commas also occur in numbers and prose. */
function chooseDialect(scope: Scope, window: TextWindow, options: LayoutOptions, usual: string) {
  const delimiters = options.delimiter ? [options.delimiter] : DELIMITERS.filter((mark) => window.bytes.includes(mark));
  const read = (delimiter: string) => {
    const quoted = firstRows(scope, window, { delimiter, quote: options.quote ?? '"', escape: options.escape });
    // Many writers of TSV do not quote at all.
    if (!quoted.isBroken || delimiter !== "\t" || options.quote !== undefined) return quoted;
    const bare = firstRows(scope, window, { delimiter, quote: "" });
    return bare.agreement === 1 ? bare : quoted;
  };
  const trials = delimiters.map(read);
  const score = ({ width, agreement }: (typeof trials)[number]) =>
    agreement + (width === options.names?.length ? 1 : 0);
  const [best] = trials.filter(({ width }) => width > 1).sort((a, b) => score(b) - score(a));
  return best ?? trials.find(({ rows }) => rows[0]?.cells.length > 1) ?? read(options.delimiter ?? usual);
}

const filled = ({ cells }: Row) => cells.filter((cell) => cell !== "").length;

/** How many of the columns that hold values have a value in the first row too, and how many have a word there. */
function compareWithBody([first, ...body]: readonly Row[], nulls: readonly string[]) {
  const isBlank = (cell = "") => isMissing(cell) || cell === "\\N" || nulls.includes(cell);
  const isValue = (cell: string) =>
    VALUE_READINGS.some((reading) => spell(cell, reading)) || (cell.length > 1 && spell(cell, { type: BOOL }));
  const tally = { values: 0, words: 0 };
  for (const [at, head] of first.cells.entries()) {
    const below = body.slice(0, 20).flatMap(({ cells }) => (isBlank(cells[at]) ? [] : [cells[at]]));
    if (isBlank(head) || !below.every(isValue)) continue;
    if (isValue(head)) tally.values++;
    else if (below.length > 0) tally.words++;
  }
  return tally;
}

function hasHeader(rows: readonly Row[], { header, names, nulls = [] }: LayoutOptions): boolean {
  if (header !== undefined || rows.length === 0) return (header ?? false) && rows.length > 0;
  const { cells } = rows[0];
  if (names?.every((name, at) => name === cells[at])) return true;
  const { values, words } = compareWithBody(rows, nulls);
  if (!names) return values === 0 || words > 0;
  if (values > 0 || words === 0 || rows.length < 4) return false;
  throw usageError(
    `Its first row looks like a header (it starts with ${quote(cells[0])}), but --names is for files without one. Add --header to replace it, or --no-header if it is data.`,
  );
}

/** A cell of a guessed header that occurs again below it, where nothing else shows that it is a header. */
function recurringName(rows: readonly Row[], { header, names, nulls = [] }: LayoutOptions): string | undefined {
  if (header !== undefined || names || compareWithBody(rows, nulls).words > 0) return undefined;
  const [first, ...body] = rows;
  return first.cells.find((name, at) => name !== "" && body.some(({ cells }) => cells[at] === name));
}

/** The rows of a title or comments: narrower than the table, or with only their first cell filled, and above a header. */
function countTitleRows(rows: readonly Row[], width: number, options: LayoutOptions): number {
  if (options.skipRows !== undefined || width < 2) return 0;
  const isComment = (row: Row) => row.cells[0].startsWith("#") && row.cells.length !== width;
  const isLone = (row: Row) => filled(row) === 1 && row.cells[0] !== "";
  const count = rows.findIndex(
    (row) =>
      !isComment(row) && !isLone(row) && filled(row) > 0 && row.cells.length >= width && (width < 6 || filled(row) > 2),
  );
  if (count <= 0) return 0;
  const titles = rows.slice(0, count);
  const { values, words } = compareWithBody(rows.slice(count), options.nulls ?? []);
  if (words > 0 && words >= values) return count;
  const isPlainly = (row: Row) =>
    isComment(row) ||
    (isLone(row) && !options.names && (row.cells.length === 1 || (values === 0 && options.header !== false)));
  return titles.every(isPlainly) ? count : 0;
}

/** A word right above rows with no clear header may as well head a single column, such as one of "1,5" and "2,5". */
function refuseLoneHeader(all: readonly Row[], titles: number, delimiter: string, options: LayoutOptions): void {
  const [word] = all[0].cells;
  const isSettled = options.delimiter !== undefined || options.names !== undefined || options.header === false;
  const isSetOff = all.slice(0, titles).some(({ cells, end }, at) => cells.length > 1 || end < all[at + 1].start);
  if (isSettled || isSetOff || /^(#|sep=)/.test(word)) return;
  const { values, words } = compareWithBody(all.slice(titles), options.nulls ?? []);
  if (words > 0 || (values === 0 && word.includes(" "))) return;
  throw usageError(
    `Its first line, ${quote(word.slice(0, 40))}, may be a title, or the header of one column whose values hold ${quote(delimiter)}. Pass --skip-rows ${titles} for a title, or --delimiter ${delimiter === "\t" ? "," : "tab"} for one column.`,
  );
}

function namesIn(header: Row, body: readonly Row[]): string[] {
  const cells = header.cells.map((cell) => cell.trim());
  // Spreadsheets end rows with delimiters when there was once something further right.
  while (cells.at(-1) === "" && body.every((row) => !row.cells[cells.length - 1])) cells.pop();
  const names = cells.map((cell, at) => cell || `column${at + 1}`);
  const seen = new Set<string>();
  const twin = names.find((name) => seen.size === seen.add(name).size);
  if (twin === undefined) return names;
  throw usageError(`It has two columns named ${quote(twin)}. Rename one, or pass --header with --names.`);
}

/** Finds the dialect, any title, and the header. `usual` is the delimiter that the file's name suggests. */
export async function sniffLayout(
  scope: Scope,
  window: TextWindow,
  options: LayoutOptions,
  usual: string,
): Promise<Layout> {
  let found = chooseDialect(scope, window, options, usual);
  while (found.rows.length < 3 && !found.isBroken && !window.isFinal) {
    // Long rows may not fit in the window together.
    if (found.rows.length > 0 && window.isAtLimit) break;
    await window.fill();
    found = chooseDialect(scope, window, options, usual);
  }
  const { width } = found;
  const dialect = { ...found.dialect, keepsEmptyRows: options.emptyRows !== "skip" };
  if (found.rows.length === 0 && found.isBroken) {
    const tokenizer = new Tokenizer(scope, dialect, 1, 1);
    throw tokenizer.fault(window, tokenizer.split(window.bytes, window.isFinal));
  }
  const titles = countTitleRows(found.rows, width, options);
  if (titles > 0) refuseLoneHeader(found.rows, titles, dialect.delimiter, options);
  const rows = found.rows.slice(titles);
  const [first] = rows;
  if (!first)
    return { dialect, names: options.names ?? [], headBytes: options.names ? 0 : window.bytes.length, notes: [] };
  const isHeader = hasHeader(rows, options);
  const { names: given } = options;
  if (given && (first.cells.length < given.length || first.cells.slice(given.length).some(Boolean))) {
    throw usageError(
      `--names gives ${given.length} names, but its first row has ${first.cells.length} cells when split at ${quote(dialect.delimiter)}. Name every column, or set --delimiter.`,
    );
  }
  const names = given ?? (isHeader ? namesIn(first, rows.slice(1)) : first.cells.map((_, at) => `column${at + 1}`));
  const notes: string[] = [];
  if (titles > 0)
    notes.push(
      `what is above the table was skipped, from ${quote(found.rows[0].cells[0].slice(0, 40))} on. Set --skip-rows to choose.`,
    );
  if (!isHeader && !given && options.header === undefined)
    notes.push(
      `the first row looks like data, so the columns are column1..column${names.length}. Name them with --names, or pass --header if it is a header.`,
    );
  if (!isHeader) return { dialect, names, headBytes: titles > 0 ? first.start : 0, notes };
  const recurring = recurringName(rows, options);
  if (recurring !== undefined)
    notes.push(
      `the first row was taken for a header, but its ${quote(recurring.slice(0, 40))} occurs again below. Pass --no-header or --names if it is data, or --header.`,
    );
  return { dialect: { ...dialect, header: first.cells.slice(0, names.length) }, names, headBytes: first.end, notes };
}
