// Work on rows that lie in groups. Group `i` is rows `bounds[i]` up to `bounds[i + 1]`.
import { at32, compareBytes, F32, I32, I64, isValid, U32, U64 } from "./shared";

/** Appends each word's distance from the least to `packed`, with missing rows last. Returns the bits that took. */
export function packWords(words: usize, valid: usize, count: u32, packed: usize): u32 {
  let least = u64.MAX_VALUE;
  let greatest: u64 = 0;
  for (let row: u32 = 0; row < count; row++) {
    if (!inline.always(isValid(valid, row))) continue;
    least = min(least, load<u64>(words + (row << 3)));
    greatest = max(greatest, load<u64>(words + (row << 3)));
  }
  if (least > greatest) return 0;
  const missing = greatest - least + 1;
  if (missing === 0) return 65;
  const bits = 64 - clz(valid ? missing : missing - 1);
  for (let row: u32 = 0; row < count; row++) {
    const word = inline.always(isValid(valid, row)) ? load<u64>(words + (row << 3)) - least : missing;
    store<u64>(packed + (row << 3), (load<u64>(packed + (row << 3)) << bits) | word);
  }
  return u32(bits);
}

function markChange(valid: usize, row: u32, distance: u32, differs: bool, changes: usize): void {
  if (valid)
    differs = load<u8>(valid + row) !== load<u8>(valid + row - distance) || (differs && load<u8>(valid + row) !== 0);
  store<u8>(changes + row, load<u8>(changes + row) | u8(differs));
}

/** Sets the byte of each row that differs from the one `distance` before. */
export function markChanges(values: usize, width: u32, valid: usize, count: u32, distance: u32, changes: usize): void {
  for (let row = distance; row < count; row++) {
    const value = values + row * width;
    const differs =
      width === 4
        ? load<u32>(value) !== load<u32>(value - 4 * distance)
        : load<u64>(value) !== load<u64>(value - 8 * distance);
    inline.always(markChange(valid, row, distance, differs, changes));
  }
}

function compareRows(offsets: usize, bytes: usize, a: u32, b: u32): i32 {
  const aStart = at32(offsets, a);
  const bStart = at32(offsets, b);
  return compareBytes(bytes + aStart, at32(offsets, a + 1) - aStart, bytes + bStart, at32(offsets, b + 1) - bStart);
}

export function markByteChanges(
  offsets: usize,
  bytes: usize,
  valid: usize,
  count: u32,
  distance: u32,
  changes: usize,
): void {
  for (let row = distance; row < count; row++)
    inline.always(markChange(valid, row, distance, compareRows(offsets, bytes, row, row - distance) !== 0, changes));
}

/** `value - pivot`, rounded only after the subtraction. */
function distance<T>(value: T, pivot: T): f64 {
  if (isFloat<T>() || sizeof<T>() === 4) return f64(value) - f64(pivot);
  return value < pivot ? -f64(u64(pivot) - u64(value)) : f64(u64(value) - u64(pivot));
}

function squaredDeviations<T>(values: usize, valid: usize, start: u32, end: u32, count: f64): f64 {
  while (!isValid(valid, start)) start++;
  const pivot = load<T>(values + start * sizeof<T>());
  let mean: f64 = 0;
  let squares: f64 = 0;
  for (let row = start; row < end; row++)
    if (inline.always(isValid(valid, row))) mean += distance<T>(load<T>(values + row * sizeof<T>()), pivot);
  mean /= count;
  for (let row = start; row < end; row++) {
    const deviation = distance<T>(load<T>(values + row * sizeof<T>()), pivot) - mean;
    if (inline.always(isValid(valid, row))) squares += deviation * deviation;
  }
  return squares;
}

function sumAs<T>(
  values: usize,
  valid: usize,
  bounds: usize,
  groups: u32,
  counts: usize,
  sums: usize,
  wrapped: usize,
  squares: usize,
): void {
  for (let group: u32 = 0; group < groups; group++) {
    const start = at32(bounds, group);
    const end = at32(bounds, group + 1);
    let count: u32 = 0;
    let sum: f64 = 0;
    let lost: f64 = 0;
    let whole: i64 = 0;
    for (let row = start; row < end; row++) {
      if (!inline.always(isValid(valid, row))) continue;
      const value = load<T>(values + row * sizeof<T>());
      count++;
      // Knuth's two-sum keeps what each addition rounds away.
      const next = sum + f64(value);
      const added = next - sum;
      lost += sum - (next - added) + (f64(value) - added);
      sum = next;
      if (!isFloat<T>()) whole += i64(value);
    }
    if (!isFloat<T>() && abs(sum) < 4e18) sum = f64(whole);
    else if (abs(sum) <= f64.MAX_VALUE) sum += lost;
    store<f64>(counts + (group << 3), f64(count));
    store<f64>(sums + (group << 3), sum);
    store<i64>(wrapped + (group << 3), whole);
    if (squares)
      store<f64>(squares + (group << 3), count ? squaredDeviations<T>(values, valid, start, end, f64(count)) : 0);
  }
}

/** Each group's count, sum as f64, sum modulo 2^64 and, unless that address is 0, sum of squared deviations. */
export function groupSums(
  values: usize,
  storage: u32,
  valid: usize,
  bounds: usize,
  groups: u32,
  counts: usize,
  sums: usize,
  wrapped: usize,
  squares: usize,
): void {
  if (storage === I32) sumAs<i32>(values, valid, bounds, groups, counts, sums, wrapped, squares);
  else if (storage === U32) sumAs<u32>(values, valid, bounds, groups, counts, sums, wrapped, squares);
  else if (storage === F32) sumAs<f32>(values, valid, bounds, groups, counts, sums, wrapped, squares);
  else if (storage === I64) sumAs<i64>(values, valid, bounds, groups, counts, sums, wrapped, squares);
  else if (storage === U64) sumAs<u64>(values, valid, bounds, groups, counts, sums, wrapped, squares);
  else sumAs<f64>(values, valid, bounds, groups, counts, sums, wrapped, squares);
}

/** The row of each group's least word, or its first row if all are missing. */
export function leastWords(words: usize, valid: usize, bounds: usize, groups: u32, rows: usize): void {
  for (let group: u32 = 0; group < groups; group++) {
    let best = at32(bounds, group);
    for (let row = best + 1, end = at32(bounds, group + 1); row < end; row++) {
      if (!inline.always(isValid(valid, row))) continue;
      if (!inline.always(isValid(valid, best)) || load<u64>(words + (row << 3)) < load<u64>(words + (best << 3)))
        best = row;
    }
    store<u32>(rows + (group << 2), best);
  }
}

/** As `leastWords`. With a `sign` of -1 it finds the greatest. */
export function leastByteArrays(
  offsets: usize,
  bytes: usize,
  sign: i32,
  valid: usize,
  bounds: usize,
  groups: u32,
  rows: usize,
): void {
  for (let group: u32 = 0; group < groups; group++) {
    let best = at32(bounds, group);
    for (let row = best + 1, end = at32(bounds, group + 1); row < end; row++)
      if (isValid(valid, row) && (!isValid(valid, best) || sign * compareRows(offsets, bytes, row, best) < 0))
        best = row;
    store<u32>(rows + (group << 2), best);
  }
}
