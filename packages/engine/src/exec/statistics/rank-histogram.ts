import type { FixedVector, Scope, Vector } from "@millrace/core";
import {
  addCounts,
  addWeights,
  type BinScale,
  binsOf,
  gather,
  intoFloatCounts,
  locateRanks,
  nonZeroRows,
} from "@millrace/kernels";

/**
 * Narrows values down to those in the same bins as the ones at some ranks. It counts all the values, then chooses the
 * bins, and then picks the rows that lie in them.
 */
export class RankHistogram {
  readonly #scale: BinScale;
  readonly #counts: BigInt64Array;
  readonly #isWanted: Uint8Array;
  /** The wanted bins that are still to come, last first, each with the count since the wanted bin before it. */
  readonly #passedOver: { readonly bin: number; readonly count: number }[] = [];

  constructor(scope: Scope, scale: BinScale) {
    this.#scale = scale;
    this.#counts = scope.zeros(BigInt64Array, 2 ** scale.bits);
    this.#isWanted = scope.zeros(Uint8Array, 2 ** scale.bits);
  }

  addWeighted(scope: Scope, values: FixedVector, weights: Uint32Array | null): void {
    addWeights(scope, this.#counts, binsOf(scope, values, this.#scale), weights);
  }

  addCounted(scope: Scope, values: FixedVector, counts: Vector): void {
    addCounts(scope, this.#counts, binsOf(scope, values, this.#scale), counts);
  }

  /** The ranks ascend. */
  choose(scope: Scope, ranks: readonly number[]): void {
    const counts = intoFloatCounts(scope, this.#counts).values;
    const { rows: bins, starts } = locateRanks(scope, counts, Float64Array.from(ranks));
    for (let at = 0, end = 0; at < bins.length; at++) {
      const bin = bins[at];
      if (this.#isWanted[bin]) continue;
      this.#isWanted[bin] = 1;
      this.#passedOver.push({ bin, count: starts[at] - end });
      end = starts[at] + counts[bin];
    }
    this.#passedOver.reverse();
  }

  wantedRows(scope: Scope, values: FixedVector): Int32Array {
    return nonZeroRows(scope, gather(scope, this.#isWanted, binsOf(scope, values, this.#scale)));
  }

  /** Takes the wanted values in order, and has the first count of each bin include the bins left out before it. */
  addPassedOver(scope: Scope, keys: FixedVector, counts: Float64Array): void {
    const bins = binsOf(scope, keys, this.#scale);
    for (let row = 0; this.#passedOver.length > 0; ) {
      row = bins.indexOf(this.#passedOver.at(-1)!.bin, row);
      if (row < 0) return;
      counts[row] += this.#passedOver.pop()!.count;
    }
  }
}
