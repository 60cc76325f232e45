// What JoinGroupby keeps for each key. A measure reads one input, and its cells are named after that position.
import { type DataType, type Field, type FixedArray, type FixedVector, FLOAT64, INT32, INT64 } from "@millrace/core";
import type { Measure } from "../../graph/statistic.ts";

const cellsFor = (input: number, cells: Record<string, DataType>): Field[] =>
  Object.entries(cells).map(([name, type]) => ({ name: `${name}_${input}`, type }));

/** Adds to a sum, and keeps what that rounds away (Knuth's two-sum). */
function addExactly(sums: Float64Array, lost: Float64Array, key: number, value: number): void {
  const next = sums[key] + value;
  const added = next - sums[key];
  if (Number.isFinite(next)) lost[key] += sums[key] - (next - added) + (value - added);
  sums[key] = next;
}

/** Of float64 values: their count, sum with its rounding error, mean and squared deviations, as Welford and Chan keep them. */
export const momentsMeasure = (input: number): Measure => ({
  cells: cellsFor(input, { count: FLOAT64, sum: FLOAT64, sum_error: FLOAT64, mean: FLOAT64, squares: FLOAT64 }),
  add(cells, keys, inputs) {
    const [counts, sums, lost, means, squares] = cells as readonly Float64Array[];
    const { values, valid } = inputs[input] as FixedVector<Float64Array>;
    for (let row = 0; row < keys.length; row++) {
      const key = keys[row];
      if (key < 0 || (valid !== null && valid[row] === 0)) continue;
      addExactly(sums, lost, key, values[row]);
      const deviation = values[row] - means[key];
      means[key] += deviation / ++counts[key];
      squares[key] += deviation * (values[row] - means[key]);
    }
  },
  merge(cells, keys, partial) {
    const [counts, sums, lost, means, squares] = cells as readonly Float64Array[];
    const [newCounts, newSums, newLost, newMeans, newSquares] = partial as readonly Float64Array[];
    for (let row = 0; row < keys.length; row++) {
      const key = keys[row];
      if (newCounts[row] === 0) continue;
      addExactly(sums, lost, key, newSums[row]);
      lost[key] += newLost[row];
      const share = newCounts[row] / (counts[key] + newCounts[row]);
      const distance = newMeans[row] - means[key];
      squares[key] += newSquares[row] + counts[key] * share * distance * distance;
      means[key] += distance * share;
      counts[key] += newCounts[row];
    }
  },
});

function addWrapping(sums: BigInt64Array, keys: Int32Array, values: BigInt64Array, valid: Uint8Array | null): void {
  for (let row = 0; row < keys.length; row++)
    if (keys[row] >= 0 && (valid === null || valid[row] === 1))
      sums[keys[row]] = BigInt.asIntN(64, sums[keys[row]] + values[row]);
}

/** The sum of int64 values, modulo 2^64. */
export const integerSumMeasure = (input: number): Measure => ({
  cells: cellsFor(input, { sum: INT64 }),
  add(cells, keys, inputs) {
    const { values, valid } = inputs[input] as FixedVector<BigInt64Array>;
    addWrapping(cells[0] as BigInt64Array, keys, values, valid);
  },
  merge: (cells, keys, partial) => addWrapping(cells[0] as BigInt64Array, keys, partial[0] as BigInt64Array, null),
});

function widen(
  [seen, least, greatest]: readonly FixedArray[],
  keys: Int32Array,
  present: ArrayLike<number | bigint> | null,
  lows: FixedArray,
  highs: FixedArray,
): void {
  for (let row = 0; row < keys.length; row++) {
    const key = keys[row];
    if (key < 0 || (present !== null && present[row] === 0)) continue;
    if (seen[key] === 0 || lows[row] < least[key]) least[key] = lows[row];
    if (seen[key] === 0 || highs[row] > greatest[key]) greatest[key] = highs[row];
    seen[key] = 1;
  }
}

/** The least and greatest of fixed-width values, after a flag that says whether there were any. */
export const rangeMeasure = (input: number, type: DataType): Measure => ({
  cells: cellsFor(input, { seen: INT32, min: type, max: type }),
  add(cells, keys, inputs) {
    const { values, valid } = inputs[input] as FixedVector;
    widen(cells, keys, valid, values, values);
  },
  merge: (cells, keys, [seen, least, greatest]) => widen(cells, keys, seen, least, greatest),
});
