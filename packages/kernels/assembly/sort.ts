// Stable sorting of row numbers by 64-bit words that order as their values do.

import { at32, F32, I32, I64, loadPrefix, U32, U64 } from "./shared";
import { sortWords } from "./word-sort";

function floatWord(bits: i64): u64 {
  if (bits << 1 === 0) bits = 0;
  return bits ^ ((bits >> 63) | i64.MIN_VALUE);
}

function wordOf<T>(value: usize): u64 {
  if (isFloat<T>())
    return sizeof<T>() === 4 ? floatWord(i64(load<u32>(value)) << 32) >> 32 : floatWord(load<i64>(value));
  if (sizeof<T>() === 4) return load<u32>(value) ^ (isSigned<T>() ? 0x80000000 : 0);
  return load<u64>(value) ^ (isSigned<T>() ? u64(1) << 63 : 0);
}

function orderWordsAs<T>(values: usize, order: usize, count: u32, flip: u64, words: usize): void {
  for (const end = order + (count << 2); order < end; order += 4, words += 8)
    store<u64>(words, inline.always(wordOf<T>(values + load<u32>(order) * sizeof<T>())) ^ flip);
}

/** Writes the word of each row in `order`, inverted when `descending`. */
export function orderWords(
  values: usize,
  storage: u32,
  order: usize,
  count: u32,
  descending: bool,
  words: usize,
): void {
  const flip: u64 = descending ? u64.MAX_VALUE : 0;
  if (storage === I32) orderWordsAs<i32>(values, order, count, flip, words);
  else if (storage === U32) orderWordsAs<u32>(values, order, count, flip, words);
  else if (storage === F32) orderWordsAs<f32>(values, order, count, flip, words);
  else if (storage === I64) orderWordsAs<i64>(values, order, count, flip, words);
  else if (storage === U64) orderWordsAs<u64>(values, order, count, flip, words);
  else orderWordsAs<f64>(values, order, count, flip, words);
}

/** How many more bytes some byte arrays agree on, after their first `depth`. */
function sharedLength(offsets: usize, bytes: usize, depth: u32, order: usize, count: u32): u32 {
  const first = bytes + at32(offsets, at32(order, 0)) + depth;
  let shared = u32(bytes + at32(offsets, at32(order, 0) + 1) - first);
  for (let at: u32 = 1; at < count && shared > 0; at++) {
    const row = at32(order, at);
    const other = bytes + at32(offsets, row) + depth;
    shared = min(shared, u32(bytes + at32(offsets, row + 1) - other));
    for (let done: u32 = 0; done < shared; done += 16) {
      const differences = i8x16.bitmask(i8x16.ne(v128.load(first + done), v128.load(other + done)));
      if (differences) shared = min(shared, done + ctz(differences));
    }
  }
  return shared;
}

/** Sorts `order` by byte arrays that agree on their first `depth` bytes, seven bytes at a time. */
export function sortByteArrays(
  offsets: usize,
  bytes: usize,
  depth: u32,
  descending: bool,
  words: usize,
  order: usize,
  count: u32,
  spare: usize,
): void {
  const flip: u64 = descending ? u64.MAX_VALUE : 0;
  for (; count > 1; depth += 7) {
    depth += sharedLength(offsets, bytes, depth, order, count);
    for (let at: u32 = 0; at < count; at++) {
      const row = at32(order, at);
      const start = at32(offsets, row) + depth;
      const left = at32(offsets, row + 1) - start;
      // The last byte is the length left, or 8 if there is more to come.
      const word = bswap<u64>(inline.always(loadPrefix(bytes + start, min<u32>(left, 7)))) | min<u32>(left, 8);
      store<u64>(words + (at << 3), word ^ flip);
    }
    sortWords(words, order, count, spare);

    // The largest tie is left to this loop, which keeps the recursion shallow.
    let largestStart: u32 = 0;
    let largestSize: u32 = 0;
    for (let start: u32 = 0, next: u32 = 0; start < count; start = next) {
      const word = load<u64>(words + (start << 3));
      while (next < count && load<u64>(words + (next << 3)) === word) next++;
      let tieStart = start;
      let tieSize = next - start;
      if (tieSize < 2 || u8(word ^ flip) < 8) continue;
      if (tieSize > largestSize) {
        tieStart = largestStart;
        tieSize = largestSize;
        largestStart = start;
        largestSize = next - start;
      }
      if (tieSize < 2) continue;
      sortByteArrays(
        offsets,
        bytes,
        depth + 7,
        descending,
        words + (tieStart << 3),
        order + (tieStart << 2),
        tieSize,
        spare,
      );
    }
    words += largestStart << 3;
    order += largestStart << 2;
    count = largestSize;
  }
}

/**
 * Sorts `words` and `order` within each run of rows that tie so far. `starts` has a byte for each row, which is set
 * where a run starts, and is then also set wherever the words differ.
 */
export function sortTies(starts: usize, words: usize, order: usize, count: u32, spare: usize): void {
  for (let start: u32 = 0, end: u32 = 0; start < count; start = end) {
    while (++end < count && load<u8>(starts + end) === 0);
    if (end - start > 1) sortWords(words + (start << 3), order + (start << 2), end - start, spare);
  }
  for (let row: u32 = 1; row < count; row++) {
    const differs = load<u64>(words + (row << 3)) !== load<u64>(words + (row << 3) - 8);
    store<u8>(starts + row, load<u8>(starts + row) | u8(differs));
  }
}
