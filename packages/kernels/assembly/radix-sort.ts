// A stable sort of 64-bit entries by their highest bits, in a pass for each digit, lowest first. It takes only as many
// of the highest digits as tell nearly all the entries apart, and then sorts the few stretches that are out of order.
import { mergeFewRuns, nextDescent } from "./natural-merge";

const SMALL: u32 = 32;
/** More entries, with their copy, would miss the processor's cache in every pass. So they are split by one digit first. */
const MOST_CACHED: u32 = 5 << 17;
const SPLIT_BITS: u32 = 7;
const MOST_DIGIT_BITS: u32 = 11;
const MOST_DIGITS: u32 = 5;
const DIGIT_BYTES: u32 = 4 << MOST_DIGIT_BITS;
/** A histogram for each digit, highest first. */
const HISTOGRAMS = memory.data(MOST_DIGITS * DIGIT_BYTES, 16);
/** With `2^SPARE_BITS` values of the sorted digits for each entry, few entries share one. */
const SPARE_BITS: u32 = 3;

function insertionSort(entries: usize, end: usize, ignored: u64): void {
  for (let next = entries + 8; next < end; next += 8) {
    const entry = load<u64>(next);
    let at = next;
    for (; at > entries && load<u64>(at - 8) > (entry | ignored); at -= 8) store<u64>(at, load<u64>(at - 8));
    store<u64>(at, entry);
  }
}

/** The bits in which two or more entries differ. */
function varyingBits(entries: usize, end: usize): u64 {
  const first = v128.load64_splat(entries);
  let differences = v128.xor(v128.load(end - 16), first);
  for (; entries + 16 < end; entries += 16) differences = v128.or(differences, v128.xor(v128.load(entries), first));
  return i64x2.extract_lane(differences, 0) | i64x2.extract_lane(differences, 1);
}

/** Finds where the entries with each value of a digit will start. Returns the chance that two of them agree in it. */
function countDigit(entries: usize, end: usize, shift: u64, bits: u32, histogram: usize): f64 {
  const mask = (1 << bits) - 1;
  memory.fill(histogram, 0, 4 << bits);
  for (; entries < end; entries += 8) {
    const cell = histogram + ((u32(load<u64>(entries) >> shift) & mask) << 2);
    store<u32>(cell, load<u32>(cell) + 8);
  }
  let pairs: u64 = 0;
  let start: u32 = 0;
  for (let cell = histogram, last = histogram + (mask << 2); cell <= last; cell += 4) {
    const size = load<u32>(cell);
    pairs += u64(size) * size;
    store<u32>(cell, start);
    start += size;
  }
  return f64(pairs) / (f64(start) * f64(start));
}

function distribute(from: usize, end: usize, shift: u64, bits: u32, starts: usize, to: usize): void {
  const mask = (1 << bits) - 1;
  for (; from < end; from += 8) {
    const entry = load<u64>(from);
    const cell = starts + ((u32(entry >> shift) & mask) << 2);
    const target = load<u32>(cell);
    store<u32>(cell, target + 8);
    store<u64>(to + target, entry);
  }
}

/** Sorts by some of the bits from `top` down to `bottom`, and returns the lowest of them. */
function sortHighDigits(entries: usize, size: u32, top: u32, bottom: u32, spare: usize): u32 {
  const count = size >> 3;
  const countBits: u32 = 32 - clz(count - 1);
  const isCached = count <= MOST_CACHED;
  const mostBits = min(MOST_DIGIT_BITS, countBits);
  const leastDigits = (min(top - bottom, countBits + SPARE_BITS) + mostBits - 1) / mostBits;
  const evenBits = min(mostBits, (top - bottom + leastDigits - 1) / leastDigits);
  const digitBits = isCached || leastDigits === 1 ? evenBits : SPLIT_BITS;
  const mostDigits = isCached ? MOST_DIGITS : 1;
  let digits: u32 = 0;
  let low = top;
  // The digits are taken to be independent.
  for (let ties = f64(count << SPARE_BITS); ties > 2 && low > bottom && digits < mostDigits; digits++) {
    const bits = min(digitBits, low - bottom);
    low -= bits;
    ties *= countDigit(entries, entries + size, low, bits, HISTOGRAMS + digits * DIGIT_BYTES);
  }
  let from = entries;
  for (let shift = low; digits > 0; ) {
    const next = top - --digits * digitBits;
    const to = from === entries ? spare : entries;
    distribute(from, from + size, shift, next - shift, HISTOGRAMS + digits * DIGIT_BYTES, to);
    from = to;
    shift = next;
  }
  if (from !== entries) memory.copy(entries, from, size);
  return low;
}

/** Sorts entries by all but their low `ignoredBits`. `spare` has room for as many. */
export function sortEntries(entries: usize, end: usize, ignoredBits: u32, spare: usize): void {
  const ignored = (u64(1) << ignoredBits) - 1;
  if (end - entries <= SMALL << 3) {
    insertionSort(entries, end, ignored);
    return;
  }
  if (mergeFewRuns(entries, end, ignored, spare)) return;
  const varying = varyingBits(entries, end) & ~ignored;
  if (varying === 0) return;
  // Whole numbers that are floats, as counts are, agree in most of their low bits.
  const bottom = u32(ctz(varying));
  const unsortedBits = sortHighDigits(entries, u32(end - entries), 64 - u32(clz(varying)), bottom, spare);
  if (unsortedBits === bottom) return;
  const unsorted = (u64(1) << unsortedBits) - 1;
  for (let next = nextDescent(entries, end, ignored); next < end; next = nextDescent(next - 8, end, ignored)) {
    const shared = load<u64>(next) | unsorted;
    let first = next - 8;
    while (first > entries && (load<u64>(first - 8) | unsorted) === shared) first -= 8;
    while (next < end && (load<u64>(next) | unsorted) === shared) next += 8;
    sortEntries(first, next, ignoredBits, spare);
  }
}
