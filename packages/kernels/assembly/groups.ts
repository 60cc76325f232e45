// Work on rows that lie in groups. Group `i` is rows `bounds[i]` up to `bounds[i + 1]`.
import { at32, compareBytes, isValid } from "./shared";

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
  const aLength = at32(offsets, a + 1) - aStart;
  return inline.always(compareBytes(bytes + aStart, aLength, bytes + bStart, at32(offsets, b + 1) - bStart));
}

export function markByteChanges(
  offsets: usize,
  bytes: usize,
  valid: usize,
  count: u32,
  distance: u32,
  changes: usize,
): void {
  for (let row = distance; row < count; row++) {
    const differs = inline.always(compareRows(offsets, bytes, row, row - distance)) !== 0;
    inline.always(markChange(valid, row, distance, differs, changes));
  }
}

/** Writes the number of each row's group. The first row is `bounds[0]`. */
export function numberGroups(bounds: usize, groups: u32, numbers: usize): void {
  numbers -= at32(bounds, 0) << 2;
  for (let group: u32 = 0; group < groups; group++)
    for (let row = at32(bounds, group), end = at32(bounds, group + 1); row < end; row += 4)
      v128.store(numbers + (row << 2), i32x4.splat(group));
}

/** Joins two arrays of 4-byte words into one of 8-byte words. */
export function pairWords(first: usize, second: usize, count: u32, out: usize): void {
  for (let at: usize = 0; at < count << 2; at += 16) {
    const left = v128.load(first + at);
    const right = v128.load(second + at);
    v128.store(out + (at << 1), v128.shuffle<u32>(left, right, 0, 4, 1, 5));
    v128.store(out + (at << 1), v128.shuffle<u32>(left, right, 2, 6, 3, 7), 16);
  }
}

/** Joins two arrays of small 4-byte words into one, with each of `second` in the low `bits`. */
export function joinSmallWords(first: usize, second: usize, count: u32, bits: u32, out: usize): void {
  for (let at: usize = 0; at < count << 2; at += 16)
    v128.store(out + at, v128.or(i32x4.shl(v128.load(first + at), bits), v128.load(second + at)));
}

/** Lists the rows at which groups from `next` on first appear, given that they are numbered in their order of arrival. */
export function firstArrivals(numbers: usize, count: u32, next: u32, rows: usize): u32 {
  const known = next;
  for (let row: u32 = 0; row < count; row++) {
    store<u32>(rows + ((next - known) << 2), row);
    next += u32(at32(numbers, row) === next);
  }
  return next - known;
}

/**
 * Sets the byte of each listed row, which is known by its i64 ordinal and by which copy of that ordinal it is. Both
 * arrays of ordinals ascend. False if a row is not there.
 */
export function markListedRows(
  ordinals: usize,
  count: u32,
  listed: usize,
  copies: usize,
  listedCount: u32,
  marks: usize,
): bool {
  const first = load<i64>(ordinals);
  let row: u32 = 0;
  for (let at: u32 = 0; at < listedCount; at++) {
    const wanted = load<i64>(listed + (at << 3));
    // Unless an earlier step dropped or repeated rows, the ordinal says where its row is.
    const guess = u64(wanted - first);
    const guessed = ordinals + (usize(guess) << 3);
    if (guess - 1 < count - 1 && load<i64>(guessed) === wanted && load<i64>(guessed - 8) < wanted) row = u32(guess);
    while (row < count && load<i64>(ordinals + (row << 3)) !== wanted) row++;
    if (row + at32(copies, at) >= count) return false;
    store<u8>(marks + row + at32(copies, at), 1);
  }
  return true;
}

/** Writes the partition of each u32 hash, from its high 16 bits. */
export function partitionHashes(hashes: usize, count: u32, partitions: u32, out: usize): void {
  const factor = i32x4.splat(partitions);
  for (let at: usize = 0; at < count << 2; at += 16)
    v128.store(out + at, i32x4.shr_u(i32x4.mul(i32x4.shr_u(v128.load(hashes + at), 16), factor), 16));
}
