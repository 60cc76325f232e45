// Exact sums and sums of squares. A number is a 64-bit magnitude times a power of two. Each power has a bin of
// eight 64-bit cells, which take 32-bit pieces times a weight, so nothing overflows below a total weight of 2^31:
//   0, 1: the low and high half of the magnitude, signed
//   2, 3: low * low     4, 5: low * high     6, 7: high * high     (each product as its low and high half)
import { at32, F32, I32, I64, isValid, U32, U64 } from "./shared";

const BINS = memory.data(2048 * 64, 64);

export function momentBins(): usize {
  return BINS;
}

function addTo(cell: usize, amount: u64): void {
  store<u64>(cell, load<u64>(cell) + amount);
}

function addProduct(cells: usize, product: u64, weight: u64): void {
  addTo(cells, (product & 0xffffffff) * weight);
  addTo(cells + 8, (product >> 32) * weight);
}

function addAs<T>(values: usize, weights: usize, valid: usize, count: u32, span: usize): u32 {
  let total: u32 = 0;
  let firstBin: u32 = 2047;
  let lastBin: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    if (!isValid(valid, row)) continue;
    const source = values + row * sizeof<T>();
    let bin: u32 = 0;
    let magnitude: u64;
    let sign: i64;
    if (isFloat<T>()) {
      const fractionBits: u64 = sizeof<T>() === 4 ? 23 : 52;
      const bits = sizeof<T>() === 4 ? i64(load<i32>(source)) : load<i64>(source);
      bin = u32(bits >>> fractionBits) & (sizeof<T>() === 4 ? 255 : 2047);
      magnitude = (bits & ((1 << fractionBits) - 1)) | (u64(bin !== 0) << fractionBits);
      sign = bits >> 63;
    } else {
      const value = i64(load<T>(source));
      sign = isSigned<T>() ? value >> 63 : 0;
      magnitude = (value ^ sign) - sign;
    }
    firstBin = min(firstBin, bin);
    lastBin = max(lastBin, bin);
    const weight = u64(weights ? at32(weights, row) : 1);
    const signed = (weight ^ sign) - sign;
    const cells = BINS + (bin << 6);
    const low = magnitude & 0xffffffff;
    total += u32(weight);
    addTo(cells, low * signed);
    inline.always(addProduct(cells + 16, low * low, weight));
    if (sizeof<T>() === 8) {
      const high = magnitude >> 32;
      addTo(cells + 8, high * signed);
      inline.always(addProduct(cells + 32, low * high, weight));
      inline.always(addProduct(cells + 48, high * high, weight));
    }
  }
  store<u32>(span, firstBin);
  store<u32>(span, lastBin, 4);
  return total;
}

/** Adds the valid values to the bins, writes the first and last bin touched, and returns the weight added. */
export function addMoments(values: usize, storage: u32, weights: usize, valid: usize, count: u32, span: usize): u32 {
  if (storage === I32) return addAs<i32>(values, weights, valid, count, span);
  if (storage === U32) return addAs<u32>(values, weights, valid, count, span);
  if (storage === F32) return addAs<f32>(values, weights, valid, count, span);
  if (storage === I64) return addAs<i64>(values, weights, valid, count, span);
  if (storage === U64) return addAs<u64>(values, weights, valid, count, span);
  return addAs<f64>(values, weights, valid, count, span);
}
