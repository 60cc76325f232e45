// A Bloom filter in which all four bits of a key lie in one word, so that a test reads memory once. Keys are byte arrays,
// given `offsets`, or else have `width` bytes.
import { at32 } from "./shared";
import { mix64, mixBytes } from "./shared-keys";

const BLOCK: u32 = 512;
/** Mixing a block first leaves a loop so tight that its cache misses overlap. */
const MIXED = memory.data(8 * BLOCK, 16);

/** Mixes the keys from `first` on into `MIXED`, and returns its end. */
function mixBlock(offsets: usize, keys: usize, width: u32, first: u32, count: u32): usize {
  let at = MIXED;
  for (let row = first, end = min(count, first + BLOCK); row < end; row++, at += 8) {
    if (offsets) {
      const start = at32(offsets, row);
      store<u64>(at, inline.always(mixBytes(keys + start, at32(offsets, row + 1) - start)));
    } else store<u64>(at, inline.always(mix64(width === 4 ? u64(at32(keys, row)) : load<u64>(keys + (row << 3)))));
  }
  return at;
}

function wordOf(mixed: u64, filter: usize, words: u32): usize {
  return filter + (usize(((mixed >> 32) * words) >> 32) << 3);
}

/** A shift takes only the low six bits of its count. */
function bitsOf(mixed: u64): u64 {
  return (u64(1) << (mixed >> 8)) | (u64(1) << (mixed >> 14)) | (u64(1) << (mixed >> 20)) | (u64(1) << (mixed >> 26));
}

export function addToFilter(offsets: usize, keys: usize, width: u32, count: u32, filter: usize, words: u32): void {
  for (let first: u32 = 0; first < count; first += BLOCK) {
    for (let at = MIXED, end = mixBlock(offsets, keys, width, first, count); at < end; at += 8) {
      const word = inline.always(wordOf(load<u64>(at), filter, words));
      store<u64>(word, load<u64>(word) | inline.always(bitsOf(load<u64>(at))));
    }
  }
}

/** Writes a byte for each key, which is 0 if it was surely not added. */
export function testFilter(
  offsets: usize,
  keys: usize,
  width: u32,
  count: u32,
  filter: usize,
  words: u32,
  out: usize,
): void {
  for (let first: u32 = 0; first < count; first += BLOCK) {
    for (let at = MIXED, end = mixBlock(offsets, keys, width, first, count); at < end; at += 8, out++) {
      const word = load<u64>(inline.always(wordOf(load<u64>(at), filter, words)));
      store<u8>(out, u8((inline.always(bitsOf(load<u64>(at))) & ~word) === 0));
    }
  }
}
