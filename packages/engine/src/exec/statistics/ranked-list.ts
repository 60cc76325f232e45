import { type FixedVector, type FlatVector, KiB, type Scope } from "@millrace/core";
import {
  addWeights,
  type BinScale,
  binsOf,
  gather,
  intoFloatCounts,
  nonZeroRows,
  take,
  type Weighted,
} from "@millrace/kernels";
import { ValueList } from "./value-list.ts";

/** Their counts fit the processor's second-level cache. */
const BIN_BITS = 16;
const SAMPLED_VALUES = KiB;

type Piece = Weighted<FixedVector>;

/** A list of numbers for a statistic that wants only the values at some ranks, so that most need not be sorted. */
export class RankedList extends ValueList<FixedVector> {
  /**
   * As `seal`, but only for the values in the same bins of a histogram as those at `ranks`. The first count of each bin
   * includes the bins before it that were left out.
   */
  sealAround(ranks: readonly number[]): FlatVector[] {
    using scope = this.scope.fork();
    const scale = this.#scale();
    const counts = scope.zeros(BigInt64Array, 2 ** scale.bits);
    this.#eachPiece(scale, (pieceScope, bins, { weights }) => addWeights(pieceScope, counts, bins, weights));
    const isWanted = scope.zeros(Uint8Array, counts.length);
    const passedOver = markBinsAt(ranks, intoFloatCounts(scope, counts).values, isWanted);
    this.#keep(scale, isWanted);
    const [keys, keptCounts] = this.seal();
    addToFirstOfBins(keptCounts.values, binsOf(scope, keys as FixedVector, scale), passedOver);
    return [keys, keptCounts];
  }

  /** Spans all but the rarest values, so that a few far ones cannot squeeze the rest into one bin. */
  #scale(): BinScale {
    const sample = this.pieces.flatMap(({ values: { values } }) => {
      const count = Math.ceil((SAMPLED_VALUES * values.length) / this.size);
      return Array.from({ length: count }, (_, at) => Number(values[Math.floor((at * values.length) / count)]));
    });
    const finite = Float64Array.from(sample.filter(Number.isFinite)).sort();
    const margin = finite.length >> 9;
    return { low: finite[margin] ?? 0, high: finite.at(-1 - margin) ?? 0, bits: BIN_BITS };
  }

  #eachPiece(scale: BinScale, visit: (scope: Scope, bins: Int32Array, piece: Piece) => void): void {
    using scope = this.scope.fork();
    for (const piece of this.pieces) {
      visit(scope, binsOf(scope, piece.values, scale), piece);
      scope.reset();
    }
  }

  #keep(scale: BinScale, isWanted: Uint8Array): void {
    const held = this.scope;
    const kept: Piece[] = [];
    this.#eachPiece(scale, (scope, bins, { values, weights }) => {
      const rows = nonZeroRows(scope, gather(scope, isWanted, bins));
      kept.push({ values: take(held, values, rows), weights: weights && gather(held, weights, rows) });
      for (const array of weights ? [values.values, weights] : [values.values]) held.free(array);
    });
    this.pieces = kept;
  }
}

/** Marks the bins that hold some ascending ranks. Gives, for each, the count since the marked bin before it. */
function markBinsAt(ranks: readonly number[], counts: Float64Array, marks: Uint8Array): Map<number, number> {
  const passedOver = new Map<number, number>();
  for (let bin = 0, next = 0, seen = 0, gap = 0; bin < counts.length && next < ranks.length; bin++) {
    seen += counts[bin];
    if (ranks[next] >= seen) gap += counts[bin];
    else {
      marks[bin] = 1;
      passedOver.set(bin, gap);
      gap = 0;
      while (next < ranks.length && ranks[next] < seen) next++;
    }
  }
  return passedOver;
}

function addToFirstOfBins(counts: Float64Array, bins: Int32Array, added: ReadonlyMap<number, number>): void {
  for (let row = 0; row < counts.length; row++)
    if (row === 0 || bins[row] !== bins[row - 1]) counts[row] += added.get(bins[row])!;
}
