import type { BytesVector, DataType, Field, FixedArray, FlatVector, Json, Scope, Vector } from "@millrace/core";
import type { Accumulator, Awaitable, Device, GroupAccumulator, Weighted } from "@millrace/kernels";

export interface FitContext {
  /** Freed after the call, so a state must not keep anything from it. */
  readonly scope: Scope;
  readonly device: Device;
}

/** Partial states merge in any order to the same result. `add` and `merge` may change their first argument. */
interface Mergeable<State, Result> {
  /** Set if an update must leave it as it is: for one, if what it measures follows from an earlier statistic. */
  readonly isFinal?: boolean;
  empty(): State;
  merge(left: State, right: State): State;
  finish(state: State): Result;
  save(state: State): Json;
  load(saved: Json): State;
}

/** A summary of one column's scalars or list elements. Dictionaries arrive as their used entries, weighted. */
export interface ValueStatistic<State = unknown, Result = unknown> extends Mergeable<State, Result> {
  readonly over: "values";
  add(state: State, values: Weighted, context: FitContext): Awaitable<State>;
  /** Takes the place of `add`, where the device can keep the state between batches. */
  accumulate?(device: Device): Accumulator<State> | undefined;
  /** @internal The state after one float, `count` times: see past-fill.ts. */
  ofRepeats?(value: number, count: number): State;
}

/** A summary that needs whole rows, of one column or several. */
export interface RowStatistic<State = unknown, Result = unknown> extends Mergeable<State, Result> {
  readonly over: "rows";
  add(state: State, columns: readonly Vector[], context: FitContext): Awaitable<State>;
  /** For a state that can pass a few kilobytes: about its size on the heap, once any `columns` have been added. */
  heldBytes?(state: State, columns?: readonly Vector[]): number;
}

/** A statistic whose state is small. One that grows with the number of keys is a `KeyedStatistic`. */
export type Statistic<State = unknown, Result = unknown> = ValueStatistic<State, Result> | RowStatistic<State, Result>;

/** Something kept for each key besides its count: an array for each of `cells`, indexed by key, zero at first. */
export interface Measure {
  /** Of fixed-width types. They become columns of the saved table. */
  readonly cells: readonly Field[];
  /** `keys[row]` is the row's key number, or -1 to pass it over. */
  add(cells: readonly FixedArray[], keys: Int32Array, inputs: readonly FlatVector[]): void;
  merge(cells: readonly FixedArray[], keys: Int32Array, partial: readonly FixedArray[]): void;
}

/** Some rows of a saved table. */
export interface SavedRows {
  readonly rows: number;
  column(name: string): FlatVector | undefined;
}

/** A measure whose state is an accumulator's. Its table has rounded results too, so that a transform holds only those. */
export interface AccumulatedMeasure {
  /** The one binary column that holds the packed state in partial counts. */
  readonly cells: readonly [Field];
  readonly accumulator: GroupAccumulator;
  /** The positions of the accumulator's inputs among those of the measures. */
  readonly inputs: readonly number[];
  /** Its columns in the saved table. */
  readonly saved: readonly Field[];
  /** Makes the `saved` columns. */
  save(scope: Scope, packed: BytesVector): Vector[];
  /** The packed states again, from rows of the saved table. One of an earlier format may have other columns. */
  load(scope: Scope, table: SavedRows): BytesVector;
}

export const isAccumulated = (measure: Measure | AccumulatedMeasure): measure is AccumulatedMeasure =>
  "accumulator" in measure;

/** Sees every distinct key once, in order, and keeps something small, such as a quantile. */
export interface KeyFold {
  /**
   * Set if it keeps only the keys at these ascending places among all the values. It may then be given fewer keys, some
   * more than once, whose counts include those of the keys that were passed over.
   */
  readonly ranks?: readonly number[];
  add(scope: Scope, keys: FlatVector, counts: Float64Array): void;
  finish(): Json;
}

export type KeyedResult =
  /** A table by count descending, then key, of at most `limit` keys that reach `minCount`. */
  | {
      readonly kind: "ranked";
      readonly limit: number;
      readonly minCount: number;
      /** Set if the order is by key alone, as is that of the keys which an update adds. */
      readonly byKey?: boolean;
      /** The name of the same operator's request that keeps the count of every key, for updates. */
      readonly allCounts?: string;
      /** A file that lists the keys in order. The table is read from it, and nothing is counted. */
      readonly suppliedBy?: string;
    }
  /** A table of every key, in key order. */
  | { readonly kind: "table" }
  /** No table. `start` is told the number of values that are not missing. */
  | {
      readonly kind: "fold";
      readonly start: (valueCount: number) => KeyFold;
      /** The values that the operator uses, where those are not what was folded: for comparing two fits. */
      readonly valuesOf?: (state: KeyedState) => readonly number[];
      /** As for a ranked table. Without it, an update leaves the result as it is. */
      readonly allCounts?: string;
      /** For a result that can pass a few kilobytes: about its size on the heap, with what is made from it. */
      readonly heldBytes?: number;
    };

/** Counts, and perhaps measures, by key. The engine spills it as needed. Missing keys are only counted. */
export interface KeyedStatistic {
  readonly keyType: DataType;
  readonly measures: readonly (Measure | AccumulatedMeasure)[];
  readonly result: KeyedResult;
}

/** The columns that a statistic's measures have in its saved table, after the key and its count. */
export const savedFields = ({ measures }: KeyedStatistic): Field[] =>
  measures.flatMap((measure) => (isAccumulated(measure) ? measure.saved : measure.cells));

/** The principal components of lists of one length. The engine computes them in as many passes as they take. */
export interface ComponentsStatistic {
  readonly components: number;
  /** The rest are for lists too long for a covariance matrix. */
  readonly tolerance: number;
  readonly maxPasses: number;
  readonly seed: number;
}

/** A Parquet file with consecutive rows of a saved table. */
export type TablePart = {
  /** Its name under `vocabularies/`, which ends in its checksum. */
  readonly file: string;
  readonly size: number;
  readonly rows: number;
};

/** A table of a fitted workflow. Its first field is the key, and no key repeats. */
export type SavedTable = {
  /** In row order. There is at least one. */
  readonly parts: readonly TablePart[];
  readonly rows: number;
  /** The total size of the keys. */
  readonly keyBytes: number;
  readonly fields: readonly Field[];
};

/** What a keyed statistic leaves in the saved workflow. */
export type KeyedState = {
  /** The values that were not missing. */
  readonly valueCount: number;
  readonly missingCount: number;
  /** The values whose keys the table leaves out. */
  readonly leftOutCount: number;
  readonly table?: SavedTable;
  readonly folded?: Json;
  /** Set while it needs another pass: what that starts from. It is never saved. */
  readonly unfinished?: object;
};

export type SummaryState = { readonly summary: Json };
export type FittedState = KeyedState | SummaryState;

/** Tells tables apart by their contents, and names them in messages. */
export const tableName = ({ parts }: SavedTable): string => parts.map(({ file }) => file).join(", ");
