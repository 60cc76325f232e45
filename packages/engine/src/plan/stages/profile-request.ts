// Which columns a fit profiles. By default it keeps to those that add little to what the fit does anyway.
import { clamp, type DataType, elementType, isNested, KiB, MiB, sumOf } from "@millrace/core";
import { moments, type Program, type Request, type Slot, sourcesBehind } from "@millrace/ops";
import type { InputProfile, ProfileDetail } from "../../exec/profile/column-profile.ts";
import { type StoredTable, tableRows } from "../../table/stored-table.ts";

export interface ProfileRequest {
  readonly detail: InputProfile["detail"];
  /** Places among the workflow's inputs. */
  readonly inputs: readonly number[];
  /** Set to leave none of them out for its cost. */
  readonly takesAll?: boolean;
  /** Set to read every row of every column, and to sample no numbers. */
  readonly isExact?: boolean;
  /** By the place of a column of text: the hashes of the values to count, in place of finding the most frequent. */
  readonly known?: Readonly<Record<number, readonly number[] | undefined>>;
}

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
  return inputs.length > 0 ? { detail, inputs, takesAll: detail === "all-columns" } : undefined;
}

/** Columns that the scan would not read may add so many values to it, if they are few or many, and this share of its own. */
const EXTRA = { fewColumns: 8, valuesOfFew: 8 * MiB, valuesOfMany: 512 * KiB, share: 0.03 };
/** In a large table they are read in runs of rows. A run costs a page, however short it is, and most writers' have a mebibyte. */
const RUNS = { least: 32, most: 1024, leastPageRows: 32 * KiB, pageRows: 128 * KiB };
/** Each column has a cost of its own. So many are always taken, and one more for every so many values in the scan. */
const COLUMNS = { least: 300, valuesForEach: MiB };
/** A guess at the length of a list whose type does not give it. */
const LIST_VALUES = 16;
/** Text that takes more than this for each row in the files costs a value for every 8 bytes. */
const LONG_TEXT_BYTES = 128;

export const valuesInRow = (type: DataType): number =>
  type.kind === "list" ? Math.max(1, type.size ?? LIST_VALUES) * valuesInRow(type.element) : 1;

export interface ChosenColumns {
  /** The inputs of which every row is read. */
  readonly whole: readonly number[];
  /** Those of which only `runs` runs of rows are. */
  readonly inRuns: readonly number[];
  readonly runs: number;
}

/** `scanned` are the slots that the scan computes anyway, from this table. */
export function chooseColumns(
  program: Program,
  request: ProfileRequest,
  table: StoredTable,
  scanned: readonly Slot[],
): ChosenColumns {
  if (request.isExact) return { whole: request.inputs, inRuns: [], runs: 0 };
  const rows = tableRows(table);
  const widthOf = (at: number) => {
    const { name, type } = program.inputs[at];
    const bytes = table.rowBytes.get(name) ?? 0;
    return Math.max(valuesInRow(type), bytes > LONG_TEXT_BYTES && elementType(type).kind === "string" ? bytes / 8 : 0);
  };
  const read = new Set(sourcesBehind(scanned).map(({ id }) => id));
  const scannedValues = rows * sumOf(read, widthOf);
  // A fit that scans nothing has no work to hide more than the smaller allowance in.
  const spareFor = ({ length }: readonly number[]) =>
    (length > EXTRA.fewColumns || read.size === 0 ? EXTRA.valuesOfMany : EXTRA.valuesOfFew) +
    EXTRA.share * scannedValues;
  const isAffordable = (some: readonly number[]) =>
    request.takesAll || sumOf(some, widthOf) * Math.min(rows, RUNS.least * RUNS.leastPageRows) <= spareFor(some);
  const mostColumns = request.takesAll
    ? Number.POSITIVE_INFINITY
    : COLUMNS.least + scannedValues / COLUMNS.valuesForEach;
  const wanted = request.inputs.slice(0, mostColumns);
  // Some of many would spend all that there is to spare, and the report would still have to read the data for the rest.
  const unread = wanted.filter((at) => !read.has(at) && isAffordable([at]));
  const extra = isAffordable(unread) ? unread : [];
  const affordableRows = spareFor(extra) / sumOf(extra, widthOf);
  const runs = clamp(Math.floor(affordableRows / RUNS.pageRows), RUNS.least, RUNS.most);
  const inRuns = rows > Math.max(affordableRows, runs * RUNS.leastPageRows) ? extra : [];
  return { whole: [...wanted.filter((at) => read.has(at)), ...(inRuns === extra ? [] : extra)], inRuns, runs };
}
