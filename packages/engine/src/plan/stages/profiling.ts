// The profile rides on the fit's first scan of the input. What it samples follows from the workflow and the number of
// rows alone, so it is the same for any files, threads and memory.
import { clamp, type DataType, elementType, isNested, isNumber, KiB, MiB, sumOf } from "@millrace/core";
import { moments, type Program, type Request, type Slot, sourcesBehind } from "@millrace/ops";
import {
  addUpValues,
  binsForEach,
  type ColumnProfile,
  type InputProfile,
  MOST_TOP_VALUES,
  mergeCounts,
  type ProfileDetail,
} from "../../exec/profile/column-profile.ts";
import type { ColumnPlan, PartialProfile } from "../../exec/profile/column-profiler.ts";
import { choiceIn } from "../../exec/profile/row-sample.ts";
import type { TallyPlan } from "../../exec/profile/value-tally.ts";
import type { Reservation } from "../../runtime/memory-budget.ts";
import { type Slice, SliceCursor, type StoredTable, tableRows } from "../../table/stored-table.ts";

export interface ProfileRequest {
  readonly detail: InputProfile["detail"];
  /** Places among the workflow's inputs. */
  readonly inputs: readonly number[];
  /** Set to read every row of every column, and to sample no numbers. */
  readonly isExact?: boolean;
  /** By the place of a column of text: the hashes of the values to count, in place of finding the most frequent. */
  readonly known?: Readonly<Record<number, readonly number[] | undefined>>;
}

/** The values that all the columns' samples have together, within these bounds for each. */
const SAMPLE = { values: 512 * KiB, least: 256, most: 32 * KiB };
/** The same for the smaller sample that is used for text with more than `FEW_VALUES` distinct values. */
const TEXT_SAMPLE = { values: 32 * KiB, least: 64, most: 4 * KiB };
const FEW_VALUES = 256;
/** A guess at the length of a list whose type does not give it. */
const LIST_VALUES = 16;

/** Columns that the scan would not read may add this many values to it, and this share of its own. */
const EXTRA = { values: 8 * MiB, share: 0.03, mostValues: 64 * MiB };
/**
 * Beyond that, they are read in runs of rows. Each costs about a page, however short it is. Columns for which even the
 * fewest runs would pass `EXTRA.mostValues` get no profile.
 */
const RUNS = { least: 32, most: 1024, pageRows: 32 * KiB, inTask: 32 };

const valuesInRow = (type: DataType): number =>
  type.kind === "list" ? Math.max(1, type.size ?? LIST_VALUES) * valuesInRow(type.element) : 1;

const isText = (type: DataType): boolean => ["string", "bool"].includes(elementType(type).kind);

/** The inputs that outputs come from. A vocabulary already has all the counts of a column that it reads directly. */
export function inputsToProfile({ inputs, outputs, requests }: Program): number[] {
  const all = [...requests.values()];
  const isCounted = ({ kind, statistic, inputs: keys }: Request) =>
    kind === "keyed" && statistic.result.kind === "ranked" && !statistic.result.suppliedBy && keys.length === 1;
  const counted = new Set(all.flatMap((request) => (isCounted(request) ? request.inputs : [])));
  for (const { outputs: scaled } of sourcesBehind(
    all.flatMap((each) => (each.statistic === moments ? each.inputs : [])),
  ))
    counted.delete(scaled[0]);
  return sourcesBehind(outputs.map(({ slot }) => slot))
    .map(({ id }) => id)
    .filter((at) => !counted.has(inputs[at].slot) && !isNested(elementType(inputs[at].type)));
}

/** Undefined if there is nothing to profile. */
export function profileRequest(program: Program, detail: ProfileDetail): ProfileRequest | undefined {
  if (detail === "none") return undefined;
  const inputs = inputsToProfile(program);
  return inputs.length > 0 ? { detail, inputs } : undefined;
}

const shareOf = ({ values, least, most }: typeof SAMPLE, columns: number) =>
  clamp(Math.floor(values / columns), least, most);

/** The size of each small sample of text, which is 0 where there are too many such columns to keep top values. */
function textSample({ inputs }: Program, request: ProfileRequest): { columns: number; size: number } {
  const columns = request.inputs.filter((at) => isText(inputs[at].type)).length;
  const isKept = request.detail === "full" && columns * TEXT_SAMPLE.least <= TEXT_SAMPLE.values;
  return { columns, size: isKept ? shareOf(TEXT_SAMPLE, columns) : 0 };
}

const COLUMN_BYTES = 2 * KiB;
const TALLIED_VALUE_BYTES = 200;

export function profileReservations(program: Program, request: ProfileRequest | undefined): Reservation[] {
  if (!request) return [];
  const { columns, size } = textSample(program, request);
  const tallies = columns * (size + Math.min(size, FEW_VALUES)) * TALLIED_VALUE_BYTES;
  // As for other reservations, Node's own allowance covers a few mebibytes.
  const [threadBytes, processBytes] = [tallies, tallies + request.inputs.length * COLUMN_BYTES].map(
    (bytes) => Math.floor(bytes / (8 * MiB)) * 8 * MiB,
  );
  return processBytes > 0 ? [{ owner: "the profile", processBytes, threadBytes }] : [];
}

/** One run of `length` rows from each stratum of `every` such runs. */
function runsOf(table: StoredTable, length: number, every: number): Slice[][] {
  const cursor = new SliceCursor(table);
  return Array.from({ length: Math.ceil(tableRows(table) / (length * every)) }, (_, stratum) => {
    const before = choiceIn(stratum, every);
    cursor.take(before * length);
    const run = cursor.take(length);
    cursor.take((every - before - 1) * length);
    return run;
  });
}

/** A column that a scan profiles. It stands beside the scan's requests when they are split into tasks. */
export interface ProfiledColumn {
  readonly kind: "profile";
  readonly inputs: readonly Slot[];
  readonly plan: ColumnPlan;
  readonly partials: PartialProfile[];
}

/** Plans the profile of one table, and puts its partial results together. */
export class Profiling {
  /** The columns of which every row is read. */
  readonly whole: ProfiledColumn[] = [];
  /** The others, and the slices of each task that reads them. */
  readonly inRuns: ProfiledColumn[] = [];
  readonly runTasks: Slice[][] = [];
  readonly #program: Program;
  readonly #request: ProfileRequest;
  readonly #runCount: number;

  /** `scanned` are the slots that the scan computes anyway. */
  constructor(program: Program, request: ProfileRequest, table: StoredTable, scanned: readonly Slot[]) {
    this.#program = program;
    this.#request = request;
    const rows = tableRows(table);
    const sampleSize = shareOf(SAMPLE, request.inputs.length);
    const textSize = textSample(program, request).size;
    const widthOf = (at: number) => valuesInRow(program.inputs[at].type);
    const read = new Set(sourcesBehind(scanned).map(({ id }) => id));
    const isRead = (at: number) => request.isExact || read.has(at);

    let room = EXTRA.mostValues / Math.min(rows, RUNS.least * RUNS.pageRows);
    const extra: number[] = [];
    for (const at of request.inputs) {
      if (isRead(at) || widthOf(at) > room) continue;
      extra.push(at);
      room -= widthOf(at);
    }
    const affordable = (EXTRA.values + EXTRA.share * rows * sumOf(read, widthOf)) / sumOf(extra, widthOf);
    this.#runCount = clamp(Math.floor(affordable / RUNS.pageRows), RUNS.least, RUNS.most);
    const isInRuns = rows > Math.max(affordable, this.#runCount * RUNS.pageRows);
    const runRows = Math.ceil(sampleSize / this.#runCount);
    const runWeight = Math.ceil(rows / (this.#runCount * runRows));

    const column = (input: number, weight: number): ProfiledColumn => {
      const { type, slot } = program.inputs[input];
      const everyFor = (size: number) => Math.max(1, Math.ceil(((rows / weight) * widthOf(input)) / size));
      const every = request.isExact ? 1 : everyFor(sampleSize);
      const known = request.known?.[input];
      const small: TallyPlan = { every: everyFor(textSize) };
      const large = every < small.every ? [{ every, mostValues: Math.min(textSize, FEW_VALUES) }] : [];
      const plan = {
        input,
        weight,
        numbers: isNumber(elementType(type)) ? { every, mostBins: binsForEach(request.inputs.length) } : undefined,
        tallies: !isText(type) ? undefined : known ? [{ every, known }] : textSize > 0 ? [...large, small] : undefined,
      };
      return { kind: "profile", inputs: [slot], plan, partials: [] };
    };
    for (const at of request.inputs) if (isRead(at)) this.whole.push(column(at, 1));
    for (const at of extra) (isInRuns ? this.inRuns : this.whole).push(column(at, isInRuns ? runWeight : 1));
    const runs = isInRuns ? runsOf(table, runRows, runWeight) : [];
    for (let first = 0; first < runs.length; first += RUNS.inTask)
      this.runTasks.push(runs.slice(first, first + RUNS.inTask).flat());
  }

  /** Once every task's partial profiles have been added to its columns. */
  finish(): InputProfile {
    const columns = [...this.whole, ...this.inRuns]
      .sort((a, b) => a.plan.input - b.plan.input)
      .map((column) => ({ name: this.#program.inputs[column.plan.input].name, ...this.#finishColumn(column) }));
    return { detail: this.#request.detail, columns };
  }

  #finishColumn({ plan, partials }: ProfiledColumn): ColumnProfile {
    const { weight, numbers } = plan;
    const merged = (partials as ColumnProfile[]).reduce((a, b) => mergeCounts(a, b, numbers?.mostBins ?? 0));
    const tallied = topValues(plan, partials);
    const rows = tallied?.rows ?? sumOf(partials, (partial) => (numbers ? partial.binnedRows : partial.rows));
    const inRuns = weight > 1 ? { rows, draws: Math.min(rows, this.#runCount), isAllRead: true as const } : undefined;
    const sample = inRuns ?? (rows < sumOf(partials, (partial) => partial.rows) ? { rows, draws: rows } : undefined);
    const { count, missing, range, sums, bins } = merged;
    return { count, missing, range, sums, bins, top: tallied?.top, sample };
  }
}

/** From the first tally that one task with all the rows would not have given up. */
function topValues({ weight, tallies = [] }: ColumnPlan, partials: readonly PartialProfile[]) {
  for (const [at, { every, mostValues = Number.POSITIVE_INFINITY, known }] of tallies.entries()) {
    const parts = partials.flatMap((partial) => partial.tallies[at] ?? []);
    const all = addUpValues(parts.map(({ values }) => values));
    if (parts.length < partials.length || all.length > mostValues) continue;
    const scale = weight * every;
    // A value that was seen once says nothing of its share, and may well be someone's name.
    const values = all
      .slice(0, MOST_TOP_VALUES)
      .filter(([, , count]) => known || count > 1)
      .map(([hash, text, count]) => [hash, text, count * scale] as const);
    return {
      rows: sumOf(parts, ({ rows }) => rows),
      top: { total: scale * sumOf(parts, ({ total }) => total), values },
    };
  }
  return undefined;
}
