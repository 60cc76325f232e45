import { gather, negativeRows } from "./gather";
import { at32 } from "./shared";

/** Small enough that an index is seldom met twice in a block before it has its number. */
const BLOCK: u32 = 1024;
const UNNUMBERED = memory.data(BLOCK * 4 + 16, 16);

/**
 * Writes `numbers[index]` for each index. Where that is -1, it becomes the next number from `first`, and the index is
 * listed in `added`. Returns how many were.
 */
export function renumber(indices: usize, count: u32, numbers: usize, first: u32, added: usize, out: usize): u32 {
  let next = first;
  added -= first << 2;
  for (let done: u32 = 0; done < count; done += BLOCK) {
    const taken = min(count - done, BLOCK);
    gather(numbers, 4, indices, taken, out);
    const end = negativeRows(out, taken, UNNUMBERED) << 2;
    for (let at: usize = 0; at < end; at += 4) {
      const row = load<u32>(at, UNNUMBERED);
      const index = at32(indices, row);
      const known = at32(numbers, index);
      const number = min(known, next);
      store<u32>(numbers + (index << 2), number);
      store<u32>(out + (row << 2), number);
      store<u32>(added + (next << 2), index);
      next += known >> 31;
    }
    indices += 4 * BLOCK;
    out += 4 * BLOCK;
  }
  return next - first;
}

function anyBits(lanes: v128): u64 {
  return i64x2.extract_lane(lanes, 0) | i64x2.extract_lane(lanes, 1);
}

/** The number of bits that the largest of these u32 needs. */
export function bitsUsed(values: usize, count: u32): u32 {
  const end = values + (count << 2);
  let lanes = i32x4.splat(0);
  for (; values + 32 <= end; values += 32) lanes = v128.or(lanes, v128.or(v128.load(values), v128.load(values, 16)));
  let bits = u32(anyBits(lanes) | (anyBits(lanes) >> 32));
  for (; values < end; values += 4) bits |= load<u32>(values);
  return 32 - clz(bits);
}

/** As `bitsUsed` for u64, whose low halves it also writes. */
export function narrowBits(values: usize, count: u32, out: usize): u32 {
  const end = values + (count << 3);
  let lanes = i32x4.splat(0);
  for (; values + 32 <= end; values += 32, out += 16) {
    lanes = v128.or(lanes, v128.or(v128.load(values), v128.load(values, 16)));
    v128.store(out, v128.shuffle<u32>(v128.load(values), v128.load(values, 16), 0, 2, 4, 6));
  }
  let bits = anyBits(lanes);
  for (; values < end; values += 8, out += 4) {
    bits |= load<u64>(values);
    store<u32>(out, load<u32>(values));
  }
  return 64 - u32(clz(bits));
}
