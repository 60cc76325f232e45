// Several sort keys become one word, if their ranges fit it together.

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
