// The profile rides on the fit's first scan of the input. What it samples follows from the workflow and the number of
// rows alone, so it is the same for any files, threads and memory.
import { clamp, type DataType, elementType, isNumber, KiB, MiB, quote, sumOf } from "@millrace/core";
import type { Program, Slot } from "@millrace/ops";
import {
  addUpValues,
  binsForEach,
  type ColumnProfile,
  type InputProfile,
  MOST_TOP_VALUES,
  mergeCounts,
} from "../../exec/profile/column-profile.ts";
import type { ColumnPlan, PartialProfile } from "../../exec/profile/column-profiler.ts";
import { choiceIn } from "../../exec/profile/row-sample.ts";
import type { TallyPlan } from "../../exec/profile/value-tally.ts";
import { MemoryBudget, type Reservation } from "../../runtime/memory-budget.ts";
import { type Slice, SliceCursor, type StoredTable, tableRows } from "../../table/stored-table.ts";
import { chooseColumns, type ProfileRequest, valuesInRow } from "./profile-request.ts";

/** The values that all the columns' samples have together, within these bounds for each. */
const SAMPLE = { values: 512 * KiB, least: 256, most: 32 * KiB };
/** The same for the smaller sample that is used for text with more than `FEW_VALUES` distinct values. */
const TEXT_SAMPLE = { values: 32 * KiB, least: 64, most: 4 * KiB };
/** Where a column has more numbers than its share, no more than this many are sampled: enough for a distance within 0.02. */
const SAMPLED_NUMBERS = 8 * KiB;
const FEW_VALUES = 256;
/** Far more than the share of any value that a baseline's top values leave out. */
const LEAST_NEWCOMER_SHARE = 0.05;
const RUNS_IN_TASK = 32;

const isText = (type: DataType): boolean => ["string", "bool"].includes(elementType(type).kind);

const shareOf = ({ values, least, most }: typeof SAMPLE, columns: number) =>
  clamp(Math.floor(values / columns), least, most);

/** The size of each small sample of text, which is 0 where there are too many such columns to keep top values. */
function textSample({ inputs }: Program, request: ProfileRequest): { columns: number; size: number } {
  const columns = request.inputs.filter((at) => isText(inputs[at].type)).length;
  const isKept = request.detail !== "no-top-values" && columns * TEXT_SAMPLE.least <= TEXT_SAMPLE.values;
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

/** A profile is not worth a refusal, so it is given up if the limit leaves room for the job's `others` alone. */
export function profileThatFits(
  program: Program,
  request: ProfileRequest | undefined,
  limitBytes: number,
  others: readonly Reservation[],
): { request?: ProfileRequest; reservations: readonly Reservation[]; warnings: string[] } {
  const reservations = [...others, ...profileReservations(program, request)];
  const [alone, both] = [others, reservations].map((some) => new MemoryBudget(limitBytes, some));
  if (alone.isOverdrawn || !both.isOverdrawn) return { request, reservations, warnings: [] };
  const warning = "The memory limit leaves no room to profile these rows. Raise it, or fit with --profile none.";
  return { reservations: others, warnings: [warning] };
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
  readonly whole: readonly ProfiledColumn[];
  /** The others, and the slices of each task that reads them. */
  readonly inRuns: readonly ProfiledColumn[];
  readonly runTasks: Slice[][] = [];
  readonly #program: Program;
  readonly #request: ProfileRequest;
  readonly #runCount: number;

  /** `scanned` are the slots that the scan computes anyway. */
  constructor(program: Program, request: ProfileRequest, table: StoredTable, scanned: readonly Slot[]) {
    this.#program = program;
    this.#request = request;
    const rows = tableRows(table);
    const { whole, inRuns, runs: runCount } = chooseColumns(program, request, table, scanned);
    const columns = whole.length + inRuns.length;
    const sampleSize = shareOf(SAMPLE, columns);
    const textSize = textSample(program, request).size;
    this.#runCount = runCount;
    const runRows = Math.ceil(sampleSize / this.#runCount);
    const runWeight = Math.ceil(rows / (this.#runCount * runRows));

    const column = (input: number, weight: number): ProfiledColumn => {
      const { type, slot } = program.inputs[input];
      const everyFor = (size: number) => Math.max(1, Math.ceil(((rows / weight) * valuesInRow(type)) / size));
      const isSampledNumbers = isNumber(elementType(type)) && everyFor(sampleSize) > 1;
      const every = request.isExact
        ? 1
        : everyFor(isSampledNumbers ? Math.min(sampleSize, SAMPLED_NUMBERS) : sampleSize);
      const known = request.known?.[input];
      const small: TallyPlan = { every: everyFor(textSize) };
      const large = every < small.every ? [{ every, mostValues: Math.min(textSize, FEW_VALUES) }] : [];
      const tallies = [...(known ? [{ every, known }] : textSize > 0 ? large : []), ...(textSize > 0 ? [small] : [])];
      const plan = {
        input,
        weight,
        isOptional: !request.isExact,
        numbers: isNumber(elementType(type)) ? { every, mostBins: binsForEach(columns) } : undefined,
        tallies: isText(type) ? tallies : undefined,
      };
      return { kind: "profile", inputs: [slot], plan, partials: [] };
    };
    this.whole = whole.map((at) => column(at, 1));
    this.inRuns = inRuns.map((at) => column(at, runWeight));
    const runs = inRuns.length > 0 ? runsOf(table, runRows, runWeight) : [];
    for (let first = 0; first < runs.length; first += RUNS_IN_TASK)
      this.runTasks.push(runs.slice(first, first + RUNS_IN_TASK).flat());
  }

  /** Once every task's partial profiles have been added to its columns. */
  finish(): { profile: InputProfile; warnings: string[] } {
    const warnings: string[] = [];
    const columns = [...this.whole, ...this.inRuns]
      .sort((a, b) => a.plan.input - b.plan.input)
      .flatMap((column) => {
        const { name } = this.#program.inputs[column.plan.input];
        const failed = column.partials.find(({ failure }) => failure !== undefined);
        if (failed)
          warnings.push(`${quote(name)} could not be read for the profile, and is left out. ${failed.failure}`);
        return failed ? [] : { name, ...this.#finishColumn(column) };
      });
    return { profile: { detail: this.#request.detail, columns }, warnings };
  }

  #finishColumn({ plan, partials }: ProfiledColumn): ColumnProfile {
    const { weight, numbers } = plan;
    const merged = (partials as ColumnProfile[]).reduce((a, b) => mergeCounts(a, b, numbers?.mostBins ?? 0));
    const tallied = topValues(plan, partials);
    const rows = tallied?.rows ?? sumOf(partials, (partial) => (numbers ? partial.binnedRows : partial.rows));
    const inRuns = weight > 1 ? { rows, draws: Math.min(rows, this.#runCount), isAllRead: true as const } : undefined;
    const sample = inRuns ?? (rows < sumOf(partials, (partial) => partial.rows) ? { rows, draws: rows } : undefined);
    const { count, missing, range, sums, bins } = merged;
    const known = plan.tallies?.[0]?.known;
    const own = known && topValues(plan, partials, 1)?.top;
    const newcomers = own?.values
      .map(([hash, text, times]) => [hash, text, times / own.total] as const)
      .filter(([hash, , share]) => share >= LEAST_NEWCOMER_SHARE && !known!.includes(hash));
    return { count, missing, range, sums, bins, top: tallied?.top, newcomers, sample };
  }
}

/** From the first tally that one task with all the rows would not have given up. */
function topValues({ weight, tallies = [] }: ColumnPlan, partials: readonly PartialProfile[], first = 0) {
  for (let at = first; at < tallies.length; at++) {
    const { every, mostValues = Number.POSITIVE_INFINITY, known } = tallies[at];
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
