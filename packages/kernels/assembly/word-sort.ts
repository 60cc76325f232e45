// A stable sort of 64-bit words, each with its row. The two travel as one entry of radix-sort.ts: the word's distance
// from the least in the highest bits, and the row in the lowest.
import { gather } from "./gather";
import { nextDescent } from "./natural-merge";
import { sortEntries } from "./radix-sort";
import { at32, largestLane } from "./shared";

const SMALL: u32 = 32;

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

/** The second result of `leastWord`. */
let span: u64 = 0;

function leastWord(words: usize, end: usize): u64 {
  let least = load<u64>(words);
  let greatest = least;
  for (; words < end; words += 8) {
    const word = load<u64>(words);
    // A new extreme is rare, so a branch is quicker than waiting for the last comparison.
    if (word - least <= greatest - least) continue;
    least = min(least, word);
    greatest = max(greatest, word);
  }
  span = greatest - least;
  return least;
}

/** Of four or more. */
function greatestRow(order: usize, count: u32): u32 {
  let rows = v128.load(order + (count << 2) - 16);
  for (let at: usize = 0; at + 16 < count << 2; at += 16) rows = i32x4.max_u(rows, v128.load(order + at));
  return inline.always(largestLane(rows));
}

function join(words: usize, end: usize, least: u64, shift: u32, order: usize): void {
  const origin = i64x2.splat(least);
  const last = ((load<u64>(end - 8) - least) << shift) | at32(order, (end - words - 8) >> 3);
  for (; words + 8 < end; words += 16, order += 8)
    v128.store(words, v128.or(i64x2.shl(i64x2.sub(v128.load(words), origin), shift), v128.load32x2_u(order)));
  store<u64>(end - 8, last);
}

function split(entries: usize, end: usize, least: u64, shift: u64, order: usize): void {
  const mask = (u64(1) << shift) - 1;
  for (; entries < end; entries += 8, order += 4) {
    const entry = load<u64>(entries);
    store<u64>(entries, (entry >> shift) + least);
    store<u32>(order, u32(entry & mask));
  }
}

/** As `join`, where the two overlap in the bits of `mask`. A word's go to `lows`, at its row or, with no `order`, its place. */
function joinApart(words: usize, count: u32, least: u64, shift: u64, mask: u64, order: usize, lows: usize): void {
  for (let at: u32 = 0; at < count; at++, words += 8) {
    const distance = (load<u64>(words) - least) << shift;
    const row = order ? at32(order, at) : at;
    store<u32>(lows + (row << 2), u32(distance & mask));
    store<u64>(words, (distance & ~mask) | row);
  }
}

function splitApart(entries: usize, end: usize, least: u64, shift: u64, mask: u64, order: usize, lows: usize): void {
  for (; entries < end; entries += 8, order += 4) {
    const entry = load<u64>(entries);
    const row = entry & mask;
    store<u64>(entries, (((entry ^ row) | at32(lows, u32(row))) >> shift) + least);
    store<u32>(order, u32(row));
  }
}

/** Sorts each stretch of words that is out of order, and whose distances from `least` agree but for their low `bits`. */
function sortStretches(words: usize, end: usize, order: usize, least: u64, bits: u64, spare: usize): void {
  for (let next = nextDescent(words, end, 0); next < end; next = nextDescent(next - 8, end, 0)) {
    const shared = (load<u64>(next) - least) >> bits;
    let first = next - 8;
    while (first > words && (load<u64>(first - 8) - least) >> bits === shared) first -= 8;
    while (next < end && (load<u64>(next) - least) >> bits === shared) next += 8;
    sortWords(first, order + ((first - words) >> 1), u32(next - first) >> 3, spare);
  }
}

/** Sorts `words` and `order`, whose rows are distinct, together. `spare` has 12 bytes a row. */
export function sortWords(words: usize, order: usize, count: u32, spare: usize): void {
  if (count <= SMALL) {
    insertionSort(words, order, count);
    return;
  }
  const end = words + (count << 3);
  if (nextDescent(words, end, 0) === end) return;
  const least = leastWord(words, end);
  const shift = u32(clz(span));
  const lastRow = greatestRow(order, count);
  if (u32(32 - clz(lastRow)) <= shift) {
    join(words, end, least, shift, order);
    sortEntries(words, end, shift, spare);
    split(words, end, least, shift, order);
    return;
  }
  const placeBits: u32 = 32 - clz(count - 1);
  const mask = (u64(1) << placeBits) - 1;
  const lows = spare + (count << 3);
  const rowsArePlaces = lastRow < count;
  joinApart(words, count, least, shift, mask, rowsArePlaces ? order : 0, lows);
  sortEntries(words, end, placeBits, spare);
  splitApart(words, end, least, shift, mask, rowsArePlaces ? order : spare, lows);
  if (!rowsArePlaces) {
    gather(order, 4, spare, count, lows);
    memory.copy(order, lows, count << 2);
  }
  if (placeBits > shift) sortStretches(words, end, order, least, placeBits - shift, spare);
}
