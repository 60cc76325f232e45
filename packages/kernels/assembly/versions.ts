// The rows of a point-in-time join's table are versions: each has the number of its key, and a time. The table is in
// order of both. Entries are part of the saved format, and are big-endian so that their bytes sort in that order.
//
//   entry:  the key's number as u32, and the time as a word that compares unsigned
//   search: an entry with the latest time wanted, and then the word of the earliest
import { at32, isValid, rangeWord } from "./shared";
import { BLOCK_ROWS } from "./shared-states";

const ENTRY_BYTES: u32 = 12;
const SEARCH_BYTES: u32 = 20;
const NO_KEY: u32 = u32.MAX_VALUE;
/** For each search of a block: the first row that may be its answer, how many may be, and its latest time. */
const RANGES = memory.data(16 * BLOCK_ROWS, 16);
const TOUCHED = memory.data(8, 8);

/** Adding zero turns -0 into 0. */
function floatWord(time: f64): u64 {
  return rangeWord<f64>(time + 0);
}

function writeEntry(out: usize, key: u32, word: u64): void {
  store<u32>(out, bswap<u32>(key));
  store<u64>(out, bswap<u64>(word), 4);
}

function keyOf(entry: usize): u32 {
  return bswap<u32>(load<u32>(entry));
}

function wordOf(entry: usize): u64 {
  return bswap<u64>(load<u64>(entry, 4));
}

/** Times are i64 or f64. */
export function versionEntries(keys: usize, times: usize, areFloats: bool, count: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++, out += ENTRY_BYTES, times += 8)
    writeEntry(out, at32(keys, row), areFloats ? floatWord(load<f64>(times)) : rangeWord<i64>(load<i64>(times)));
}

function writeSearch(out: usize, keys: usize, valid: usize, row: u32, latest: u64, earliest: u64): void {
  inline.always(writeEntry(out, inline.always(isValid(valid, row)) ? at32(keys, row) : NO_KEY, latest));
  store<u64>(out, earliest, ENTRY_BYTES);
}

function floorDivide(value: i64, divisor: i64): i64 {
  return divisor === 1 ? value : value / divisor - i64(value % divisor < 0);
}

/** For i64 times in both tables. A time by `factor`, and `tolerance`, are in units of which the table's has `divisor`. */
export function integerSearches(
  keys: usize,
  times: usize,
  valid: usize,
  count: u32,
  factor: i64,
  divisor: i64,
  tolerance: u64,
  out: usize,
): void {
  const most = i64.MAX_VALUE / factor;
  const least = i64.MIN_VALUE / factor;
  for (let row: u32 = 0; row < count; row++, out += SEARCH_BYTES) {
    const given = load<i64>(times + (row << 3));
    const time = given > most ? i64.MAX_VALUE : given < least ? i64.MIN_VALUE : given * factor;
    const latest = rangeWord<i64>(inline.always(floorDivide(time, divisor)));
    const reachesStart = rangeWord<i64>(time) <= tolerance;
    const earliest = reachesStart ? 0 : rangeWord<i64>(inline.always(floorDivide(time - tolerance - 1, divisor)) + 1);
    inline.always(writeSearch(out, keys, valid, row, latest, earliest));
  }
}

/** The last tick that is not after the time, as the float nearest to each tick stands for it. */
function floorTick(time: f64, ticksPerUnit: f64): f64 {
  const tick = nearest(time * ticksPerUnit);
  return tick - f64(tick / ticksPerUnit > time);
}

/** For f64 times. The table's own are i64 ticks, of which `ticksPerUnit` make 1, or f64 if that is 0. */
export function floatSearches(
  keys: usize,
  times: usize,
  valid: usize,
  count: u32,
  ticksPerUnit: f64,
  tolerance: f64,
  out: usize,
): void {
  for (let row: u32 = 0; row < count; row++, out += SEARCH_BYTES) {
    const time = load<f64>(times + (row << 3));
    const from = tolerance === Infinity ? -Infinity : time - tolerance;
    if (ticksPerUnit === 0) {
      writeSearch(out, keys, valid, row, floatWord(time), floatWord(from));
      continue;
    }
    const latest = floorTick(time, ticksPerUnit);
    const earliest = -floorTick(-from, ticksPerUnit);
    // Conversion saturates, so a range that lies wholly outside i64 is made empty.
    if (latest < f64(i64.MIN_VALUE) || earliest > f64(i64.MAX_VALUE)) writeSearch(out, keys, valid, row, 0, 1);
    else writeSearch(out, keys, valid, row, rangeWord<i64>(i64(latest)), rangeWord<i64>(i64(earliest)));
  }
}

/**
 * Adds entries to an index that has `size`: their words, and for each key from `firstKey` on where its rows start,
 * which is also where the last ends. No key in between may be absent. Returns the number of keys, or -1 if one is.
 */
export function indexVersions(
  entries: usize,
  count: u32,
  size: u32,
  firstKey: u32,
  keys: u32,
  starts: usize,
  words: usize,
): i32 {
  for (let row = size; row < size + count; row++, entries += ENTRY_BYTES) {
    const key = keyOf(entries) - firstKey;
    if (key === keys) store<u32>(starts + (keys++ << 2), row);
    else if (key + 1 !== keys) return -1;
    store<u64>(words + (row << 3), wordOf(entries));
  }
  store<u32>(starts + (keys << 2), size + count);
  return keys;
}

/** Gives each search the versions of its key. Returns the most that any has. */
function startRanges(searches: usize, rangesEnd: usize, firstKey: u32, keys: u32, starts: usize): u32 {
  let most: u32 = 0;
  for (let range = RANGES; range < rangesEnd; range += 16, searches += SEARCH_BYTES) {
    const key = min(keys, inline.always(keyOf(searches)) - firstKey);
    const start = at32(starts, key);
    const length = select<u32>(at32(starts, key + 1) - start, 0, key < keys);
    store<u32>(range, start);
    store<u32>(range, length, 4);
    store<u64>(range, inline.always(wordOf(searches)), 8);
    most = max(most, length);
  }
  return most;
}

/** Loading both ends of each range in the tightest of loops overlaps the cache misses. */
function touchRanges(rangesEnd: usize, words: usize): void {
  let touched: u64 = 0;
  for (let range = RANGES; range < rangesEnd; range += 16) {
    const word = words + (load<u32>(range) << 3);
    touched |= load<u64>(word) | load<u64>(word, 56);
  }
  store<u64>(TOUCHED, touched);
}

function halveRanges(rangesEnd: usize, words: usize): void {
  for (let range = RANGES; range < rangesEnd; range += 16) {
    const length = load<u32>(range, 4);
    const start = load<u32>(range);
    const half = length >> 1;
    store<u32>(range, start + (half & -u32(load<u64>(words + ((start + half) << 3)) <= load<u64>(range, 8))));
    store<u32>(range, length - half, 4);
  }
}

/** Writes the row of the last version that each search admits, or -1. */
export function findVersions(
  searches: usize,
  count: u32,
  firstKey: u32,
  keys: u32,
  starts: usize,
  words: usize,
  out: usize,
): void {
  for (let first: u32 = 0; first < count; first += BLOCK_ROWS) {
    const rangesEnd = RANGES + 16 * min(count - first, BLOCK_ROWS);
    // A block's binary searches move in step, so that their cache misses overlap and no branch depends on the data.
    let most = startRanges(searches, rangesEnd, firstKey, keys, starts);
    touchRanges(rangesEnd, words);
    for (; most > 1; most -= most >> 1) halveRanges(rangesEnd, words);
    for (let range = RANGES; range < rangesEnd; range += 16, searches += SEARCH_BYTES, out += 4) {
      const row = load<u32>(range);
      const word = load<u64>(words + (row << 3));
      const isAdmitted = u32(word <= load<u64>(range, 8)) & u32(word >= load<u64>(searches, ENTRY_BYTES));
      store<u32>(out, row | ((isAdmitted & load<u32>(range, 4)) - 1));
    }
  }
}

/** Writes, for each search, how many of some sorted entries are at or before its latest time. */
export function rankSearches(searches: usize, count: u32, entries: usize, entryCount: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++, searches += SEARCH_BYTES) {
    const key = keyOf(searches);
    let low: u32 = 0;
    for (let high = entryCount; low < high; ) {
      const middle = (low + high) >> 1;
      const entry = entries + middle * ENTRY_BYTES;
      if (keyOf(entry) < key || (keyOf(entry) === key && wordOf(entry) <= wordOf(searches))) low = middle + 1;
      else high = middle;
    }
    store<u32>(out + (row << 2), low);
  }
}
