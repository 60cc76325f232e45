// Window frames over sorted rows. Row i's frame is rows `starts[i]` up to `ends[i]`, and neither ever decreases, so
// each kernel passes over a value a fixed number of times, however long the frames are.
import { at32, F32, F64, I32, I64, isValid, rangeWord, U32, U64 } from "./shared";

/** For each time, the first of its group's `others` that is later than the time less `gap`. Both are i64, or both u64. */
export function integerEdges(
  times: usize,
  bounds: usize,
  others: usize,
  otherBounds: usize,
  groups: u32,
  isUnsigned: bool,
  gap: u64,
  out: usize,
): void {
  const flip: u64 = isUnsigned ? 0 : u64(1) << 63;
  for (let group: u32 = 0; group < groups; group++) {
    let edge = at32(otherBounds, group);
    const last = at32(otherBounds, group + 1);
    for (let row = at32(bounds, group), end = at32(bounds, group + 1); row < end; row++) {
      const time = load<u64>(times + (row << 3)) ^ flip;
      if (time >= gap) while (edge < last && (load<u64>(others + (edge << 3)) ^ flip) <= time - gap) edge++;
      store<u32>(out + (row << 2), edge);
    }
  }
}

/** As `integerEdges`, for f64. Unless `passesTies`, it stops at those that equal the time less `gap`. */
export function floatEdges(
  times: usize,
  bounds: usize,
  others: usize,
  otherBounds: usize,
  groups: u32,
  passesTies: bool,
  gap: f64,
  out: usize,
): void {
  for (let group: u32 = 0; group < groups; group++) {
    let edge = at32(otherBounds, group);
    const last = at32(otherBounds, group + 1);
    for (let row = at32(bounds, group), end = at32(bounds, group + 1); row < end; row++) {
      const bound = load<f64>(times + (row << 3)) - gap;
      for (; edge < last; edge++) {
        const other = load<f64>(others + (edge << 3));
        if (passesTies ? other > bound : other >= bound) break;
      }
      store<u32>(out + (row << 2), edge);
    }
  }
}

/** Writes, as i64, `base` plus the number of valid rows in each frame. */
export function countFrames(valid: usize, starts: usize, ends: usize, count: u32, base: f64, out: usize): void {
  let start = at32(starts, 0);
  let end = start;
  let total = i64(base);
  for (let row: u32 = 0; row < count; row++) {
    if (valid) {
      for (const to = at32(ends, row); end < to; end++) total += load<u8>(valid + end);
      for (const to = at32(starts, row); start < to; start++) total -= load<u8>(valid + start);
    }
    store<i64>(out + (row << 3), valid ? total : total + (at32(ends, row) - at32(starts, row)));
  }
}

/** Writes the first or last valid row of each frame, or -1. */
export function outerRows(valid: usize, starts: usize, ends: usize, count: u32, last: bool, out: usize): void {
  let next = at32(starts, 0);
  let found = -1;
  for (let row: u32 = 0; row < count; row++) {
    const start = at32(starts, row);
    const end = at32(ends, row);
    next = max(next, start);
    if (last) {
      for (; next < end; next++) if (inline.always(isValid(valid, next))) found = next;
    } else {
      while (next < end && !inline.always(isValid(valid, next))) next++;
      found = next < end ? next : -1;
    }
    store<i32>(out + (row << 2), found >= i32(start) ? found : -1);
  }
}

/** `queue` holds the rows that may yet be a frame's least, in order of row and so of value. */
function extremeRowsAs<T>(
  values: usize,
  valid: usize,
  starts: usize,
  ends: usize,
  count: u32,
  flip: u64,
  queue: usize,
  out: usize,
): void {
  let next = at32(starts, 0);
  let front = queue;
  let back = queue;
  for (let row: u32 = 0; row < count; row++) {
    const start = at32(starts, row);
    while (front < back && load<u32>(front, 8) < start) front += 12;
    if (front === back) {
      front = queue;
      back = queue;
    }
    next = max(next, start);
    for (const end = at32(ends, row); next < end; next++) {
      if (!inline.always(isValid(valid, next))) continue;
      const word = inline.always(rangeWord<T>(load<T>(values + next * sizeof<T>()))) ^ flip;
      while (back > front && load<u64>(back - 12) >= word) back -= 12;
      store<u64>(back, word);
      store<u32>(back, next, 8);
      back += 12;
    }
    store<i32>(out + (row << 2), front < back ? load<i32>(front, 8) : -1);
  }
}

/** Writes the row of each frame's least or greatest valid value, or -1. `queue` has 12 bytes for each value. */
export function extremeRows(
  values: usize,
  storage: u32,
  valid: usize,
  starts: usize,
  ends: usize,
  count: u32,
  greatest: bool,
  queue: usize,
  out: usize,
): void {
  const flip: u64 = greatest ? u64.MAX_VALUE : 0;
  if (storage === I32) extremeRowsAs<i32>(values, valid, starts, ends, count, flip, queue, out);
  else if (storage === U32) extremeRowsAs<u32>(values, valid, starts, ends, count, flip, queue, out);
  else if (storage === F32) extremeRowsAs<f32>(values, valid, starts, ends, count, flip, queue, out);
  else if (storage === I64) extremeRowsAs<i64>(values, valid, starts, ends, count, flip, queue, out);
  else if (storage === U64) extremeRowsAs<u64>(values, valid, starts, ends, count, flip, queue, out);
  else if (storage === F64) extremeRowsAs<f64>(values, valid, starts, ends, count, flip, queue, out);
}
