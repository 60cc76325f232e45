import { copyWide } from "./shared";

/** Decodes one block to `out + from`, up to `out + capacity`. Returns where it ends, or -1 if it is damaged. */
export function lz4Decompress(input: usize, size: u32, out: usize, from: u32, capacity: u32): i32 {
  let read: u32 = 0;
  let written = from;
  while (read < size) {
    const token = u32(load<u8>(input + read++));
    let literals = u64(token >> 4);
    for (let more = literals === 15; more; ) {
      if (read === size) return -1;
      more = load<u8>(input + read) === 255;
      literals += load<u8>(input + read++);
    }
    if (literals > u64(min(size - read, capacity - written))) return -1;
    inline.always(copyWide(out + written, input + read, u32(literals)));
    read += u32(literals);
    written += u32(literals);
    if (read === size) break;

    if (size - read < 2) return -1;
    const distance = u32(load<u16>(input + read));
    read += 2;
    let length = u64(token & 15) + 4;
    for (let more = length === 19; more; ) {
      if (read === size) return -1;
      more = load<u8>(input + read) === 255;
      length += load<u8>(input + read++);
    }
    if (distance === 0 || distance > written || length > u64(capacity - written)) return -1;
    const target = out + written;
    if (distance >= 16) inline.always(copyWide(target, target - distance, u32(length)));
    else for (let at: u32 = 0; at < u32(length); at++) store<u8>(target + at, load<u8>(target + at - distance));
    written += u32(length);
  }
  return written;
}
