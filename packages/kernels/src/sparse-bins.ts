import type { FixedVector, Scope } from "@millrace/core";
import type { Weighted } from "./device.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";

/**
 * A histogram whose bins are equally wide between one power of two and the next, and double in width there. They are the
 * narrowest of which no more than a given number hold a value, so they do not depend on the order of the values.
 */
export interface SparseBins {
  /** How many of a float64's lowest bits make no difference to its bin. */
  readonly shift: number;
  /** Ascending. `binStart` gives the number at which each starts. */
  readonly keys: readonly number[];
  readonly counts: readonly number[];
}

/** Keys are then safe integers. Every float32, and every integer below 2^41, can still have a bin to itself. */
export const LEAST_BIN_SHIFT = 12;

/** Gathers `SparseBins` from batches of numbers. */
export class BinCounter {
  readonly #state: Float64Array;
  readonly #mostBins: number;

  constructor(scope: Scope, mostBins: number) {
    this.#mostBins = mostBins;
    this.#state = scope.zeros(Float64Array, 2 * mostBins + 4);
    this.#state[0] = LEAST_BIN_SHIFT;
  }

  /** NaN must already be marked as missing. */
  add(scope: Scope, { values: { values, valid }, weights }: Weighted<FixedVector>): void {
    const source = [
      address(scope, values),
      storageCode(values),
      address(scope, weights),
      address(scope, valid),
    ] as const;
    kernelsOf(scope).addToSparseBins(...source, values.length, this.#state.byteOffset, this.#mostBins);
  }

  finish(): SparseBins {
    const state = this.#state;
    const [keys, counts]: number[][] = [[], []];
    for (let bin = 1; bin <= state[1]; bin++) {
      keys.push(state[2 * bin]);
      counts.push(state[2 * bin + 1]);
    }
    return { shift: state[0], keys, counts };
  }
}

/** The same values, of one histogram or several, in bins of a shift that is no less than any of theirs. */
export function widenBins(parts: readonly SparseBins[], shift: number): SparseBins {
  const totals = new Map<number, number>();
  for (const part of parts) {
    for (const [at, narrow] of part.keys.entries()) {
      const key = Math.floor(narrow / 2 ** (shift - part.shift));
      totals.set(key, (totals.get(key) ?? 0) + part.counts[at]);
    }
  }
  const keys = [...totals.keys()].sort((a, b) => a - b);
  return { shift, keys, counts: keys.map((key) => totals.get(key)!) };
}

/** What one counter would have given for all their values. */
export function mergeBins(parts: readonly SparseBins[], mostBins: number): SparseBins {
  const widest = parts.reduce((most, { shift }) => Math.max(most, shift), LEAST_BIN_SHIFT);
  let merged = widenBins(parts, widest);
  while (merged.keys.length > mostBins) merged = widenBins([merged], merged.shift + 1);
  return merged;
}

/** The least number of a bin. The bin ends where that of the next key starts. */
export function binStart(key: number, shift: number): number {
  const [magnitude] = new Float64Array(BigUint64Array.of(BigInt(Math.abs(key)) << BigInt(shift)).buffer);
  // Bits beyond those of infinity spell NaN, or spill into the sign.
  const start = Math.abs(key) * 2 ** shift >= 2047 * 2 ** 52 ? Number.POSITIVE_INFINITY : magnitude;
  return key < 0 ? -start : start;
}
