// A histogram that needs no range beforehand. A number's key is its f64 bits, as an integer of the same order, less the
// lowest `shift` bits. Only bins that hold a value are kept, and `shift` grows until there are few enough of them.
// The state is f64s: the shift, the number of bins, and then each bin's key and count, in order of key.
import { at32, F32, I32, I64, isValid, U32, U64 } from "./shared";

const HEADER: usize = 16;

/** Joins each pair of neighbouring bins, and returns how many are left. */
function halve(bins: usize, size: u32): u32 {
  let out = bins;
  for (let at = bins, end = bins + (size << 4); at < end; at += 16) {
    const key = floor(load<f64>(at) * 0.5);
    const count = load<f64>(at, 8);
    if (out > bins && load<f64>(out - 16) === key) store<f64>(out - 8, load<f64>(out - 8) + count);
    else {
      store<f64>(out, key);
      store<f64>(out, count, 8);
      out += 16;
    }
  }
  return u32((out - bins) >> 4);
}

function numberAt(values: usize, storage: u32, row: u32): f64 {
  if (storage === I32) return f64(load<i32>(values + (row << 2)));
  if (storage === U32) return f64(load<u32>(values + (row << 2)));
  if (storage === F32) return f64(load<f32>(values + (row << 2)));
  if (storage === I64) return f64(load<i64>(values + (row << 3)));
  return storage === U64 ? f64(load<u64>(values + (row << 3))) : load<f64>(values + (row << 3));
}

/** Adds the valid values, none of which may be NaN. The state needs room for one bin more than `most`. */
export function addToSparseBins(
  values: usize,
  storage: u32,
  weights: usize,
  valid: usize,
  count: u32,
  state: usize,
  most: u32,
): void {
  const bins = state + HEADER;
  let shift = i64(load<f64>(state));
  let size = u32(load<f64>(state, 8));
  for (let row: u32 = 0; row < count; row++) {
    if (!inline.always(isValid(valid, row))) continue;
    const bits = reinterpret<i64>(inline.always(numberAt(values, storage, row)));
    const key = f64(select<i64>(-(bits & i64.MAX_VALUE), bits, bits < 0) >> shift);
    const weight = weights ? f64(at32(weights, row)) : 1;
    let at = bins;
    for (let left = size; left > 1; left -= left >> 1) {
      const step: usize = (left >> 1) << 4;
      at += step & -usize(load<f64>(at + step) <= key);
    }
    if (size > 0 && load<f64>(at) === key) {
      store<f64>(at, load<f64>(at, 8) + weight, 8);
      continue;
    }
    if (size > 0 && load<f64>(at) < key) at += 16;
    memory.copy(at + 16, at, bins + (size << 4) - at);
    store<f64>(at, key);
    store<f64>(at, weight, 8);
    for (size++; size > most; shift++) size = halve(bins, size);
  }
  store<f64>(state, f64(shift));
  store<f64>(state, f64(size), 8);
}

/** How many of some 32-bit words are this one. */
export function countEqualWords(words: usize, count: u32, word: i32): u32 {
  const wanted = i32x4.splat(word);
  const end = words + (count << 2);
  let lanes = i32x4.splat(0);
  for (; words + 32 <= end; words += 32) {
    lanes = i32x4.sub(lanes, i32x4.add(i32x4.eq(v128.load(words), wanted), i32x4.eq(v128.load(words, 16), wanted)));
  }
  let total = i32x4.extract_lane(lanes, 0) + i32x4.extract_lane(lanes, 1);
  total += i32x4.extract_lane(lanes, 2) + i32x4.extract_lane(lanes, 3);
  for (; words < end; words += 4) total += i32(load<i32>(words) === word);
  return total;
}
