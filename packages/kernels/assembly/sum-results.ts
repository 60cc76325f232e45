// Rounds the records of shared-sums.ts. The arithmetic before that is exact, on wide integers in base 2^26.
import {
  DIGIT_BITS,
  DIGIT_MASK,
  MINUS_INFINITY,
  PLUS_INFINITY,
  SQUARES_OFFSET,
  SUM_OFFSET,
  UNIT_BIN,
  WIDE_HIGH,
  WIDE_LOW,
  WIDE_TAG,
  WIDE_TOTALS,
} from "./shared-sums";

// What `finishSums` gives. `RESULT_CODES` in ../src/group-sums.ts uses the same numbers.
const COUNT: u32 = 0;
const WRAPPED_SUM: u32 = 1;
const SUM: u32 = 2;
const MEAN: u32 = 3;
const SQUARED_DEVIATIONS: u32 = 4;
const VARIANCE: u32 = 5;

// Two arrays of i64 digits, indexed by bin. Each has room for the square of a sum with any byte as a bin's number.
const DIGITS = memory.data(528 * 8, 16);
const PRODUCT = memory.data(528 * 8, 16);

// The wide integer last made has the digits from `low` up to `high`.
let low: u32 = 0;
let high: u32 = 0;
/** What `significandOf` last returned is to be multiplied by 2 to this power. */
let exponent: i32 = 0;

function digitAt(digits: usize, bin: u32): i64 {
  return load<i64>(digits + (bin << 3));
}

function addAt(digits: usize, bin: u32, amount: i64): void {
  store<i64>(digits + (bin << 3), load<i64>(digits + (bin << 3)) + amount);
}

function clear(digits: usize, start: u32, end: u32): void {
  for (let bin = start; bin < end; bin += 2) v128.store(digits + (bin << 3), i64x2.splat(0));
}

/** Multiplies by `factor` and carries. Returns whether the result is negative, and so left as its complement. */
function carry(digits: usize, factor: i64): bool {
  let carried: i64 = 0;
  for (let bin = low, end = high; bin < end; bin++) {
    carried += factor * digitAt(digits, bin);
    store<i64>(digits + (bin << 3), carried & DIGIT_MASK);
    carried >>= DIGIT_BITS;
  }
  return carried < 0;
}

function trim(digits: usize): void {
  while (high > low && digitAt(digits, high - 1) === 0) high--;
}

function copyWideTotals(sum: usize): void {
  low = load<u32>(sum + WIDE_LOW);
  const end = load<u32>(sum + WIDE_HIGH);
  const totals = load<usize>(sum + WIDE_TOTALS);
  for (let bin = low; bin < end; bin++) store<i64>(DIGITS + (bin << 3), digitAt(totals, bin));
  v128.store(DIGITS + (end << 3), i64x2.splat(0));
  high = end + 2;
}

function copyTotals(sum: usize): void {
  let bins = load<u64>(sum);
  low = bins ? u32(bins >> ((63 - clz(bins)) & ~7)) : 0;
  // A total has up to three digits.
  high = u32(bins & 255) + 3;
  inline.always(clear(DIGITS, low, high));
  for (; bins; bins >>= 8, sum += 8) store<i64>(DIGITS + (u32(bins & 255) << 3), load<i64>(sum, 8));
}

/** Writes the magnitude of a sum into DIGITS. Returns whether it is negative. */
function expand(sum: usize): bool {
  if (load<u64>(sum) & WIDE_TAG) inline.always(copyWideTotals(sum));
  else inline.always(copyTotals(sum));
  const isNegative = inline.always(carry(DIGITS, 1));
  if (isNegative) carry(DIGITS, -1);
  inline.always(trim(DIGITS));
  return isNegative;
}

/** The leading bits, rounded to the nearest f64. The digits of `unitBin` are units. */
function significandOf(digits: usize, unitBin: u32): f64 {
  let word: u64 = 0;
  let dropped: u64 = 0;
  let power = i32(DIGIT_BITS * (low - unitBin));
  for (let bin = high, end = low; bin > end; bin--) {
    const digit = u64(digitAt(digits, bin - 1));
    const taken = min<u64>(DIGIT_BITS, clz(word) - 1);
    word = (word << taken) | (digit >> (DIGIT_BITS - taken));
    dropped |= digit & (DIGIT_MASK >> taken);
    power += i32(DIGIT_BITS - taken);
  }
  exponent = power;
  // What was dropped sets the lowest bit, so that a near tie rounds the right way.
  return f64(i64(word | u64(dropped !== 0)));
}

/** Writes `count * squares - sum^2` into PRODUCT. It is the count times the sum of squared deviations. */
function expandSpread(record: usize): void {
  const count = load<i64>(record);
  expand(record + SQUARES_OFFSET);
  const squaresLow = low;
  // The count has up to two digits.
  const squaresHigh = high + 2;
  clear(PRODUCT, squaresLow, squaresHigh);
  for (let bin = low; bin < high; bin++) {
    addAt(PRODUCT, bin, digitAt(DIGITS, bin) * (count & DIGIT_MASK));
    addAt(PRODUCT, bin + 1, digitAt(DIGITS, bin) * (count >> DIGIT_BITS));
  }
  expand(record + SUM_OFFSET);
  const start = high > low ? min(squaresLow, 2 * low) : squaresLow;
  const end = high > low ? max(squaresHigh, 2 * high) : squaresHigh;
  for (let bin = start; bin < squaresLow; bin++) store<i64>(PRODUCT + (bin << 3), 0);
  clear(PRODUCT, squaresHigh, end);
  for (let a = low, first = low, last = high; a < last; a++)
    for (let b = first; b < last; b++) inline.always(addAt(PRODUCT, a + b, -digitAt(DIGITS, a) * digitAt(DIGITS, b)));
  low = start;
  high = end;
  // Only squares that were restored from rounded figures can make it negative.
  if (carry(PRODUCT, 1)) high = low;
  trim(PRODUCT);
}

/** The sum of a sum's infinities, which is 0 if it has none. */
function infinityIn(sum: usize): f64 {
  const first = u32(load<u8>(sum));
  if (first < MINUS_INFINITY) return 0;
  if (first !== PLUS_INFINITY) return -Infinity;
  return u32(load<u8>(sum, 1)) === MINUS_INFINITY ? NaN : Infinity;
}

function wrappedSum(sum: usize): i64 {
  let wrapped: i64 = 0;
  for (let bins = load<u64>(sum); bins; bins >>= 8, sum += 8) {
    const place = (u32(bins & 255) - UNIT_BIN) * DIGIT_BITS;
    if (place < 64) wrapped += load<i64>(sum, 8) << place;
  }
  return wrapped;
}

/** Scaling comes last, so that a mean or deviation is right even if the sum or variance is beyond f64. */
export function floatResult(record: usize, result: u32): f64 {
  const count = f64(load<i64>(record));
  if (result === COUNT) return count;
  const infinity = inline.always(infinityIn(record + SUM_OFFSET));
  if (result <= MEAN) {
    if (infinity !== 0) return infinity;
    const sign: f64 = expand(record + SUM_OFFSET) ? -1 : 1;
    const sum = sign * significandOf(DIGITS, UNIT_BIN);
    return NativeMath.scalbn(result === SUM ? sum : sum / count, exponent);
  }
  if (infinity !== 0) return Infinity;
  if (count < 2) return result === SQUARED_DEVIATIONS ? 0 : NaN;
  if (infinityIn(record + SQUARES_OFFSET) !== 0) return Infinity;
  expandSpread(record);
  const spread = significandOf(PRODUCT, 2 * UNIT_BIN);
  if (result === SQUARED_DEVIATIONS) return NativeMath.scalbn(spread / count, exponent);
  const variance = spread / (count * (count - 1));
  if (result === VARIANCE) return NativeMath.scalbn(variance, exponent);
  return NativeMath.scalbn(sqrt(exponent & 1 ? 2 * variance : variance), exponent >> 1);
}

/** As `floatResult`, with no call for what is most often asked: a count, or a sum of nothing or of small integers. */
function quickResult(record: usize, result: u32): f64 {
  if (result === COUNT) return f64(load<i64>(record));
  // A sum with no bin has zeros for its totals.
  const bins = load<u64>(record, SUM_OFFSET);
  if (result === SUM && u32(bins === 0) | u32(bins === UNIT_BIN)) return f64(load<i64>(record, SUM_OFFSET + 8));
  return floatResult(record, result);
}

/** Writes a result of each record: i64 for WRAPPED_SUM, and otherwise f64. Returns the greatest count. */
export function finishSums(records: usize, stride: u32, count: u32, result: u32, out: usize): f64 {
  let mostRows: u64 = 0;
  for (const end = out + (count << 3); out < end; out += 8, records += stride) {
    mostRows = max(mostRows, load<u64>(records));
    if (result === WRAPPED_SUM) store<i64>(out, wrappedSum(records + SUM_OFFSET));
    else store<f64>(out, inline.always(quickResult(records, result)));
  }
  return f64(mostRows);
}

/** Whether any record has seen an infinity or NaN. */
export function anyInfiniteSum(records: usize, stride: u32, count: u32): bool {
  for (; count > 0; count--, records += stride) if (u32(load<u8>(records + SUM_OFFSET)) >= MINUS_INFINITY) return true;
  return false;
}
