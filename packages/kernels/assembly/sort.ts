// Stable sorting of row numbers by 64-bit words that order as their values do.
import { at32, F32, I32, I64, loadPrefix, U32, U64 } from "./shared";

const SMALL: u32 = 32;
const MOST_BITS: u32 = 11;
const LEVEL_BYTES: u32 = 4 << MOST_BITS;
/** Each level settles at least five bits of a word. */
const BUCKETS = memory.data(14 * LEVEL_BYTES, 16);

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

function insertionSort(words: usize, order: usize, count: u32): void {
  for (let next: u32 = 1; next < count; next++) {
    const word = load<u64>(words + (next << 3));
    if (load<u64>(words + (next << 3) - 8) <= word) continue;
    const row = at32(order, next);
    let at = next;
    do {
      store<u64>(words + (at << 3), load<u64>(words + (at << 3) - 8));
      store<u32>(order + (at << 2), at32(order, at - 1));
      at--;
    } while (at > 0 && load<u64>(words + (at << 3) - 8) > word);
    store<u64>(words + (at << 3), word);
    store<u32>(order + (at << 2), row);
  }
}

/** A radix sort from the top of the range that the words really span. */
function radixSort(words: usize, order: usize, count: u32, spare: usize, buckets: usize): void {
  if (count <= SMALL) {
    insertionSort(words, order, count);
    return;
  }
  const end = words + (count << 3);
  let least = load<u64>(words);
  let greatest = least;
  let descents: u32 = 0;
  for (let word = words + 8; word < end; word += 8) {
    const value = load<u64>(word);
    descents |= u32(value < greatest);
    least = min(least, value);
    greatest = max(greatest, value);
  }
  if (descents === 0) return;

  const spanBits = 64 - u32(clz(greatest - least));
  const bits = min(spanBits, min(MOST_BITS, 32 - clz(count)));
  const shift = u64(spanBits - bits);
  const bucketsEnd = buckets + (4 << bits);
  memory.fill(buckets, 0, 4 << bits);
  for (let word = words; word < end; word += 8) {
    const bucket = buckets + (u32((load<u64>(word) - least) >> shift) << 2);
    store<u32>(bucket, load<u32>(bucket) + 1);
  }
  let start: u32 = 0;
  for (let bucket = buckets; bucket < bucketsEnd; bucket += 4) {
    const size = load<u32>(bucket);
    store<u32>(bucket, start);
    start += size;
  }
  const spareOrder = spare + (count << 3);
  for (let at: u32 = 0; at < count; at++) {
    const value = load<u64>(words + (at << 3));
    const bucket = buckets + (u32((value - least) >> shift) << 2);
    const target = load<u32>(bucket);
    store<u32>(bucket, target + 1);
    store<u64>(spare + (target << 3), value);
    store<u32>(spareOrder + (target << 2), at32(order, at));
  }
  memory.copy(words, spare, count << 3);
  memory.copy(order, spareOrder, count << 2);
  if (shift === 0) return;

  // Runs of small buckets are finished by one insertion sort each.
  let settled: u32 = 0;
  start = 0;
  for (let bucket = buckets; bucket < bucketsEnd; bucket += 4) {
    const next = load<u32>(bucket);
    if (next - start > SMALL) {
      insertionSort(words + (settled << 3), order + (settled << 2), start - settled);
      radixSort(words + (start << 3), order + (start << 2), next - start, spare, buckets + LEVEL_BYTES);
      settled = next;
    }
    start = next;
  }
  insertionSort(words + (settled << 3), order + (settled << 2), count - settled);
}

/** Sorts `words` and `order` together. `spare` has 12 bytes a row. */
export function sortWords(words: usize, order: usize, count: u32, spare: usize): void {
  radixSort(words, order, count, spare, BUCKETS);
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
    for (let at: u32 = 0; at < count; at++) {
      const row = at32(order, at);
      const start = at32(offsets, row) + depth;
      const left = at32(offsets, row + 1) - start;
      // The last byte is the length left, or 8 if there is more to come.
      const word = bswap<u64>(inline.always(loadPrefix(bytes + start, min<u32>(left, 7)))) | min<u32>(left, 8);
      store<u64>(words + (at << 3), word ^ flip);
    }
    radixSort(words, order, count, spare, BUCKETS);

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
    if (end - start > 1) radixSort(words + (start << 3), order + (start << 2), end - start, spare, BUCKETS);
  }
  for (let row: u32 = 1; row < count; row++) {
    const differs = load<u64>(words + (row << 3)) !== load<u64>(words + (row << 3) - 8);
    store<u8>(starts + row, load<u8>(starts + row) | u8(differs));
  }
}
