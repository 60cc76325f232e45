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

/** Words cannot go below 0. */
function earlierBy(word: u64, ticks: u64): u64 {
  return word - min(word, ticks);
}

/** The word of `time * factor - fine`, where `fine` is less than `factor`. It is 0 only if i64 starts later. */
function scaledWord(time: i64, factor: i64, fine: u64, least: i64, most: i64): u64 {
  if (time < least) return 0;
  if (time <= most) return earlierBy(rangeWord<i64>(time * factor), fine);
  return rangeWord<i64>(most * factor) + (u64(factor) - fine);
}

/**
 * For i64 times in both tables. One of the input's ticks is `factor` of the table's, or one of the table's is `divisor`
 * of the input's. The tolerance is `coarse` of the longer tick and `fine` of the shorter, so that nothing overflows.
 */
export function integerSearches(
  keys: usize,
  times: usize,
  valid: usize,
  count: u32,
  factor: i64,
  divisor: i64,
  coarse: u64,
  fine: u64,
  out: usize,
): void {
  const most = i64.MAX_VALUE / factor;
  const least = i64.MIN_VALUE / factor;
  // The latest time whose tolerance still reaches back into i64.
  const lastReaching = most + i64(factor > 1 && u64(factor) - fine <= u64(i64.MAX_VALUE - most * factor));
  for (let row: u32 = 0; row < count; row++, out += SEARCH_BYTES) {
    const given = load<i64>(times + (row << 3));
    let latest: u64 = 0;
    let earliest: u64 = 1;
    if (factor === 1) {
      const time = inline.always(floorDivide(given, divisor));
      latest = rangeWord<i64>(time);
      earliest = inline.always(earlierBy(latest + u64(u64(given - time * divisor) > fine), coarse));
    } else {
      const from = i64(inline.always(earlierBy(rangeWord<i64>(given), coarse))) ^ i64.MIN_VALUE;
      if (given >= least && from <= lastReaching) {
        latest = given > most ? u64.MAX_VALUE : rangeWord<i64>(given * factor);
        earliest = inline.always(scaledWord(from, factor, fine, least, most));
      }
    }
    inline.always(writeSearch(out, keys, valid, row, latest, earliest));
  }
}

const I64_END = -f64(i64.MIN_VALUE);
/** Below this, no two ticks are nearest to one float. */
const MOST_DISTINCT_TICKS = f64(u64(1) << 51);

function highHalf(value: f64): f64 {
  const spread = value * f64((1 << 27) + 1);
  return spread - (spread - value);
}

/** What `a * b` loses by rounding, by Dekker's method. */
function productError(a: f64, b: f64): f64 {
  const aHigh = highHalf(a);
  const bHigh = highHalf(b);
  return aHigh * bHigh - a * b + aHigh * (b - bHigh) + (a - aHigh) * bHigh + (a - aHigh) * (b - bHigh);
}

/** The last tick that is not after the time. A decimal counts as the float that is nearest to it. */
function floorTick(time: f64, ticksPerUnit: f64): i64 {
  const ticks = time * ticksPerUnit;
  if (ticksPerUnit === 1 || abs(ticks) < MOST_DISTINCT_TICKS || abs(ticks) >= I64_END - 4096) {
    const tick = nearest(ticks);
    return i64(tick - f64(tick / ticksPerUnit > time));
  }
  const next = reinterpret<f64>(reinterpret<i64>(time) + (time > 0 ? 1 : -1));
  const toMidpoint = productError(time, ticksPerUnit) + ((next - time) / 2) * ticksPerUnit;
  return i64(floor(ticks)) + i64(floor(ticks - floor(ticks) + toMidpoint));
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
    if (ticksPerUnit === 0) writeSearch(out, keys, valid, row, floatWord(time), floatWord(from));
    // Conversion saturates, so a range that lies wholly outside i64 is made empty.
    else if (time * ticksPerUnit < -I64_END || from * ticksPerUnit >= I64_END) writeSearch(out, keys, valid, row, 0, 1);
    else {
      const earliest = from * ticksPerUnit <= -I64_END ? 0 : rangeWord<i64>(-floorTick(-from, ticksPerUnit));
      writeSearch(out, keys, valid, row, rangeWord<i64>(floorTick(time, ticksPerUnit)), earliest);
    }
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
