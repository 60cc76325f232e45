import { FLOAT64, isInteger, isNumeric, quote, type Scope } from "@millrace/core";
import { ColumnProfile, type Example } from "./column-profile.ts";
import { nullValues, withoutValues } from "./null-values.ts";
import { parseColumn } from "./parse-column.ts";
import { eachBlock, misfitMessage, type RecordParser, type TextColumn } from "./records.ts";
import { spell } from "./spellings.ts";
import type { TextWindow } from "./text-window.ts";
import { type Dialect, SPLIT, Tokenizer } from "./tokenizer.ts";

/** Databases dump nulls this way, and no text is spelt so by chance. */
const nullMarkers = (nulls: readonly string[] = []) => ["\\N", ...nulls].map((text) => Buffer.from(text.trim()));

const REPEATED_HEADER =
  "the row repeats the header. Remove it, or pass the files that were joined as separate inputs. If the first row is data, pass --no-header.";

const TOTALS = /^((grand|overall) )?totals?:?$/i;

/** The label in the last row, if that row seems to add up the others. */
function totalsLabel(cells: Tokenizer): string | undefined {
  const last = cells.rows - 1;
  if (last < 1) return undefined;
  for (let column = 0; column < Math.min(2, cells.width - 1); column++) {
    const label = cells.cell(column, last).trim();
    if (!TOTALS.test(label)) continue;
    // A word that other rows have too is a category.
    const rows = Array.from({ length: last }, (_, row) => cells.cell(column, row).trim());
    if (!rows.includes(label)) return label;
  }
  return undefined;
}

function widerType({ type, notation }: TextColumn, text: string): string {
  const fits = (wider: TextColumn["type"]) => spell(text, { type: wider, notation })?.isLoose === false;
  if (isInteger(type)) {
    const kind = (["int64", "uint64"] as const).find((wider) => fits({ kind: wider }));
    if (kind) return kind;
  }
  return isNumeric(type) && fits(FLOAT64) ? "float64" : "string";
}

export function seemsAligned(scope: Scope, window: TextWindow, dialect: Dialect, width: number): boolean {
  using own = scope.fork();
  return new Tokenizer(own, dialect, width, 8).split(window.bytes, window.isFinal) === SPLIT.done;
}

/** `columns` are the file's, in its order. */
export function delimitedParser(scope: Scope, dialect: Dialect, columns: readonly TextColumn[]): RecordParser {
  const cells = new Tokenizer(scope, dialect, columns.length);
  const markers = columns.map(({ notation }) => nullMarkers(notation?.nulls));
  const nulls = columns.map(nullValues);
  let emptyRows = 0;
  return {
    get emptyRows() {
      return emptyRows;
    },
    seemsAligned: (window) => seemsAligned(scope, window, dialect, columns.length),
    parse(batch, window, stopAt) {
      const status = cells.split(window.bytes, window.isFinal, stopAt);
      // The rows before a faulty one come first, so that the fault reported is the first however the file is split.
      if (status !== SPLIT.done && cells.consumed === 0) throw cells.fault(window, status);
      window.checkEncoding(cells.consumed);
      emptyRows += cells.emptyRows;
      if (cells.rows === 0) return { rows: 0, columns: [], consumed: cells.consumed };
      const repeated = cells.repeatedHeader();
      const results = columns.map((column, at) => {
        cells.blank(batch, at, markers[at]);
        return parseColumn(batch, cells, at, column, column.isGuessed);
      });
      const [misfit] = results
        .flatMap((result, at) => ("row" in result ? [{ row: result.row, at }] : []))
        .sort((a, b) => a.row - b.row);
      if (repeated >= 0 && repeated <= (misfit?.row ?? repeated))
        throw window.faultAt(cells.rowStart(repeated), REPEATED_HEADER);
      if (misfit) {
        const [column, text] = [columns[misfit.at], cells.cell(misfit.at, misfit.row)];
        throw window.faultAt(cells.rowStart(misfit.row), misfitMessage(column, quote(text), widerType(column, text)));
      }
      const vectors = results
        .filter((result) => "layout" in result)
        .map((vector, at) => withoutValues(batch, vector, nulls[at]));
      return { rows: cells.rows, columns: vectors, consumed: cells.consumed };
    },
  };
}

/** Learns the types of a table's columns from samples of its files. */
export class DelimitedSampler {
  readonly profiles = new Map<string, ColumnProfile>();
  /** The first row that was seen to end a file with its totals. */
  totals: Example | undefined;
  readonly #markers: readonly Uint8Array[];

  constructor(nulls: readonly string[] | undefined) {
    this.#markers = nullMarkers(nulls);
  }

  /** Takes in the rows that start before `end`. `placeOf` names a line, given how many the window has before it. */
  async add(
    scope: Scope,
    window: TextWindow,
    end: number,
    { dialect, names }: { readonly dialect: Dialect; readonly names: readonly string[] },
    placeOf: (linesBefore: number) => string,
  ): Promise<void> {
    for (const name of names) if (!this.profiles.has(name)) this.profiles.set(name, new ColumnProfile());
    using own = scope.fork();
    const cells = new Tokenizer(own, dialect, names.length, 4000);
    await eachBlock(window, end, (stopAt) => {
      using batch = scope.fork();
      const status = cells.split(window.bytes, window.isFinal, stopAt);
      if (status !== SPLIT.done) throw cells.fault(window, status);
      const repeated = cells.repeatedHeader();
      if (repeated >= 0) throw window.faultAt(cells.rowStart(repeated), REPEATED_HEADER);
      const places = new Map<number, string>();
      const placeOfRow = (row: number) => {
        if (!places.has(row)) places.set(row, placeOf(window.linesBefore(cells.rowStart(row))));
        return places.get(row)!;
      };
      const label = window.isFinal && cells.consumed === window.bytes.length ? totalsLabel(cells) : undefined;
      if (label) this.totals ??= { text: label, place: placeOfRow(cells.rows - 1) };
      for (const [at, name] of names.entries()) {
        cells.blank(batch, at, this.#markers);
        this.profiles.get(name)!.add(batch, cells, at, placeOfRow);
      }
      return cells.consumed;
    });
  }
}
