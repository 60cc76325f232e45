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
