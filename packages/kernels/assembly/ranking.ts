import { at32, F64 } from "./shared";
import { orderWords, sortByteArrays } from "./sort";
import { sortWords } from "./word-sort";

/** Most keys are rare, so counts below this have a bin each, and only the others need sorting. */
const BINS: u32 = 256;
const STARTS = memory.data((BINS + 1) * 4, 16);

function startOf(counts: usize, row: u32): usize {
  const count = load<f64>(counts + (row << 3));
  const bin: u32 = count < f64(BINS) ? BINS - i32(count) : 0;
  return STARTS + (bin << 2);
}

/** Writes the rows by descending bin. */
function distribute(counts: usize, count: u32, order: usize): void {
  memory.fill(STARTS, 0, (BINS + 1) * 4);
  for (let row: u32 = 0; row < count; row++) {
    const start = inline.always(startOf(counts, row));
    store<u32>(start, load<u32>(start) + 1);
  }
  for (let start = STARTS, next: u32 = 0; start <= STARTS + 4 * BINS; start += 4) {
    const size = load<u32>(start);
    store<u32>(start, next);
    next += size;
  }
  for (let row: u32 = 0; row < count; row++) {
    const start = inline.always(startOf(counts, row));
    const place = load<u32>(start);
    store<u32>(order + (place << 2), row);
    store<u32>(start, place + 1);
  }
}

/**
 * Writes the rows by descending f64 count, and ties by key: byte arrays if there are `offsets`, else values in
 * `storage`. `starts` has a zero for each row, `words` 8 bytes, and `spare` 12.
 */
export function rankKeys(
  counts: usize,
  offsets: usize,
  keys: usize,
  storage: u32,
  count: u32,
  starts: usize,
  words: usize,
  spare: usize,
  order: usize,
): void {
  distribute(counts, count, order);
  const frequent = load<u32>(STARTS);
  orderWords(counts, F64, order, frequent, true, words);
  sortWords(words, order, frequent, spare);
  for (let start: u32 = 0, end: u32 = 0; start < count; start = end) {
    const tied = load<f64>(counts + (at32(order, start) << 3));
    if (start >= frequent) end = load<u32>(startOf(counts, at32(order, start)));
    else while (end < frequent && load<f64>(counts + (at32(order, end) << 3)) === tied) end++;
    const rows = order + (start << 2);
    if (offsets) sortByteArrays(offsets, keys, 0, false, starts + start, words, rows, end - start, spare);
    else {
      orderWords(keys, storage, rows, end - start, false, words);
      sortWords(words, rows, end - start, spare);
    }
  }
}

/** Turns whole f64 into i64. None may be negative. */
export function wholeNumbers(values: usize, count: u32, out: usize): void {
  // Below this, adding it leaves the number in the low bits, which is several times quicker than converting.
  const pivot = f64x2.splat(4503599627370496);
  for (let at: usize = 0; at < count << 3; at += 16) {
    const pair = v128.load(values + at);
    if (i64x2.all_true(f64x2.lt(pair, pivot))) v128.store(out + at, v128.xor(f64x2.add(pair, pivot), pivot));
    else v128.store(out + at, i64x2(i64(f64x2.extract_lane(pair, 0)), i64(f64x2.extract_lane(pair, 1))));
  }
}

/** They are whole numbers, so the order of adding does not matter. */
export function sumCounts(counts: usize, count: u32): f64 {
  const end = counts + (count << 3);
  let pair = f64x2.splat(0);
  for (; counts + 32 <= end; counts += 32) pair = f64x2.add(pair, f64x2.add(v128.load(counts), v128.load(counts, 16)));
  let total = f64x2.extract_lane(pair, 0) + f64x2.extract_lane(pair, 1);
  for (; counts < end; counts += 8) total += load<f64>(counts);
  return total;
}

function addUpAs<T>(starts: usize, order: usize, counts: usize, count: u32, totals: usize): void {
  let total: u64 = 0;
  let firsts = order - 4;
  totals -= 8;
  for (const end = order + (count << 2); order < end; order += 4, starts++) {
    const row = load<u32>(order);
    const isNew = u32(load<u8>(starts));
    total = (total & (u64(isNew) - 1)) + i64(load<T>(counts + row * sizeof<T>()));
    firsts += isNew << 2;
    totals += isNew << 3;
    store<u32>(firsts, row);
    store<f64>(totals, f64(i64(total)));
  }
}

/**
 * For each run of rows in `order`, whose first has a byte of 1 in `starts`: writes the total of their counts, which are
 * u32 or whole f64, and leaves one of them at the start of `order`.
 */
export function addUpRuns(starts: usize, order: usize, counts: usize, width: u32, count: u32, totals: usize): void {
  if (width === 4) addUpAs<u32>(starts, order, counts, count, totals);
  else addUpAs<f64>(starts, order, counts, count, totals);
}

/** Writes `first + rank` as u32, or for a rank of -1 `unknown`, or `missing` if the row is. */
export function rankIds(
  ranks: usize,
  valid: usize,
  count: u32,
  first: u32,
  unknown: u32,
  missing: u32,
  out: usize,
): void {
  const firsts = i32x4.splat(first);
  const unknowns = i32x4.splat(unknown);
  const missings = i32x4.splat(missing);
  const zero = i32x4.splat(0);
  for (let row: u32 = 0; row < count; row += 4) {
    const lanes = v128.load(ranks + (row << 2));
    let reserved = unknowns;
    if (valid) {
      const flags = i32x4.extend_low_i16x8_u(i16x8.extend_low_i8x16_u(v128.load32_zero(valid + row)));
      reserved = v128.bitselect(missings, unknowns, i32x4.eq(flags, zero));
    }
    v128.store(out + (row << 2), v128.bitselect(reserved, i32x4.add(lanes, firsts), i32x4.shr_s(lanes, 31)));
  }
}
