import {
  type Arena,
  type FixedVector,
  type FlatVector,
  fixedVector,
  KiB,
  type Scope,
  UINT32,
  vectorBytes,
} from "@millrace/core";
import {
  address,
  canonicalKeys,
  concat,
  dropMissing,
  kernelsOf,
  SORT_BYTES_PER_ROW,
  slice,
  totalsByKey,
  type Weighted,
} from "@millrace/kernels";

const PIECE_ROWS = 64 * KiB;

/** The weight of the first `rows` values. */
export const sumWeights = (scope: Scope, { values, weights }: Weighted, rows = values.length): number =>
  weights ? kernelsOf(scope).sumWeights(address(scope, weights), rows) : rows;

const WEIGHT_BYTES = 4;
/** Beside the sorted copy of a value: its place in the order, where its run starts, and its total. */
const RESULT_BYTES = 13;
/** What `bytesToSort` gives for each float64. */
export const LISTED_FLOAT_BYTES = 8 + WEIGHT_BYTES + SORT_BYTES_PER_ROW;

/** The values and their weights are held throughout. The sort's arrays are freed before the sorted copy is made. */
function bytesToSort(values: FlatVector): number {
  const [bytes, { length }] = [vectorBytes({ ...values, valid: null }), values];
  return bytes + WEIGHT_BYTES * length + Math.max(SORT_BYTES_PER_ROW * length, bytes + RESULT_BYTES * length);
}

/** Values that hardly repeat, kept as they come. It stands in for `KeyCounts` where a hash table would gain nothing. */
export class ValueList<Values extends FlatVector = FlatVector> implements Disposable {
  size = 0;
  /** Includes what it would take to spill. */
  bytes = 0;
  protected readonly scope: Scope;
  protected pieces: Weighted<Values>[] = [];

  constructor(arena: Arena, owner: string) {
    this.scope = arena.open(owner);
  }

  makeRoom(keys: FlatVector, _newKeys: number, mostBytes: number): boolean {
    const added = bytesToSort(slice(this.scope, keys, 0, Math.min(keys.length, PIECE_ROWS)));
    // One array holds at most 2 GiB of keys.
    return this.size === 0 || this.bytes + added <= Math.min(mostBytes, 2 ** 31);
  }

  /** Takes some of the first rows. Returns their number, and the weight of those that are missing. */
  add(scope: Scope, given: Weighted): { rows: number; missing: number } {
    const rows = Math.min(given.values.length, PIECE_ROWS);
    const [values, weights] = [slice(scope, given.values, 0, rows), given.weights?.subarray(0, rows) ?? null];
    const present = dropMissing(scope, values);
    const kept = weights && (dropMissing(scope, fixedVector(UINT32, weights, values.valid)) as FixedVector).values;
    const piece = {
      values: concat(this.scope, [present]) as Values,
      weights: kept && this.scope.copy(Uint32Array, kept),
    };
    if (present.length > 0) this.pieces.push(piece);
    this.size += present.length;
    this.bytes += bytesToSort(present);
    return { rows, missing: sumWeights(scope, { values, weights }) - sumWeights(scope, piece) };
  }

  /** Each value once, in order, with its count. Nothing more can be added. */
  seal(): [keys: FlatVector, counts: FixedVector<Float64Array>] {
    using joined = this.scope.fork();
    const values = concat(
      joined,
      this.pieces.map((piece) => piece.values),
    ) as FlatVector;
    const weights = joined.allocate(Uint32Array, values.length).fill(1);
    let start = 0;
    for (const piece of this.pieces.splice(0)) {
      if (piece.weights) weights.set(piece.weights, start);
      start += piece.values.length;
    }
    this.scope.reset();
    const [keys, counts] = totalsByKey(this.scope, values, weights);
    joined.reset();
    return [canonicalKeys(this.scope, keys), counts];
  }

  [Symbol.dispose](): void {
    this.scope[Symbol.dispose]();
  }
}
