import { gather, negativeRows, sequence } from "./gather";
import { at32, signBits } from "./shared";

/** Small enough that an index is seldom met twice in a block before it has its number. */
const BLOCK: u32 = 1024;
const UNNUMBERED = memory.data(BLOCK * 4 + 16, 16);

/**
 * Writes `numbers[index]` for each index. Where that is -1, it becomes the next number from `first`, and the index is
 * listed in `added`. Returns how many were.
 */
export function renumber(indices: usize, count: u32, numbers: usize, first: u32, added: usize, out: usize): u32 {
  let next = first;
  added -= first << 2;
  for (let done: u32 = 0; done < count; done += BLOCK) {
    const taken = min(count - done, BLOCK);
    gather(numbers, 4, indices, taken, out);
    const end = negativeRows(out, taken, UNNUMBERED) << 2;
    for (let at: usize = 0; at < end; at += 4) {
      const row = load<u32>(at, UNNUMBERED);
      const index = at32(indices, row);
      const known = at32(numbers, index);
      const number = min(known, next);
      store<u32>(numbers + (index << 2), number);
      store<u32>(out + (row << 2), number);
      store<u32>(added + (next << 2), index);
      next += known >> 31;
    }
    indices += 4 * BLOCK;
    out += 4 * BLOCK;
  }
  return next - first;
}

/** Negative in each lane that is from `low` up to `high`. */
function areWithin(indices: usize, low: v128, high: v128): v128 {
  const lanes = v128.load(indices);
  return v128.andnot(i32x4.sub(lanes, high), i32x4.sub(lanes, low));
}

/** A bit for each of 16 indices, set if it is from `low` up to `high`. */
function findWithin(indices: usize, low: v128, high: v128): u64 {
  const first = inline.always(areWithin(indices, low, high));
  const second = inline.always(areWithin(indices + 16, low, high));
  const third = inline.always(areWithin(indices + 32, low, high));
  const fourth = inline.always(areWithin(indices + 48, low, high));
  return inline.always(signBits(first, second, third, fourth));
}

/**
 * Sets the byte at each index to 1. Writers list a dictionary's entries as the rows first use them, so most indices lie
 * before the first entry that is unused, and are passed over together. `used` is padded to 16 with zeros.
 */
export function markUsed(indices: usize, count: u32, used: usize, entries: u32): void {
  const end = indices + (count << 2);
  let low: u32 = 0;
  let high = entries;
  while (indices + 256 <= end) {
    while (i8x16.all_true(v128.load(used + low))) low += 16;
    while (load<u8>(used + low)) low++;
    if (low === entries) return;
    while (load<u8>(used + high - 1)) high--;
    const lows = i32x4.splat(low);
    const highs = i32x4.splat(high);
    for (const last = min(end - 256, indices + 4 * BLOCK); indices <= last; indices += 256) {
      let rows = inline.always(findWithin(indices, lows, highs));
      rows |= inline.always(findWithin(indices + 64, lows, highs)) << 16;
      rows |= inline.always(findWithin(indices + 128, lows, highs)) << 32;
      rows |= inline.always(findWithin(indices + 192, lows, highs)) << 48;
      for (; rows !== 0; rows &= rows - 1) store<u8>(used + load<u32>(indices + (usize(ctz(rows)) << 2)), 1);
    }
  }
  for (; indices < end; indices += 4) store<u8>(used + load<u32>(indices), 1);
}

/** Lists the entries that are `used` and not yet `listed`, and makes them so. Both are padded to 16 with zeros. */
export function listNewlyUsed(used: usize, listed: usize, entries: u32, out: usize): u32 {
  const start = out;
  for (let first: u32 = 0; first < entries; first += 16) {
    const flags = v128.load(used + first);
    let bits = i8x16.bitmask(i8x16.ne(flags, v128.load(listed + first)));
    if (bits === 0) continue;
    v128.store(listed + first, flags);
    if (bits === 0xffff) {
      inline.always(sequence(first, 16, out));
      out += 64;
    } else for (; bits !== 0; bits &= bits - 1, out += 4) store<u32>(out, first + ctz(bits));
  }
  return u32(out - start) >> 2;
}

/**
 * Sets `numbers[entry]` for each of the `entries`, to its number or to 0 where that is -1. Returns 1 if any was -1,
 * plus 2 if any other is not the entry's own position.
 */
export function numberEntries(entries: usize, given: usize, count: u32, numbers: usize): u32 {
  let signs: i32 = 0;
  let moved: i32 = 0;
  for (let at: usize = 0; at < count << 2; at += 4) {
    const entry = load<i32>(entries + at);
    const number = load<i32>(given + at);
    store<i32>(numbers + (entry << 2), number & ~(number >> 31));
    signs |= number;
    moved |= (number ^ entry) & ~(number >> 31);
  }
  return u32(signs < 0) | (u32(moved !== 0) << 1);
}

/** Whether no two of these u32 are equal. `bitmap` is all zeros, and has a bit for each value that they may have. */
export function areDistinct(values: usize, count: u32, bitmap: usize): bool {
  for (const end = values + (count << 2); values < end; values += 4) {
    const value = load<u32>(values);
    const word = bitmap + ((value >> 5) << 2);
    const bits = load<u32>(word);
    if (bits & (1 << value)) return false;
    store<u32>(word, bits | (1 << value));
  }
  return true;
}

function anyBits(lanes: v128): u64 {
  return i64x2.extract_lane(lanes, 0) | i64x2.extract_lane(lanes, 1);
}

/** The number of bits that the largest of these u32 needs. */
export function bitsUsed(values: usize, count: u32): u32 {
  const end = values + (count << 2);
  let lanes = i32x4.splat(0);
  for (; values + 32 <= end; values += 32) lanes = v128.or(lanes, v128.or(v128.load(values), v128.load(values, 16)));
  let bits = u32(anyBits(lanes) | (anyBits(lanes) >> 32));
  for (; values < end; values += 4) bits |= load<u32>(values);
  return 32 - clz(bits);
}

/** As `bitsUsed` for u64, whose low halves it also writes. */
export function narrowBits(values: usize, count: u32, out: usize): u32 {
  const end = values + (count << 3);
  let lanes = i32x4.splat(0);
  for (; values + 32 <= end; values += 32, out += 16) {
    lanes = v128.or(lanes, v128.or(v128.load(values), v128.load(values, 16)));
    v128.store(out, v128.shuffle<u32>(v128.load(values), v128.load(values, 16), 0, 2, 4, 6));
  }
  let bits = anyBits(lanes);
  for (; values < end; values += 8, out += 4) {
    bits |= load<u64>(values);
    store<u32>(out, load<u32>(values));
  }
  return 64 - u32(clz(bits));
}
