import type { FixedVector, FlatVector, Scope, Value } from "@millrace/core";
import type { Centre } from "./arithmetic.ts";
import { type ExactSums, exactSums } from "./exact-sums.ts";
import { address, kernelsOf } from "./runtime.ts";

export type Awaitable<T> = T | Promise<T>;

export interface DeviceReport {
  readonly kind: "cpu" | "gpu";
  readonly name: string;
  readonly capBytes: number;
  readonly peakBytes: number;
  readonly dispatches: number;
}

/** Values that each stand for several rows. No weight is zero, and they total less than 2^31. */
export interface Weighted<Values extends FlatVector = FlatVector> {
  readonly values: Values;
  /** Null when each value is one row. */
  readonly weights: Uint32Array | null;
}

/** Counts how often each dictionary index occurs, over many batches. */
export interface Histogram {
  add(indices: Int32Array): Awaitable<void>;
  /** The counts, in the scope that the histogram was opened with. */
  finish(): Awaitable<Uint32Array>;
}

/** Where the per-row work of a fit runs. Every device gives the same results. */
export interface Device {
  report(): DeviceReport;
  histogram(scope: Scope, size: number): Histogram;
  /** Folds repeated keys into weights, as far as that pays on this device. Keys may still repeat. */
  countKeys(scope: Scope, keys: Weighted): Awaitable<Weighted>;
  moments(scope: Scope, numbers: Weighted<FixedVector>): Awaitable<ExactSums>;
  close(): Awaitable<void>;
}

export const cpuDevice: Device = {
  report: () => ({ kind: "cpu", name: "WebAssembly SIMD", capBytes: 0, peakBytes: 0, dispatches: 0 }),
  histogram(scope, size) {
    const counts = scope.zeros(Uint32Array, size);
    return {
      add: (indices) => kernelsOf(scope).histogram(address(scope, indices), indices.length, counts.byteOffset, size),
      finish: () => counts,
    };
  },
  // The keys go straight into the caller's table, which is the same hash count.
  countKeys: (_scope, keys) => keys,
  moments: (scope, { values, weights }) => exactSums(scope, values, weights),
  close() {},
};

/** What an elementwise step does, for a device that may run it in place of the step's own function. */
export type ElementKernel =
  | { readonly kind: "fill"; readonly value: Value }
  | { readonly kind: "clip"; readonly low: Value; readonly high: Value }
  | { readonly kind: "rescale"; readonly centre: Centre; readonly divisor: number };
