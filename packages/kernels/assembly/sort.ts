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

/**
 * How many more bytes some byte arrays agree on after their first `depth`, or -1 if they are all the same. All are compared
 * up to a limit that doubles, since the last may differ long before the others do.
 */
function sharedLength(offsets: usize, bytes: usize, depth: u32, order: usize, count: u32): i32 {
  const first = bytes + at32(offsets, at32(order, 0)) + depth;
  const firstLength = u32(bytes + at32(offsets, at32(order, 0) + 1) - first);
  let agreed: u32 = 0;
  let shared: u32 = 0;
  let longest = firstLength;
  for (let limit: u32 = 32; shared === agreed; limit <<= 1) {
    shared = min(limit, firstLength);
    for (let at: u32 = 1; at < count && (shared > agreed || longest === agreed); at++) {
      const row = at32(order, at);
      const other = bytes + at32(offsets, row) + depth;
      const length = u32(bytes + at32(offsets, row + 1) - other);
      shared = min(shared, length);
      longest = max(longest, length);
      for (let done = agreed; done < shared; done += 16) {
        const differences = i8x16.bitmask(i8x16.ne(v128.load(first + done), v128.load(other + done)));
        shared = select<u32>(min(shared, done + ctz(differences)), shared, differences);
      }
    }
    agreed = limit;
  }
  return shared === longest ? -1 : shared;
}

/** Each word has the seven bytes after `depth`, and then the length that is left, or 8 if there is more to come. */
function prefixWords(
  offsets: usize,
  bytes: usize,
  depth: u32,
  flip: u64,
  order: usize,
  count: u32,
  words: usize,
): void {
  for (const end = order + (count << 2); order < end; order += 4, words += 8) {
    const bounds = offsets + (load<u32>(order) << 2);
    const start = load<u32>(bounds) + depth;
    const left = load<u32>(bounds, 4) - start;
    const word = bswap<u64>(inline.always(loadPrefix(bytes + start, min<u32>(left, 7)))) | min<u32>(left, 8);
    store<u64>(words, word ^ flip);
  }
}

/** Sets the byte of each word but the first that differs from the one before. */
function markWordChanges(words: usize, count: u32, starts: usize): void {
  for (const end = starts + count - 1; starts < end; starts++, words += 8)
    store<u8>(starts, load<u8>(starts, 1) | u8(load<u64>(words, 8) !== load<u64>(words)), 1);
}

/** The first row from `row` on whose byte is `wanted`, or else `count`. */
function nextRowWith(wanted: u8, starts: usize, row: u32, count: u32): u32 {
  for (; row < count; row += 16) {
    const found = i8x16.bitmask(i8x16.eq(v128.load(starts + row), i8x16.splat(wanted)));
    if (found) return min(count, row + ctz(found));
  }
  return count;
}

/**
 * Sorts `order` by byte arrays that agree on their first `depth` bytes, seven bytes at a time. `starts` has a zero for
 * each row but the first, which it sets where a row differs from the one before.
 */
export function sortByteArrays(
  offsets: usize,
  bytes: usize,
  depth: u32,
  descending: bool,
  starts: usize,
  words: usize,
  order: usize,
  count: u32,
  spare: usize,
): void {
  const flip: u64 = descending ? u64.MAX_VALUE : 0;
  for (; count > 1; depth += 7) {
    const shared = sharedLength(offsets, bytes, depth, order, count);
    if (shared < 0) return;
    depth += shared;
    prefixWords(offsets, bytes, depth, flip, order, count, words);
    sortWords(words, order, count, spare);
    markWordChanges(words, count, starts);

    // The largest tie is left to this loop, which keeps the recursion shallow.
    let largestStart: u32 = 0;
    let largestSize: u32 = 0;
    for (let second = nextRowWith(0, starts, 1, count); second < count; ) {
      const end = nextRowWith(1, starts, second + 1, count);
      let start = second - 1;
      let size = end - start;
      second = nextRowWith(0, starts, end, count);
      if (u8(load<u64>(words + (start << 3)) ^ flip) < 8) continue;
      if (size > largestSize) {
        const earlierStart = largestStart;
        const earlierSize = largestSize;
        largestStart = start;
        largestSize = size;
        start = earlierStart;
        size = earlierSize;
      }
      const tied = order + (start << 2);
      sortByteArrays(offsets, bytes, depth + 7, descending, starts + start, words + (start << 3), tied, size, spare);
    }
    starts += largestStart;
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
  if (count === 0) return;
  for (let second = nextRowWith(0, starts, 1, count); second < count; ) {
    const end = nextRowWith(1, starts, second + 1, count);
    sortWords(words + ((second - 1) << 3), order + ((second - 1) << 2), end - second + 1, spare);
    second = nextRowWith(0, starts, end, count);
  }
  markWordChanges(words, count, starts);
}
