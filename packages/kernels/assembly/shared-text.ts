// UTF-8 text for expressions. A text operand is the address of four words: the addresses of its offsets, its bytes
// and its validity, and a mask for its row numbers, which is 0 for a constant. So is a text result.
import { at32, copyWide, equalBytes } from "./shared";

export const TEXT_BYTES: u32 = 16;

export function startOf(text: usize, row: u32): usize {
  return load<u32>(text, 4) + at32(load<u32>(text), row & load<u32>(text, 12));
}

export function endOf(text: usize, row: u32): usize {
  return load<u32>(text, 4) + at32(load<u32>(text), (row & load<u32>(text, 12)) + 1);
}

export function isPresent(text: usize, row: u32): bool {
  const valid = load<u32>(text, 8);
  return valid === 0 || load<u8>(valid + (row & load<u32>(text, 12))) !== 0;
}

/** Where a result's first row goes. */
export function bytesOf(result: usize): usize {
  return result ? load<usize>(result, 4) : 0;
}

/** Adds bytes to a result, and returns the address after them. */
export function put(out: usize, start: usize, end: usize): usize {
  inline.always(copyWide(out, start, end - start));
  return out + (end - start);
}

/** Ends a row of a result at `out`. */
export function endRow(result: usize, row: u32, out: usize): void {
  store<u32>(load<u32>(result) + (row << 2), u32(out) - load<u32>(result, 4), 4);
}

export function continues(at: usize): bool {
  return (load<u8>(at) & 0xc0) === 0x80;
}

/** Where the `count` characters from `start` end, but no further than `end`. */
export function skipCharacters(start: usize, end: usize, count: i64): usize {
  for (; count > 0 && start < end; count--) for (start++; start < end && continues(start); ) start++;
  return start;
}

export function charactersIn(start: usize, end: usize): u32 {
  let count: u32 = 0;
  for (; start < end; start += 16) {
    const firsts = i8x16.bitmask(i8x16.gt_s(v128.load(start), i8x16.splat(-65)));
    count += popcnt(end - start < 16 ? firsts & ((1 << i32(end - start)) - 1) : firsts);
  }
  return count;
}

/** The bytes of the character that starts with this one, which is past ASCII. */
export function wideCharacterSize(first: u32): u32 {
  return clz(~(first << 24));
}

/** Returns the address after it. */
export function writeCharacter(out: usize, point: u32): usize {
  let following = u32(point >= 0x80) + u32(point >= 0x800) + u32(point >= 0x10000);
  store<u8>(out++, (following ? 0xff80 >> following : 0) | (point >> (6 * following)));
  while (following > 0) store<u8>(out++, 0x80 | ((point >> (6 * --following)) & 63));
  return out;
}

export function isUtf8(start: usize, end: usize): bool {
  while (true) {
    for (let wide = 0; wide === 0 && start < end; start += ctz(wide | (1 << 16)))
      wide = i8x16.bitmask(v128.load(start));
    if (start >= end) return true;
    const first = u32(load<u8>(start));
    const size = wideCharacterSize(first);
    if (first < 0xc2 || first > 0xf4 || start + size > end) return false;
    // The second byte rules out longer forms than are needed, surrogates, and characters past the last.
    const second = u32(load<u8>(start, 1));
    if (second < (first === 0xe0 ? 0xa0 : first === 0xf0 ? 0x90 : 0x80)) return false;
    if (second > (first === 0xed ? 0x9f : first === 0xf4 ? 0x8f : 0xbf)) return false;
    for (let at: u32 = 2; at < size; at++) if (!continues(start + at)) return false;
    start += size;
  }
}

/** A bit for each of sixteen places at which `size` bytes would have this first and last one. */
export function candidates(start: usize, size: u32, first: v128, last: v128): u64 {
  return i8x16.bitmask(v128.and(i8x16.eq(v128.load(start), first), i8x16.eq(v128.load(start + size - 1), last)));
}

/** Where the first match of some bytes starts, or `end`. */
export function search(start: usize, end: usize, sought: usize, size: u32): usize {
  const first = v128.load8_splat(sought);
  const last = v128.load8_splat(sought + size - 1);
  for (; start + size <= end; start += 16) {
    for (let places = inline.always(candidates(start, size, first, last)); places !== 0; places &= places - 1) {
      const at = start + usize(ctz(places));
      if (at + size > end) return end;
      if (inline.always(equalBytes(at, sought, size))) return at;
    }
  }
  return end;
}
