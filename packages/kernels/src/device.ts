import {
  type Arena,
  begun,
  type DataType,
  type FixedVector,
  type FlatVector,
  type Scope,
  type Value,
} from "@millrace/core";
import { type Centre, extremes } from "./arithmetic.ts";
import { type ExactSums, exactSums } from "./exact-sums.ts";
import { countPacked, type PackedIndices } from "./packed-indices.ts";
import { address, kernelsOf } from "./runtime.ts";

export * from "./packed-indices.ts";

export type Awaitable<T> = T | Promise<T>;

export interface DeviceReport {
  readonly kind: "cpu" | "gpu";
  readonly name: string;
  readonly capBytes: number;
  readonly peakBytes: number;
  readonly dispatches: number;
  /** How often a table did not fit in a GPU's pool, and went to the host. */
  readonly spills?: number;
}

/** Values that each stand for several rows. No weight is zero, and they total less than 2^31. */
export interface Weighted<Values extends FlatVector = FlatVector> {
  readonly values: Values;
  /** Null when each value is one row, or `held` has the weights. */
  readonly weights: Uint32Array | null;
  /** From `Histogram.pour`: weights that are still on the device, of which some may be zero. */
  readonly held?: { readonly total: number };
  /**
   * Set by a `KeyFolder` whose weights are whole counts: no value is missing, or has the bits of one that it passes on
   * at another time. Every later batch has it too.
   */
  readonly isFinal?: boolean;
}

export type WeightedConsumer = (scope: Scope, values: Weighted) => Awaitable<void>;

/** Counts how often each dictionary index occurs, over many batches. */
export interface Histogram {
  add(indices: Int32Array): Awaitable<void>;
  addPacked(indices: PackedIndices): Awaitable<void>;
  /** The counts, in the scope that the histogram was opened with. */
  finish(): Awaitable<Uint32Array>;
  /**
   * In place of `finish`, passes the dictionary's entries to a folder or accumulator of the same device, without
   * waiting for the counts. False if it cannot. It is then `Device.confirm` that finds a stray index.
   */
  pour?(entries: FlatVector, consume: WeightedConsumer): Promise<boolean>;
}

/** By key, or by descending count and then by key. */
export type KeyOrder = "key" | "count";

/** Distinct keys with their whole counts, which a device has sorted and still holds. */
export interface SortedCounts extends Disposable {
  readonly size: number;
  readonly valueCount: number;
  readonly missingCount: number;
  /** At least one key, from the one at `first` on, in about `bytes`. */
  read(scope: Scope, first: number, bytes: number): Promise<Weighted>;
}

/** All the keys, in stretches that each last until the next is asked for. The next is on its way meanwhile. */
export async function* readSorted(owner: Scope, sorted: SortedCounts, bytes: number): AsyncGenerator<Weighted> {
  using first = owner.fork();
  using second = owner.fork();
  let next = sorted.size > 0 ? sorted.read(first, 0, bytes) : undefined;
  try {
    for (let done = 0, spare = second; next; spare = spare === first ? second : first) {
      const stretch: Weighted = await next;
      done += stretch.values.length;
      spare.reset();
      next = done < sorted.size ? begun(sorted.read(spare, done, bytes)) : undefined;
      yield stretch;
    }
  } finally {
    await next?.catch(() => {});
  }
}

/** Folds repeated keys into weights, over many batches. What it passes on may still repeat. */
export interface KeyFolder {
  add(scope: Scope, keys: Weighted): Awaitable<void>;
  /** Passes on all that it still holds. */
  finish(): Awaitable<void>;
  /** In place of `finish`, if it has passed nothing on and can sort what it holds. */
  finishSorted?(order: KeyOrder): Promise<SortedCounts | undefined>;
}

/** Summarises numbers of one type over many batches, with no answer to wait for until the last. */
export interface Accumulator<Summary> {
  add(scope: Scope, numbers: Weighted<FixedVector>): Awaitable<void>;
  finish(): Awaitable<Summary>;
}

/** Null where there were no values. */
export type NumberRange = { readonly min: number | bigint; readonly max: number | bigint } | null;

/** Where the per-row work of a fit runs. Every device gives the same results. */
export interface Device {
  report(): DeviceReport;
  histogram(scope: Scope, size: number): Histogram;
  /** `consume` may be called during any later use of the device, and must not use the device itself. */
  foldKeys(arena: Arena, type: DataType, consume: WeightedConsumer): KeyFolder;
  moments(scope: Scope, numbers: Weighted<FixedVector>): Awaitable<ExactSums>;
  /** The least and the greatest value as two rows, or undefined if there is no value. */
  extremes(scope: Scope, values: FlatVector): Awaitable<FlatVector | undefined>;
  /** Present on a device that would have to be waited for in every call of `moments` or `extremes`. */
  accumulateMoments?(): Accumulator<ExactSums>;
  /** As in a saved range, -0 is given as 0. */
  accumulateRange?(): Accumulator<NumberRange>;
  /** Throws if a histogram that was poured had an index out of range. */
  confirm?(): Promise<void>;
  /** Whether it looks keys up, in copies of the host's tables. */
  readonly runsSteps?: boolean;
  /** Frees those copies. Call it when the host frees its tables. */
  dropTables?(): Promise<void>;
  close(): Awaitable<void>;
}

export const cpuDevice: Device = {
  report: () => ({ kind: "cpu", name: "WebAssembly SIMD", capBytes: 0, peakBytes: 0, dispatches: 0 }),
  histogram(scope, size) {
    const counts = scope.zeros(Uint32Array, size);
    return {
      add: (indices) => kernelsOf(scope).histogram(address(scope, indices), indices.length, counts.byteOffset, size),
      addPacked: (indices) => countPacked(scope, indices, counts),
      finish: () => counts,
    };
  },
  // The keys go straight into the caller's table, which is the same hash count.
  foldKeys: (_arena, _type, consume) => ({ add: consume, finish() {} }),
  moments: (scope, { values, weights }) => exactSums(scope, values, weights),
  extremes,
  close() {},
};

/** A step that only selects among values, and so gives the same bits on any device. */
export type ExactKernel =
  | { readonly kind: "fill"; readonly value: Value }
  | { readonly kind: "clip"; readonly low: Value; readonly high: Value };

/** A user's function of one float32. */
export interface UserKernel {
  readonly kind: "user";
  readonly name: string;
  readonly apply: (x: number) => number;
}

/** What an elementwise step does, for a device that may run it in place of the step's own function. */
export type ElementKernel =
  ExactKernel | UserKernel | { readonly kind: "rescale"; readonly centre: Centre; readonly divisor: number };
