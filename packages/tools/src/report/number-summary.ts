import { type DataType, elementType, isInteger, sumOf } from "@millrace/core";
import { type ColumnProfile, unpackBins } from "@millrace/engine";
import { binStart, LEAST_BIN_SHIFT, type SparseBins } from "@millrace/kernels";
import { type Numeric, range } from "@millrace/ops";

/** One dataset's values in a column of numbers. */
export interface NumberSummary {
  readonly bins: SparseBins;
  readonly min: Numeric;
  readonly max: Numeric;
  readonly areIntegers: boolean;
}

/** Undefined if there are no values. */
export function summaryOf(column: ColumnProfile | undefined, type: DataType): NumberSummary | undefined {
  const extremes = column?.range ? range.load(column.range) : null;
  if (!column?.bins || !extremes) return undefined;
  const bins = unpackBins(column.bins);
  // Later data may bring fractions to a column that had none.
  const areIntegers =
    isInteger(elementType(type)) && bins.keys.every((key) => Number.isInteger(binStart(key, bins.shift)));
  return { bins, ...extremes, areIntegers };
}

/** The least value that this share of the values do not exceed. Within a bin that may hold several, it is interpolated. */
export function quantileOf({ bins, min, max, areIntegers }: NumberSummary, share: number) {
  const { shift, keys, counts } = bins;
  let left = share * sumOf(counts, Number);
  let at = 0;
  while (at < keys.length - 1 && left > counts[at]) left -= counts[at++];
  if (keys.length === 0) return undefined;
  const low = Math.max(Number(min), binStart(keys[at], shift));
  const end = binStart(keys[at] + 1, shift);
  const high = Math.min(Number(max), areIntegers ? Math.ceil(end) - 1 : end);
  // Beyond these, neighbouring integers become one float64.
  if (areIntegers && Math.abs(low) > Number.MAX_SAFE_INTEGER) return { value: (low + high) / 2, isExact: false };
  const isExact =
    high <= low || keys[at] === 0 || !Number.isFinite(high - low) || (shift === LEAST_BIN_SHIFT && !areIntegers);
  const value = isExact ? low : low + ((high - low) * left) / counts[at];
  return { value: areIntegers ? Math.round(value) : value, isExact };
}
