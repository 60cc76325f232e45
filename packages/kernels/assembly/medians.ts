// Medians by selection, which takes time in proportion to the values where a sort would take more.
import { sortEntries } from "./radix-sort";
import { at32, isValid, rangeWord, TOP_BIT } from "./shared";

/** Up to this many bytes of words are sorted instead. */
const SMALL_BYTES: u32 = 8 * 8;
/** After this many partitions, the pivots are taken to be bad, and the rest is sorted. */
const MOST_PARTITIONS: u32 = 48;

/** Moves the words below `limit` to the front, with no branch, and returns their end. */
function partition(start: usize, end: usize, limit: u64): usize {
  let boundary = start;
  for (; start < end; start += 8) {
    const word = load<u64>(start);
    store<u64>(start, load<u64>(boundary));
    store<u64>(boundary, word);
    boundary += usize(word < limit) << 3;
  }
  return boundary;
}

function pivotOf(start: usize, end: usize): u64 {
  const quarter = ((end - start) >> 5) << 3;
  const first = load<u64>(start + quarter);
  const second = load<u64>(start + 2 * quarter);
  return max(min(first, second), min(max(first, second), load<u64>(start + 3 * quarter)));
}

/** Puts the word at `wanted` that a sort would put there, with none greater before it. */
function selectAt(start: usize, end: usize, wanted: usize, spare: usize): void {
  for (let left = MOST_PARTITIONS; left > 0 && end - start > SMALL_BYTES; left--) {
    const pivot = inline.always(pivotOf(start, end));
    let boundary = inline.always(partition(start, end, pivot));
    if (boundary === start) {
      // The pivot is the least word, and may be most of them.
      boundary = partition(start, end, pivot + 1);
      if (wanted < boundary) return;
    }
    if (wanted < boundary) end = boundary;
    else start = boundary;
  }
  sortEntries(start, end, 0, spare);
}

function numberOf(word: u64): f64 {
  return reinterpret<f64>(word ^ ((i64(~word) >> 63) | TOP_BIT));
}

/**
 * Writes the median of each group's valid f64, or NaN if it has none. Group `i` is rows `bounds[i]` up to `bounds[i + 1]`.
 * `spare` has 16 bytes a row.
 */
export function groupMedians(values: usize, valid: usize, bounds: usize, groups: u32, spare: usize, out: usize): void {
  for (let group: u32 = 0; group < groups; group++) {
    let end = spare;
    for (let row = at32(bounds, group), last = at32(bounds, group + 1); row < last; row++) {
      // Adding 0 makes -0 into 0, so that the result does not depend on their order.
      store<u64>(end, inline.always(rangeWord<f64>(load<f64>(values + (row << 3)) + 0)));
      end += usize(inline.always(isValid(valid, row))) << 3;
    }
    const middle = spare + (((end - spare) >> 4) << 3);
    selectAt(spare, end, middle, end);
    let lower = (end - spare) & 8 ? load<u64>(middle) : 0;
    if (lower === 0) for (let at = spare; at < middle; at += 8) lower = max(lower, load<u64>(at));
    const low = numberOf(lower);
    const high = numberOf(load<u64>(middle));
    store<f64>(out + (group << 3), end === spare ? NaN : low === high ? low : low / 2 + high / 2);
  }
}
