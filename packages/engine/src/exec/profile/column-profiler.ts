import {
  type DictionaryVector,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  isFlat,
  MemoryError,
  MillraceError,
  type Scope,
  scalarsOf,
  type Vector,
} from "@millrace/core";
import {
  address,
  BinCounter,
  caster,
  countEntries,
  countValid,
  exactSums,
  extremes,
  flatten,
  gather,
  kernelsOf,
  loneMissingEntry,
  mergeSums,
  NO_SUMS,
  packedIndicesOf,
  takeFew,
  type Weighted,
} from "@millrace/kernels";
import { moments, type Range, range } from "@millrace/ops";
import { type ColumnProfile, packBins } from "./column-profile.ts";
import { sampledRows } from "./row-sample.ts";
import { type Tallied, type TallyPlan, ValueTally } from "./value-tally.ts";

/** How a task profiles one input column. */
export interface ColumnPlan {
  /** Its place among the workflow's inputs. */
  readonly input: number;
  /** How many of the table's rows each row that is read stands for. */
  readonly weight: number;
  /** Set if the job should go on without this profile, should the column be unreadable. */
  readonly isOptional: boolean;
  /** For numbers: the histogram takes one row in `every`. */
  readonly numbers?: { readonly every: number; readonly mostBins: number };
  /** For text: the first of these that does not give up is used. */
  readonly tallies?: readonly TallyPlan[];
}

export interface PartialProfile extends ColumnProfile {
  /** The rows that were read, and those of them that the histogram took. */
  readonly rows: number;
  readonly binnedRows: number;
  readonly tallies: readonly (Tallied | null)[];
  /** Why the column could not be read, if it could not. */
  readonly failure?: string;
}

type Scalars = FlatVector | DictionaryVector;

function missingIn(scope: Scope, vector: Scalars): number {
  if (isFlat(vector)) return vector.valid ? vector.length - countValid(scope, vector.valid) : 0;
  const { dictionary, length } = vector;
  const { valid } = dictionary.entries;
  if (!valid) return 0;
  const entry = loneMissingEntry(dictionary);
  if (entry === undefined) return length - countValid(scope, gather(scope, valid, vector.indices));
  const packed = packedIndicesOf(vector);
  if (packed?.limit === entry) return packed.missing;
  return kernelsOf(scope).countEqualWords(address(scope, vector.indices), length, entry);
}

function rangeOf(scope: Scope, vector: FlatVector): Range {
  const pair = extremes(scope, vector) as FixedVector | undefined;
  return pair ? { min: pair.values[0], max: pair.values[1] } : null;
}

/** The range of a dictionary's entries, if each end is within `known` or is used by a row. Most writers leave none unused. */
function rangeFromEntries(scope: Scope, vector: DictionaryVector, known: Range): Range | undefined {
  const { dictionary } = vector;
  const possible = dictionary.derive(rangeOf, () => rangeOf(scope, dictionary.entries));
  if (!possible) return null;
  const { values, valid } = dictionary.entries as FixedVector;
  const isUsed = (value: number | bigint) => {
    const { indices } = vector;
    const entry = values.indexOf(value as never);
    return valid?.[entry] !== 0 && kernelsOf(scope).countEqualWords(address(scope, indices), indices.length, entry) > 0;
  };
  const hasLeast = (known && known.min <= possible.min) || isUsed(possible.min);
  return hasLeast && ((known && known.max >= possible.max) || isUsed(possible.max)) ? possible : undefined;
}

/** A dictionary with fewer entries than rows gives each entry that is used once. */
function weighted(scope: Scope, vector: Scalars): Weighted {
  if (isFlat(vector) || vector.dictionary.entries.length > vector.length)
    return { values: flatten(scope, vector), weights: null };
  return countEntries(scope, vector);
}

function sampleOf(scope: Scope, column: Vector, ordinal: number, every: number): [values: Weighted, rows: number] {
  const sample = every === 1 ? column : takeFew(scope, column, sampledRows(scope, ordinal, column.length, every));
  return [weighted(scope, scalarsOf(sample) as Scalars), sample.length];
}

const toFloats = caster(FLOAT64);

/** Finds a column's nulls and range in all the rows that it is given, and the rest of its profile in a sample of them. */
export class ColumnProfiler {
  readonly #plan: ColumnPlan;
  readonly #bins: BinCounter | undefined;
  readonly #tallies: readonly ValueTally[];
  #rows = 0;
  #binnedRows = 0;
  #count = 0;
  #missing = 0;
  #range: Range = null;
  #sums = NO_SUMS;
  #failure: string | undefined;

  /** The scope must last until `finish`. */
  constructor(scope: Scope, plan: ColumnPlan) {
    this.#plan = plan;
    this.#bins = plan.numbers && new BinCounter(scope, plan.numbers.mostBins);
    this.#tallies = plan.tallies?.map((tally) => new ValueTally(tally)) ?? [];
  }

  /** `ordinal` is the place of the batch's first row in the table. */
  add(scope: Scope, given: Vector, ordinal: number): void {
    const column = scalarsOf(given).type.kind === "decimal" ? toFloats(scope, given) : given;
    const scalars = scalarsOf(column) as Scalars;
    this.#rows += column.length;
    this.#count += scalars.length;
    this.#missing += missingIn(scope, scalars);
    for (const tally of this.#tallies)
      if (!tally.hasGivenUp) tally.add(scope, ...sampleOf(scope, column, ordinal, tally.every));
    if (!this.#bins) return;
    this.#widenRange(scope, scalars);
    const [sample, rows] = sampleOf(scope, column, ordinal, this.#plan.numbers!.every);
    const numbers = sample as Weighted<FixedVector>;
    this.#binnedRows += rows;
    this.#bins.add(scope, numbers);
    this.#sums = mergeSums(this.#sums, exactSums(scope, numbers.values, numbers.weights));
  }

  get hasFailed(): boolean {
    return this.#failure !== undefined;
  }

  /** Gives up an optional profile whose column is damaged or too large. Any other error is thrown again. */
  fail(error: unknown, isLastAttempt: boolean): void {
    const isOfColumn =
      error instanceof MillraceError && (error instanceof MemoryError ? isLastAttempt : error.code === "data");
    if (!isOfColumn || !this.#plan.isOptional) throw error;
    this.#failure = error.message;
  }

  finish(): PartialProfile {
    const { weight, numbers } = this.#plan;
    const counts = {
      rows: this.#rows,
      binnedRows: this.#binnedRows,
      count: this.#count * weight,
      missing: this.#missing * weight,
      tallies: this.#tallies.map((tally) => tally.finish()),
      failure: this.#failure,
    };
    if (!numbers) return counts;
    const scale = weight * numbers.every;
    const { count, sum, squares } = this.#sums;
    const sums = { ...this.#sums, count: count * scale, sum: sum * BigInt(scale), squares: squares * BigInt(scale) };
    const bins = packBins(this.#bins!.finish(), scale);
    return { ...counts, range: range.save(this.#range), sums: moments.save(sums), bins };
  }

  #widenRange(scope: Scope, scalars: Scalars): void {
    const found = isFlat(scalars) ? undefined : rangeFromEntries(scope, scalars, this.#range);
    this.#range = range.merge(this.#range, found === undefined ? rangeOf(scope, flatten(scope, scalars)) : found);
  }
}
