import {
  type Arena,
  arrayTypeOf,
  type DataType,
  type FixedVector,
  type FlatVector,
  fixedVector,
  KiB,
  type Scope,
  UINT32,
} from "@millrace/core";
import {
  address,
  addWeights,
  type BinScale,
  binsOf,
  canonicalKeys,
  concat,
  dropMissing,
  gather,
  groupNumbers,
  intoFloatCounts,
  kernelsOf,
  nonZeroRows,
  slice,
  take,
  type Weighted,
} from "@millrace/kernels";
import { groupBounds, orderOf } from "@millrace/ops";

/** Their counts fit the processor's second-level cache. */
const BIN_BITS = 16;
const SAMPLED_VALUES = KiB;
const PIECE_ROWS = 64 * KiB;
/** What sorting takes for each value, besides its two copies. */
const SORTING_BYTES = 20;

type Piece = Weighted<FixedVector>;

const sumWeights = (scope: Scope, { values, weights }: Weighted): number =>
  weights ? kernelsOf(scope).sumWeights(address(scope, weights), weights.length) : values.length;

/**
 * Numbers that hardly repeat, kept as they come where a table of counts would gain nothing. It stands in for
 * `KeyCounts`, for a statistic that wants only the values at some ranks.
 */
export class ValueList implements Disposable {
  size = 0;
  readonly #scope: Scope;
  readonly #rowBytes: number;
  #pieces: Piece[] = [];

  constructor(arena: Arena, owner: string, type: DataType) {
    this.#scope = arena.open(owner);
    this.#rowBytes = 2 * arrayTypeOf(type)!.BYTES_PER_ELEMENT + SORTING_BYTES;
  }

  /** Includes what it would take to spill. */
  get bytes(): number {
    return this.size * this.#rowBytes;
  }

  makeRoom(keys: FlatVector, _newKeys: number, mostBytes: number): boolean {
    return this.size === 0 || this.bytes + Math.min(keys.length, PIECE_ROWS) * this.#rowBytes <= mostBytes;
  }

  /** Takes some of the first rows. Returns their number, and the weight of those that are missing. */
  add(scope: Scope, given: Weighted): { rows: number; missing: number } {
    const rows = Math.min(given.values.length, PIECE_ROWS);
    const [values, weights] = [slice(scope, given.values, 0, rows), given.weights?.subarray(0, rows) ?? null];
    const present = dropMissing(scope, values);
    const kept = weights && (dropMissing(scope, fixedVector(UINT32, weights, values.valid)) as FixedVector).values;
    const piece = {
      values: concat(this.#scope, [present]) as FixedVector,
      weights: kept && this.#scope.copy(Uint32Array, kept),
    };
    if (present.length > 0) this.#pieces.push(piece);
    this.size += present.length;
    return { rows, missing: sumWeights(scope, { values, weights }) - sumWeights(scope, piece) };
  }

  /** Each value once, in order, with its count. Nothing more can be added. */
  seal(): [keys: FixedVector, counts: FixedVector<Float64Array>] {
    const held = this.#scope;
    using scope = held.fork();
    let sorted: FixedVector;
    let weights: Uint32Array;
    {
      using joined = held.fork();
      const all = this.#join(joined);
      const order = orderOf(joined, [{ values: all.values }]);
      [sorted, weights] = [take(scope, all.values, order), gather(scope, all.weights, order)];
    }
    const bounds = groupBounds(scope, [sorted]);
    const counts = held.zeros(BigInt64Array, bounds.length - 1);
    addWeights(scope, counts, groupNumbers(scope, bounds), weights);
    return [
      canonicalKeys(held, take(held, sorted, bounds.subarray(0, -1))) as FixedVector,
      intoFloatCounts(held, counts),
    ];
  }

  /**
   * As `seal`, but only for the values in the same bins of a histogram as those at `ranks`. The first count of each bin
   * includes the bins before it that were left out.
   */
  sealAround(ranks: readonly number[]): FlatVector[] {
    using scope = this.#scope.fork();
    const scale = this.#scale();
    const counts = scope.zeros(BigInt64Array, 2 ** scale.bits);
    this.#eachPiece(scale, (pieceScope, bins, { weights }) => addWeights(pieceScope, counts, bins, weights));
    const isWanted = scope.zeros(Uint8Array, counts.length);
    const passedOver = markBinsAt(ranks, intoFloatCounts(scope, counts).values, isWanted);
    this.#keep(scale, isWanted);
    const [keys, keptCounts] = this.seal();
    addToFirstOfBins(keptCounts.values, binsOf(scope, keys, scale), passedOver);
    return [keys, keptCounts];
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  /** Spans all but the rarest values, so that a few far ones cannot squeeze the rest into one bin. */
  #scale(): BinScale {
    const sample = this.#pieces.flatMap(({ values: { values } }) => {
      const count = Math.ceil((SAMPLED_VALUES * values.length) / this.size);
      return Array.from({ length: count }, (_, at) => Number(values[Math.floor((at * values.length) / count)]));
    });
    const finite = Float64Array.from(sample.filter(Number.isFinite)).sort();
    const margin = finite.length >> 9;
    return { low: finite[margin] ?? 0, high: finite.at(-1 - margin) ?? 0, bits: BIN_BITS };
  }

  #eachPiece(scale: BinScale, visit: (scope: Scope, bins: Int32Array, piece: Piece) => void): void {
    using scope = this.#scope.fork();
    for (const piece of this.#pieces) {
      visit(scope, binsOf(scope, piece.values, scale), piece);
      scope.reset();
    }
  }

  #keep(scale: BinScale, isWanted: Uint8Array): void {
    const held = this.#scope;
    const kept: Piece[] = [];
    this.#eachPiece(scale, (scope, bins, { values, weights }) => {
      const rows = nonZeroRows(scope, gather(scope, isWanted, bins));
      kept.push({ values: take(held, values, rows), weights: weights && gather(held, weights, rows) });
      for (const array of weights ? [values.values, weights] : [values.values]) held.free(array);
    });
    this.#pieces = kept;
  }

  /** All the pieces as one, in `scope`. Their own memory is freed. */
  #join(scope: Scope): { values: FixedVector; weights: Uint32Array } {
    const values = concat(
      scope,
      this.#pieces.map((piece) => piece.values),
    ) as FixedVector;
    const weights = scope.allocate(Uint32Array, values.length).fill(1);
    let start = 0;
    for (const piece of this.#pieces.splice(0)) {
      if (piece.weights) weights.set(piece.weights, start);
      start += piece.values.length;
    }
    this.#scope.reset();
    return { values, weights };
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
