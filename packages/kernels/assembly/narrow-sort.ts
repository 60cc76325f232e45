// A stable sort of words of up to 32 bits, lowest digit first. A word and its row travel as one 64-bit entry, and
// nothing is copied back, which makes it quicker than the general sort for ids and other dense keys.
const MOST_DIGIT_BITS: u32 = 11;
const STARTS = memory.data(4 << MOST_DIGIT_BITS, 16);

function startOf(entry: u64, shift: u64, mask: u32): usize {
  return STARTS + ((u32(entry >> shift) & mask) << 2);
}

function distribute(from: usize, count: u32, shift: u64, mask: u32, to: usize): void {
  const end = from + (count << 3);
  memory.fill(STARTS, 0, (mask + 1) << 2);
  for (let at = from; at < end; at += 8) {
    const start = inline.always(startOf(load<u64>(at), shift, mask));
    store<u32>(start, load<u32>(start) + 8);
  }
  let next = u32(to);
  for (let start = STARTS; start <= STARTS + (mask << 2); start += 4) {
    const size = load<u32>(start);
    store<u32>(start, next);
    next += size;
  }
  for (let at = from; at < end; at += 8) {
    const entry = load<u64>(at);
    const start = inline.always(startOf(entry, shift, mask));
    const target = load<u32>(start);
    store<u32>(start, target + 8);
    store<u64>(target, entry);
  }
}

/** Sorts `order` by `words`, which are u64 below `2^bits`. It overwrites them, and as many in `spare`. */
export function sortNarrowWords(words: usize, bits: u32, count: u32, spare: usize, order: usize): void {
  for (let at: usize = 0; at < count << 2; at += 4) store<u32>(words + (at << 1), load<u32>(order + at), 4);
  const passes = (bits + MOST_DIGIT_BITS - 1) / MOST_DIGIT_BITS;
  for (let pass: u32 = 0, done: u32 = 0; pass < passes; pass++) {
    const digitBits = (bits - done) / (passes - pass);
    distribute(words, count, done, (1 << digitBits) - 1, spare);
    done += digitBits;
    const sorted = spare;
    spare = words;
    words = sorted;
  }
  for (let row: u32 = 0; row < count; row++) store<u32>(order + (row << 2), load<u32>(words + (row << 3), 4));
}

/** `packWords` for ascending int64 with nothing missing, which needs no words made first. */
export function packIntegers(values: usize, count: u32, packed: usize): u32 {
  if (count === 0) return 0;
  const size = count << 3;
  let least = load<i64>(values);
  let greatest = least;
  for (let at: usize = 0; at < size; at += 8) {
    const value = load<i64>(values + at);
    if (value < least) least = value;
    if (value > greatest) greatest = value;
  }
  const bits = 64 - u32(clz(greatest - least));
  if (bits === 64) return 65;
  const origin = i64x2.splat(least);
  for (let at: usize = 0; at < size; at += 16) {
    v128.store(
      packed + at,
      v128.or(i64x2.shl(v128.load(packed + at), bits), i64x2.sub(v128.load(values + at), origin)),
    );
  }
  return bits;
}

/** As `packIntegers`, for int32. */
export function packNarrowIntegers(values: usize, count: u32, packed: usize): u32 {
  if (count === 0) return 0;
  const size = count << 2;
  let leasts = v128.load32_splat(values);
  let greatests = leasts;
  for (let at: usize = 0; at < size; at += 16) {
    // The last four overlap those before, and a shorter array repeats its last value.
    const four = size >= 16 ? v128.load(values + min(at, size - 16)) : firstThree(values, size);
    leasts = i32x4.min_s(leasts, four);
    greatests = i32x4.max_s(greatests, four);
  }
  const least = leastLane(leasts);
  const bits = 32 - clz(~leastLane(v128.not(greatests)) - least);
  const origin = i64x2.splat(least);
  for (let at: usize = 0; at < size; at += 8) {
    const distances = i64x2.sub(v128.load32x2_s(values + at), origin);
    v128.store(packed + (at << 1), v128.or(i64x2.shl(v128.load(packed + (at << 1)), bits), distances));
  }
  return bits;
}

function firstThree(values: usize, size: u32): v128 {
  const last = load<i32>(values + size - 4);
  return i32x4(load<i32>(values), load<i32>(values + min<u32>(4, size - 4)), last, last);
}

function leastLane(lanes: v128): i32 {
  const pairs = i32x4.min_s(lanes, v128.shuffle<u32>(lanes, lanes, 2, 3, 0, 1));
  return min(i32x4.extract_lane(pairs, 0), i32x4.extract_lane(pairs, 1));
}
