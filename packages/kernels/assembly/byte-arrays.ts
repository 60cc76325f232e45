import { at32, compareBytes, copyWide, isValid, largestLane, loadPrefix } from "./shared";

function decodeEach(next: usize, end: usize, valid: usize, count: u32, offsets: usize, target: usize): usize {
  let written = load<u32>(offsets);
  for (let row: u32 = 0; row < count; row++) {
    if (isValid(valid, row)) {
      const length = load<u32>(next);
      if (u64(length) + 4 > u64(end - next)) return 0;
      next += 4;
      const to = target + written;
      // Closing up in place, a wide copy would overwrite what is still to be read.
      if (next - to >= 16) inline.always(copyWide(to, next, length));
      else memory.copy(to, next, length);
      next += length;
      written += length;
    }
    store<u32>(offsets + (row << 2), written, 4);
  }
  return next;
}

/**
 * Decodes rows for as long as they have this length, as hashes and codes do, and returns their number. No row then waits
 * for the length of the one before. It writes 16 bytes for each, even one that is missing.
 */
function decodeAlike(next: usize, length: u32, valid: usize, count: u32, offsets: usize, target: usize): u32 {
  let written = load<u32>(offsets);
  let row: u32 = 0;
  for (; row < count; row++) {
    const present = valid ? -u32(load<u8>(valid + row)) : u32.MAX_VALUE;
    if ((load<u32>(next) ^ length) & present) break;
    v128.store(target + written, v128.load(next, 4));
    next += (length + 4) & present;
    written += length & present;
    store<u32>(offsets + (row << 2), written, 4);
  }
  return row;
}

/** After these, values that are closed up in place have usually left 16 bytes behind them. */
const FIRST_ROWS: u32 = 32;

/**
 * Decodes PLAIN byte arrays into `target`, which may be `bytes` itself, from the first of `offsets` on. Writes `count`
 * more offsets, and returns the bytes consumed, or -1 if a length runs past the end.
 */
export function decodeByteArrays(
  bytes: usize,
  size: u32,
  valid: usize,
  count: u32,
  offsets: usize,
  target: usize,
): i32 {
  const end = bytes + size;
  let row = min(count, FIRST_ROWS);
  let next = decodeEach(bytes, end, valid, row, offsets, target);
  if (!next) return -1;
  const length = load<u32>(next);
  if (length - 1 < 16 && next - (target + at32(offsets, row)) >= 16) {
    // With missing rows, the page may have fewer values than `count`, and yet not be short.
    for (let done: u32 = 1; done > 0; row += done) {
      const most = min(count - row, u32(end - next) / (length + 4));
      done = decodeAlike(next, length, valid ? valid + row : 0, most, offsets + (row << 2), target);
      next += ((at32(offsets, row + done) - at32(offsets, row)) / length) * (length + 4);
    }
  }
  next = decodeEach(next, end, valid ? valid + row : 0, count - row, offsets + (row << 2), target);
  return next ? i32(next - bytes) : -1;
}

/** Writes byte arrays with their length prefixes, and returns the bytes written. */
export function encodeByteArrays(offsets: usize, bytes: usize, count: u32, out: usize): u32 {
  const start = out;
  for (let row: u32 = 0; row < count; row++) {
    const length = at32(offsets, row + 1) - at32(offsets, row);
    store<u32>(out, length);
    inline.always(copyWide(out + 4, bytes + at32(offsets, row), length));
    out += 4 + length;
  }
  return u32(out - start);
}

export function longestByteArray(offsets: usize, count: u32): u32 {
  let lanes = i32x4.splat(0);
  for (const end = offsets + ((count & ~3) << 2); offsets < end; offsets += 16)
    lanes = i32x4.max_u(lanes, i32x4.sub(v128.load(offsets, 4), v128.load(offsets)));
  let longest = inline.always(largestLane(lanes));
  for (let row: u32 = 0; row < (count & 3); row++) longest = max(longest, at32(offsets, row + 1) - at32(offsets, row));
  return longest;
}

function compareRows(offsets: usize, bytes: usize, a: u32, b: u32): i32 {
  const left = at32(offsets, a);
  const right = at32(offsets, b);
  return inline.always(
    compareBytes(bytes + left, at32(offsets, a + 1) - left, bytes + right, at32(offsets, b + 1) - right),
  );
}

/** Writes the rows of the least and the greatest valid value, or -1 for none. */
export function extremeByteArrays(offsets: usize, bytes: usize, valid: usize, count: u32, out: usize): void {
  let least = -1;
  let greatest = -1;
  // Most values are told from both by their first eight bytes.
  let leastStart = u64.MAX_VALUE;
  let greatestStart: u64 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const first = at32(offsets, row);
    const start = bswap<u64>(inline.always(loadPrefix(bytes + first, at32(offsets, row + 1) - first)));
    if ((start > leastStart && start < greatestStart) || !isValid(valid, row)) continue;
    if (
      least < 0 ||
      start < leastStart ||
      (start === leastStart && inline.always(compareRows(offsets, bytes, row, least)) < 0)
    ) {
      least = row;
      leastStart = start;
    }
    if (
      greatest < 0 ||
      start > greatestStart ||
      (start === greatestStart && inline.always(compareRows(offsets, bytes, row, greatest)) > 0)
    ) {
      greatest = row;
      greatestStart = start;
    }
  }
  store<i32>(out, least);
  store<i32>(out, greatest, 4);
}

/** Writes the offsets of the valid rows, over the same bytes. False if a missing row has bytes, which prevents that. */
export function compactOffsets(offsets: usize, valid: usize, count: u32, out: usize): bool {
  let stray: u32 = 0;
  let start = load<u32>(offsets);
  store<u32>(out, start);
  for (const end = valid + count; valid < end; valid++) {
    offsets += 4;
    const next = load<u32>(offsets);
    const present = u32(load<u8>(valid));
    stray |= (next ^ start) & (present - 1);
    store<u32>(out, next, 4);
    out += present << 2;
    start = next;
  }
  return stray === 0;
}

function rebaseAs<T>(given: usize, count: u32, out: usize): bool {
  const first = load<T>(given);
  let isAscending = true;
  store<u32>(out, 0);
  for (const end = out + (count << 2); out < end; out += 4, given += sizeof<T>()) {
    const next = load<T>(given, sizeof<T>());
    if (next < load<T>(given)) isAscending = false;
    store<u32>(out, u32(next - first), 4);
  }
  return isAscending;
}

/** Writes Arrow's offsets of `count` rows, of 4 or 8 bytes each, as i32 from 0. False if they go backwards. */
export function rebaseOffsets(given: usize, width: u32, count: u32, out: usize): bool {
  return width === 4 ? rebaseAs<i32>(given, count, out) : rebaseAs<i64>(given, count, out);
}
