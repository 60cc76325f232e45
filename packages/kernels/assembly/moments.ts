// Exact sums and sums of squares. A number is a 64-bit magnitude times a power of 256. Each power has a bin of
// eight 64-bit cells, which take 32-bit pieces times a weight, so nothing overflows below a total weight of 2^31:
//   0, 1: the low and high half of the magnitude, signed
//   2, 3: low * low     4, 5: low * high     6, 7: high * high     (each product as its low and high half)
// A float's bin is (its exponent + 1) / 8, so that infinities have the last to themselves.
import { at32, F32, I32, I64, isValid, U32, U64 } from "./shared";

const LAST_BIN: u32 = 256;
const BINS = memory.data((LAST_BIN + 1) * 64, 64);

export function momentBins(): usize {
  return BINS;
}

function addTo(cells: usize, amounts: v128): void {
  v128.store(cells, i64x2.add(v128.load(cells), amounts));
}

function addAs<T>(values: usize, weights: usize, valid: usize, count: u32): u32 {
  let total: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    if (!inline.always(isValid(valid, row))) continue;
    const source = values + row * sizeof<T>();
    let cells = BINS;
    let magnitude: u64;
    let sign: i64;
    if (isFloat<T>()) {
      const fractionBits: u64 = sizeof<T>() === 4 ? 23 : 52;
      const bits = sizeof<T>() === 4 ? i64(load<i32>(source)) : load<i64>(source);
      const exponent = u32(bits >>> fractionBits) & (sizeof<T>() === 4 ? 255 : 2047);
      magnitude = bits & ((1 << fractionBits) - 1);
      magnitude = exponent ? (magnitude | (1 << fractionBits)) << ((exponent + 1) & 7) : magnitude << 2;
      cells += ((exponent + 1) & ~7) << 3;
      sign = bits >> 63;
    } else {
      const value = i64(load<T>(source));
      sign = isSigned<T>() ? value >> 63 : 0;
      magnitude = (value ^ sign) - sign;
    }
    const weight = weights ? at32(weights, row) : 1;
    const factor = i32x4.splat(weight);
    total += weight;
    if (sizeof<T>() === 4) {
      store<i64>(cells, load<i64>(cells) + magnitude * ((u64(weight) ^ sign) - sign));
      inline.always(addTo(cells + 16, i64x2.extmul_low_i32x4_u(i64x2.splat(magnitude * magnitude), factor)));
    } else {
      const low = magnitude & 0xffffffff;
      const high = magnitude >> 32;
      const signs = i64x2.splat(sign);
      const halves = i64x2.extmul_low_i32x4_u(i64x2.splat(magnitude), factor);
      inline.always(addTo(cells, i64x2.sub(v128.xor(halves, signs), signs)));
      inline.always(addTo(cells + 16, i64x2.extmul_low_i32x4_u(i64x2.splat(low * low), factor)));
      inline.always(addTo(cells + 32, i64x2.extmul_low_i32x4_u(i64x2.splat(low * high), factor)));
      inline.always(addTo(cells + 48, i64x2.extmul_low_i32x4_u(i64x2.splat(high * high), factor)));
    }
  }
  return total;
}

/** The first bin from `bin` on that has seen a value other than 0, or -1. */
export function nextMomentBin(bin: u32): i32 {
  for (; bin <= LAST_BIN; bin++) {
    const cells = BINS + (bin << 6);
    if (v128.any_true(v128.or(v128.load(cells, 16), v128.load(cells, 48)))) return bin;
  }
  return -1;
}

/** Adds the valid values to the bins, and returns the weight added. */
export function addMoments(values: usize, storage: u32, weights: usize, valid: usize, count: u32): u32 {
  if (storage === I32) return addAs<i32>(values, weights, valid, count);
  if (storage === U32) return addAs<u32>(values, weights, valid, count);
  if (storage === F32) return addAs<f32>(values, weights, valid, count);
  if (storage === I64) return addAs<i64>(values, weights, valid, count);
  if (storage === U64) return addAs<u64>(values, weights, valid, count);
  return addAs<f64>(values, weights, valid, count);
}
