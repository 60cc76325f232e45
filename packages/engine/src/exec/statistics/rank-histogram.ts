import type { FixedVector, Scope, Vector } from "@millrace/core";
import { addCounts, addWeights, type BinScale, binsOf, gather, intoFloatCounts, nonZeroRows } from "@millrace/kernels";

/**
 * Narrows values down to those in the same bins as the ones at some ranks. It counts all the values, then chooses the
 * bins, and then picks the rows that lie in them.
 */
export class RankHistogram {
  readonly #scale: BinScale;
  readonly #counts: BigInt64Array;
  readonly #isWanted: Uint8Array;
  /** For each wanted bin, the count since the wanted bin before it. */
  readonly #passedOver = new Map<number, number>();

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
    for (let bin = 0, next = 0, seen = 0, gap = 0; bin < counts.length && next < ranks.length; bin++) {
      seen += counts[bin];
      if (ranks[next] >= seen) gap += counts[bin];
      else {
        this.#isWanted[bin] = 1;
        this.#passedOver.set(bin, gap);
        gap = 0;
        while (next < ranks.length && ranks[next] < seen) next++;
      }
    }
  }

  wantedRows(scope: Scope, values: FixedVector): Int32Array {
    return nonZeroRows(scope, gather(scope, this.#isWanted, binsOf(scope, values, this.#scale)));
  }

  /** Takes the wanted values in order, and has the first count of each bin include the bins left out before it. */
  addPassedOver(scope: Scope, keys: FixedVector, counts: Float64Array): void {
    const bins = binsOf(scope, keys, this.#scale);
    for (let row = 0; row < counts.length; row++) {
      if (row > 0 && bins[row] === bins[row - 1]) continue;
      counts[row] += this.#passedOver.get(bins[row]) ?? 0;
      this.#passedOver.delete(bins[row]);
    }
  }
}
