// Bitmaps of rows, lowest bit first.
import { at32 } from "./shared";

/** Writes `shift` plus the position of each set bit from `first` up to `end`, and returns their number. */
export function listSetBits(bitmap: usize, first: u32, end: u32, shift: i32, out: usize): u32 {
  let count: u32 = 0;
  for (let at = first & ~63; at < end; at += 64) {
    let word = load<u64>(bitmap + (at >> 3));
    if (at < first) word &= u64.MAX_VALUE << u64(first - at);
    if (end - at < 64) word &= (u64(1) << u64(end - at)) - 1;
    for (; word !== 0; word &= word - 1) store<i32>(out + (count++ << 2), i32(at) + i32(ctz(word)) + shift);
  }
  return count;
}

/** The number of set bits from `first` up to `end`. */
export function countSetBits(bitmap: usize, first: u32, end: u32): u32 {
  let word = bitmap + ((first >> 6) << 3);
  let count = -popcnt(load<u64>(word) & ((u64(1) << (first & 63)) - 1));
  for (const last = bitmap + ((end >> 6) << 3); word < last; word += 8) count += popcnt(load<u64>(word));
  return u32(count + popcnt(load<u64>(word) & ((u64(1) << (end & 63)) - 1)));
}

/** The position of the set bit that has `rank` others before it. There must be one. */
export function findSetBit(bitmap: usize, rank: u32): u32 {
  let at: u32 = 0;
  for (; popcnt(at32(bitmap, at)) <= rank; at++) rank -= popcnt(at32(bitmap, at));
  let word = at32(bitmap, at);
  for (; rank > 0; rank--) word &= word - 1;
  return (at << 5) + ctz(word);
}

/** Sets the bit of each row whose flag is not zero, and returns their number. */
export function setBits(rows: usize, flags: usize, count: u32, bitmap: usize): u32 {
  let set: u32 = 0;
  for (let at: u32 = 0; at < count; at++) {
    const row = at32(rows, at);
    const bit = u32(at32(flags, at) !== 0);
    store<u8>(bitmap + (row >> 3), load<u8>(bitmap + (row >> 3)) | u8(bit << (row & 7)));
    set += bit;
  }
  return set;
}
