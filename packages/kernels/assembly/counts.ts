// Counts by group. They are u64 while they are added to, since a run of one group then takes about half the time
// that f64 would.
import { at32 } from "./shared";
import { BLOCK_ROWS, listStates, STATES, UNUSED_STATE } from "./shared-states";
import { addAt } from "./shared-sums";

function addOne(groups: usize, totals: usize): void {
  inline.always(addAt(totals + (load<u32>(groups) << 3), 1));
}

function addOnes(groups: usize, count: u32, totals: usize): void {
  const end = groups + (count << 2);
  for (; groups + 16 <= end; groups += 16) {
    inline.always(addOne(groups, totals));
    inline.always(addOne(groups + 4, totals));
    inline.always(addOne(groups + 8, totals));
    inline.always(addOne(groups + 12, totals));
  }
  for (; groups < end; groups += 4) inline.always(addOne(groups, totals));
}

/** Adds each valid row's u32 weight (1 if there are none) to its group's total. Returns the weight left out. */
export function addWeights(groups: usize, weights: usize, valid: usize, count: u32, totals: usize): f64 {
  store<u64>(UNUSED_STATE, 0);
  if (!valid && !weights) addOnes(groups, count, totals);
  else {
    for (let start: u32 = 0; start < count; start += BLOCK_ROWS) {
      const end = listStates(groups, valid, start, min(count, start + BLOCK_ROWS), totals, 3);
      if (weights)
        for (let at = STATES; at < end; at += 4, weights += 4)
          inline.always(addAt(load<usize>(at), load<u32>(weights)));
      else for (let at = STATES; at < end; at += 4) inline.always(addAt(load<usize>(at), 1));
    }
  }
  return f64(load<u64>(UNUSED_STATE));
}

export function sumWeights(weights: usize, count: u32): f64 {
  const end = weights + (count << 2);
  let pair = i64x2.splat(0);
  for (; weights + 16 <= end; weights += 16)
    pair = i64x2.add(pair, i64x2.add(v128.load32x2_u(weights), v128.load32x2_u(weights, 8)));
  let total = u64(i64x2.extract_lane(pair, 0) + i64x2.extract_lane(pair, 1));
  for (; weights < end; weights += 4) total += load<u32>(weights);
  return f64(total);
}

/**
 * Takes f64 counts as a run of values that starts at rank `first`. For each of some ascending f64 ranks, it writes the
 * row that has it and the f64 rank at which that row starts. Returns how many ranks come before the counts end.
 */
export function locateRanks(
  counts: usize,
  count: u32,
  first: f64,
  ranks: usize,
  rankCount: u32,
  rows: usize,
  starts: usize,
): u32 {
  let row: u32 = 0;
  for (let at: u32 = 0; at < rankCount; at++) {
    const rank = load<f64>(ranks + (at << 3));
    for (; row < count && first + load<f64>(counts + (row << 3)) <= rank; row++)
      first += load<f64>(counts + (row << 3));
    if (row === count) return at;
    store<u32>(rows + (at << 2), row);
    store<f64>(starts + (at << 3), first);
  }
  return rankCount;
}

/** Adds partial counts to the totals of groups `first` up to `first + groupCount`. */
export function mergeCounts(
  counts: usize,
  groups: usize,
  count: u32,
  first: u32,
  groupCount: u32,
  totals: usize,
): void {
  for (let row: u32 = 0; row < count; row++) {
    const group = at32(groups, row) - first;
    if (group < groupCount) inline.always(addAt(totals + (group << 3), load<i64>(counts + (row << 3))));
  }
}

/** Turns counts into f64 in place, which is exact up to 2^53. */
export function countsToFloats(counts: usize, count: u32): void {
  for (const end = counts + (count << 3); counts < end; counts += 8) store<f64>(counts, f64(load<i64>(counts)));
}
