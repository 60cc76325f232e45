// Decodes Zstandard's Huffman-coded streams. A table has an entry for each value of the next `HUFFMAN_BITS` bits: a
// code's length (u8) and its symbol (u8).
import { peek, startOfBits } from "./shared-backward-bits";

export const HUFFMAN_BITS: u32 = 11;

/** Writes the symbol at the top of `bits`, and returns the bits after it. */
function decodeSymbol(table: u32, bits: u64, out: u32): u64 {
  const entry = u32(load<u16>(table + (u32(bits >> (64 - HUFFMAN_BITS)) << 1)));
  store<u8>(out, entry >> 8);
  return bits << u64(entry);
}

/** Whether the stream gives exactly the symbols from `out` to `end`, and stops `first` bytes after `base`. */
function finishStream(table: u32, base: u32, first: u32, position: i32, out: u32, end: u32): bool {
  // The bit that is set below the others shows how far they were shifted.
  while (out < end && position >= 0) position -= i32(ctz(decodeSymbol(table, peek(base, position) | 1, out++)));
  return position === 8 * first;
}

/** As `decodeFourStreams`, for a single stream. */
export function decodeOneStream(table: u32, input: u32, size: i32, start: u32, count: u32): bool {
  return finishStream(table, input, 0, startOfBits(input, size), start, start + count);
}

// Four streams are decoded side by side, since each symbol of one waits for the one before. V8 has registers for their
// bits and little else, so all that the loop touches has a fixed address.
const CODES = memory.data(2 << HUFFMAN_BITS, 16);
/** For each stream, as an i64: the address of its next bit, counted in bits. */
const NEXT_BITS = memory.data(4 * 8, 8);
/** The symbols that one word has bits enough for. */
const ROUND: u32 = 5;
const STRIPE: u32 = 256 * ROUND;
/** For each stream, the Huffman entries of its next symbols. */
const STRIPES = memory.data(4 * 2 * STRIPE + 32, 16);
const SHIFTED = memory.data(8, 8);

function nextWord(stream: usize): u64 {
  const bit = load<u64>(NEXT_BITS + 8 * stream);
  return (load<u64>(usize(bit >> 3) - 7) << (~bit & 7)) | 1;
}

function passBits(stream: usize, rest: u64): void {
  store<u64>(NEXT_BITS + 8 * stream, load<u64>(NEXT_BITS + 8 * stream) - ctz(rest));
}

function positionOf(stream: usize, base: u32): i32 {
  return i32(load<i64>(NEXT_BITS + 8 * stream) + 1 - 8 * i64(base));
}

/** Lists the entry at the top of `bits`, and returns the bits after it. */
function decodeEntry(bits: u64, at: usize, stream: usize, symbol: usize): u64 {
  const entry = load<u16>(usize(bits >> (63 - HUFFMAN_BITS)) & ~1, CODES);
  store<u16>(at + 2 * (stream * STRIPE + symbol), entry, STRIPES);
  // Unless it is used at once, V8 puts the shift off, and holds both of its operands.
  store<u64>(SHIFTED, bits << entry);
  return bits << entry;
}

function decodeStripes(count: u32): void {
  for (let at: usize = 0; at < 2 * count; at += 2 * ROUND) {
    let a = inline.always(nextWord(0));
    let b = inline.always(nextWord(1));
    let c = inline.always(nextWord(2));
    let d = inline.always(nextWord(3));
    a = inline.always(decodeEntry(a, at, 0, 0));
    b = inline.always(decodeEntry(b, at, 1, 0));
    c = inline.always(decodeEntry(c, at, 2, 0));
    d = inline.always(decodeEntry(d, at, 3, 0));
    a = inline.always(decodeEntry(a, at, 0, 1));
    b = inline.always(decodeEntry(b, at, 1, 1));
    c = inline.always(decodeEntry(c, at, 2, 1));
    d = inline.always(decodeEntry(d, at, 3, 1));
    a = inline.always(decodeEntry(a, at, 0, 2));
    b = inline.always(decodeEntry(b, at, 1, 2));
    c = inline.always(decodeEntry(c, at, 2, 2));
    d = inline.always(decodeEntry(d, at, 3, 2));
    a = inline.always(decodeEntry(a, at, 0, 3));
    b = inline.always(decodeEntry(b, at, 1, 3));
    c = inline.always(decodeEntry(c, at, 2, 3));
    d = inline.always(decodeEntry(d, at, 3, 3));
    a = inline.always(decodeEntry(a, at, 0, 4));
    b = inline.always(decodeEntry(b, at, 1, 4));
    c = inline.always(decodeEntry(c, at, 2, 4));
    d = inline.always(decodeEntry(d, at, 3, 4));
    inline.always(passBits(0, a));
    inline.always(passBits(1, b));
    inline.always(passBits(2, c));
    inline.always(passBits(3, d));
  }
}

/** Writes no more than `count`, since the next stream's symbols follow. */
function copySymbols(entries: usize, count: u32, out: usize): void {
  for (let at: usize = 0; at < count; at += 16) {
    const low = i16x8.shr_u(v128.load(entries + 2 * at), 8);
    v128.store(entries + at, i8x16.narrow_i16x8_u(low, i16x8.shr_u(v128.load(entries + 2 * at, 16), 8)));
  }
  memory.copy(out, entries, count);
}

/** Whether the four streams, which follow their sizes, give exactly `count` symbols. Writes them from `start`. */
export function decodeFourStreams(table: u32, input: u32, size: i32, start: u32, count: u32): bool {
  const base = input + 6;
  const second = u32(load<u16>(input));
  const third = second + load<u16>(input, 2);
  const fourth = third + load<u16>(input, 4);
  const share = (count + 3) >> 2;
  if (i32(fourth) >= size - 6 || share * 3 > count) return false;
  const origin = 8 * i64(base) - 1;
  store<i64>(NEXT_BITS, origin + startOfBits(base, second));
  store<i64>(NEXT_BITS, origin + startOfBits(base, third), 8);
  store<i64>(NEXT_BITS, origin + startOfBits(base, fourth), 16);
  store<i64>(NEXT_BITS, origin + startOfBits(base, size - 6), 24);
  memory.copy(CODES, table, 2 << HUFFMAN_BITS);
  let out = start;
  for (const end = start + count - 3 * share; out + ROUND <= end; ) {
    const least = min(min(positionOf(0, base), positionOf(1, base)), min(positionOf(2, base), positionOf(3, base)));
    if (least < 0) break;
    // No round may start before `base`.
    const taken = min(STRIPE, ROUND * min((end - out) / ROUND, u32(least) / (ROUND * HUFFMAN_BITS) + 1));
    decodeStripes(taken);
    for (let stream: u32 = 0; stream < 4; stream++)
      copySymbols(STRIPES + 2 * STRIPE * stream, taken, out + stream * share);
    out += taken;
  }
  return (
    finishStream(table, base, 0, positionOf(0, base), out, start + share) &&
    finishStream(table, base, second, positionOf(1, base), out + share, start + 2 * share) &&
    finishStream(table, base, third, positionOf(2, base), out + 2 * share, start + 3 * share) &&
    finishStream(table, base, fourth, positionOf(3, base), out + 3 * share, start + count)
  );
}
