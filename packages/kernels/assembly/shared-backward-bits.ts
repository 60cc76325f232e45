// Zstandard's streams of bits are read backwards. A position is the number of bits between `base` and the next to read.

/** The position of a stream that ends `end` bytes after `base`, or -1 if it lacks its marker. */
export function startOfBits(base: u32, end: u32): i32 {
  const last = u32(load<u8>(base + end - 1));
  return last === 0 ? -1 : i32(8 * end + 23 - clz(last));
}

/** The next 56 bits or more, at the top of a word. Those before the start of the stream mean nothing. */
export function peek(base: u32, position: i32): u64 {
  return load<u64>(base + (position >> 3) - 7) << u64(8 - (position & 7));
}

export function top(bits: u64, count: u32): u32 {
  return u32((bits >> 1) >> u64(63 - count));
}
