import {
  allocateFixed,
  BINARY,
  type BytesVector,
  bytesVector,
  dataError,
  type FixedVector,
  FLOAT64,
  INT64,
  type Scope,
  type Vector,
} from "@millrace/core";
import type { GroupAccumulator } from "./accumulators.ts";
import { flatten } from "./rows.ts";
import { address, kernelsOf, storageCode } from "./runtime.ts";

/** The numbers of ../assembly/sum-results.ts. */
export const RESULT_CODES = { count: 0, wrappedSum: 1, sum: 2, mean: 3, squaredDeviations: 4, var: 5, std: 6 };

/** `wrappedSum` is the sum of integers modulo 2^64. `var` and `std` have the divisor n - 1. */
export type SumResult = keyof typeof RESULT_CODES;

/** With more digits of 26 bits, a bin's total of 64 bits could overflow. */
const MOST_ROWS = 2 ** 36;

/**
 * The count and sum of numbers of any type, and perhaps the sum of their squares: see ../assembly/shared-sums.ts.
 * Sums of integers are exact. A sum of floats is exact, or drops only bits that are more than 130 places below the
 * largest value's first. With several `folds`, each has sums of its own, and a second input gives each row's fold.
 */
export class GroupSums implements GroupAccumulator {
  readonly withSquares: boolean;
  readonly folds: number;
  /** The size of one fold's part of a state. */
  readonly recordBytes: number;
  readonly stateBytes: number;

  constructor({ withSquares = false, folds = 1 } = {}) {
    this.withSquares = withSquares;
    this.folds = folds;
    this.recordBytes = withSquares ? 120 : 64;
    this.stateBytes = folds * this.recordBytes;
  }

  add(scope: Scope, states: Uint8Array, groups: Int32Array, inputs: readonly Vector[]): void {
    const [{ values, valid }, folds] = inputs.map((input) => flatten(scope, input) as FixedVector);
    kernelsOf(scope).addSums(
      address(scope, values),
      storageCode(values),
      address(scope, valid),
      address(scope, groups),
      address(scope, this.folds > 1 ? folds.values : null),
      groups.length,
      states.byteOffset,
      this.stateBytes,
      +this.withSquares,
    );
  }

  pack(scope: Scope, states: Uint8Array): BytesVector {
    const count = states.length / this.stateBytes;
    const offsets = scope.allocate(Int32Array, count + 1);
    kernelsOf(scope).packSums(states.byteOffset, count, this.folds, +this.withSquares, offsets.byteOffset);
    return bytesVector(BINARY, offsets, states.subarray(0, offsets[count]));
  }

  merge(scope: Scope, states: Uint8Array, groups: Int32Array, packed: BytesVector, first: number): void {
    const isWhole = kernelsOf(scope).mergePackedSums(
      address(scope, packed.offsets),
      address(scope, packed.bytes),
      address(scope, groups),
      packed.length,
      first,
      states.length / this.stateBytes,
      states.byteOffset,
      this.folds,
      +this.withSquares,
    );
    if (!isWhole) throw dataError("The stored sums of a key are damaged. Fit the workflow again.");
  }

  /**
   * One result of each state: int64 for `wrappedSum`, and otherwise float64. The mean of no values is NaN, and so
   * are the variance and deviation of fewer than two.
   */
  finish(scope: Scope, states: Uint8Array, result: SumResult, fold = 0): FixedVector {
    const count = states.length / this.stateBytes;
    const results = allocateFixed(scope, result === "wrappedSum" ? INT64 : FLOAT64, count);
    const records = [states.byteOffset + fold * this.recordBytes, this.stateBytes, count] as const;
    if (kernelsOf(scope).finishSums(...records, RESULT_CODES[result], results.values.byteOffset) > MOST_ROWS)
      throw dataError(`One key has more than the ${MOST_ROWS} values that can be summed. Filter that key out.`);
    return results;
  }

  hasInfinity(scope: Scope, states: Uint8Array): boolean {
    const { recordBytes } = this;
    return kernelsOf(scope).anyInfiniteSum(states.byteOffset, recordBytes, states.length / recordBytes) !== 0;
  }
}
