// A stable sort of 64-bit entries that lie in a few sorted runs, as those of a merge's round do. Runs are merged in pairs.

/** With more, the passes would take longer than those of a radix sort. */
const MOST_RUNS: u32 = 32;
/** Runs that are shorter on average would spend their time starting and ending. */
const LEAST_RUN_BYTES: u32 = 8 * 128;
/** How far into the entries each run starts, and the last ends. */
const BOUNDS = memory.data(4 * (MOST_RUNS + 2), 4);

/** The first u64 after `at` that is less than the one before it, whatever its `ignored` bits, or else `end`. */
export function nextDescent(at: usize, end: usize, ignored: u64): usize {
  do at += 8;
  while (at < end && (load<u64>(at) | ignored) >= load<u64>(at - 8));
  return at;
}

/** Returns their number, or 0 if there are more than `most`. */
function findRuns(entries: usize, end: usize, ignored: u64, most: u32): u32 {
  let runs: u32 = 0;
  for (let at = entries; at < end; store<u32>(++runs << 2, u32(at - entries), BOUNDS)) {
    if (runs === most) return 0;
    at = inline.always(nextDescent(at, end, ignored));
  }
  return runs;
}

/** How many bytes of the short run `sorted` come before an entry, which goes after its equals if `isLater`. */
function bytesBefore(sorted: usize, size: u32, entry: u64, ignored: u64, isLater: bool): u32 {
  const limit = isLater ? entry | ignored : entry & ~ignored;
  let low: u32 = 0;
  for (let high = size; low < high; ) {
    const middle = ((low + high) >> 4) << 3;
    const other = load<u64>(sorted + middle);
    if (other < limit || (isLater && other === limit)) low = middle + 8;
    else high = middle;
  }
  return low;
}

/** Each step waits for the one before, so it works from both ends at once. */
function mergePair(left: usize, right: usize, end: usize, ignored: u64, out: usize): void {
  let leftLast = right - 8;
  let rightLast = end - 8;
  let outLast = out + (rightLast - left);
  for (let size = min(right - left, end - right); size > 8; size = min(leftLast + 8 - left, rightLast + 8 - right)) {
    for (const stop = out + ((size >> 4) << 3); out < stop; out += 8, outLast -= 8) {
      const first = load<u64>(left);
      const second = load<u64>(right);
      const takesRight = first > (second | ignored);
      store<u64>(out, select<u64>(second, first, takesRight));
      right += usize(takesRight) << 3;
      left += 8 - (usize(takesRight) << 3);
      const third = load<u64>(leftLast);
      const fourth = load<u64>(rightLast);
      const takesLeft = third > (fourth | ignored);
      store<u64>(outLast, select<u64>(third, fourth, takesLeft));
      leftLast -= usize(takesLeft) << 3;
      rightLast -= 8 - (usize(takesLeft) << 3);
    }
  }
  // One run has at most one entry left.
  const isLeftShort = leftLast + 8 - left <= 8;
  const lone = isLeftShort ? left : right;
  const rest = isLeftShort ? right : left;
  const size = u32((isLeftShort ? rightLast : leftLast) + 8 - rest);
  const hasLone = lone === (isLeftShort ? leftLast : rightLast);
  const before = hasLone ? bytesBefore(rest, size, load<u64>(lone), ignored, !isLeftShort) : size;
  memory.copy(out, rest, before);
  if (!hasLone) return;
  store<u64>(out + before, load<u64>(lone));
  memory.copy(out + before + 8, rest + before, size - before);
}

/** As `sortEntries`, if the entries are in few runs. Otherwise it returns false. */
export function mergeFewRuns(entries: usize, end: usize, ignored: u64, spare: usize): bool {
  let runs = findRuns(entries, end, ignored, min(MOST_RUNS, u32(end - entries) / LEAST_RUN_BYTES));
  if (runs === 0) return false;
  let from = entries;
  for (; runs > 1; runs = (runs + 1) >> 1) {
    const to = from === entries ? spare : entries;
    store<u32>((runs + 1) << 2, u32(end - entries), BOUNDS);
    for (let run: u32 = 0; run < runs; run += 2) {
      const start = load<u32>(run << 2, BOUNDS);
      const stop = load<u32>(run << 2, BOUNDS + 8);
      mergePair(from + start, from + load<u32>(run << 2, BOUNDS + 4), from + stop, ignored, to + start);
      store<u32>(run << 1, stop, BOUNDS + 4);
    }
    from = to;
  }
  if (from !== entries) memory.copy(entries, from, end - entries);
  return true;
}
