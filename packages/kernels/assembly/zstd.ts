// Decodes Zstandard's compressed blocks (RFC 8878), here so that a page or a window of text is never copied out of
// the arena. The caller reads frames and block headers.
import { copyWide } from "./shared";
import { peek, startOfBits, top } from "./shared-backward-bits";
import { decodeFourStreams, decodeOneStream, HUFFMAN_BITS } from "./shared-huffman";

// The state that one block of a frame leaves for the next, by offset. An FSE table starts with its accuracy, which is
// -1 until there is one. Its entries are the next state's base (u16), that state's bits (u8), and a value's extra bits
// (u8) and base (u32).
const RECENT_OFFSETS: u32 = 0;
const HAS_HUFFMAN: u32 = 12;
const HUFFMAN: u32 = 16;
const LITERAL_LENGTHS: u32 = HUFFMAN + 4096;
const OFFSETS: u32 = LITERAL_LENGTHS + 8 + 4096;
const MATCH_LENGTHS: u32 = OFFSETS + 8 + 4096;
const LITERALS: u32 = MATCH_LENGTHS + 8 + 4096;
const MOST_BLOCK_BYTES: u32 = 128 * 1024;

// For each kind of code: its most symbols, its greatest accuracy, its default accuracy and number of symbols, the
// default counts, and then each symbol's extra bits.
// biome-ignore format: a table
const LITERAL_LENGTH_CODE: usize = memory.data<i8>([36, 9, 6, 36,
  4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1,
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]);
// biome-ignore format: a table
const OFFSET_CODE: usize = memory.data<i8>([32, 8, 5, 29,
  1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1,
  0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31]);
// biome-ignore format: a table
const MATCH_LENGTH_CODE: usize = memory.data<i8>([53, 9, 6, 53,
  1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
  1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1,
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
  1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]);
const WEIGHT_CODE: usize = memory.data<i8>([13, 6, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);

// Working space for building tables.
const COUNTS = memory.data(4 * 64, 16);
const BASES = memory.data(4 * 64, 16);
const WEIGHTS = memory.data(272, 16);
const WEIGHT_TABLE: usize = memory.data(8 + 8 * 64, 16);
/** For each distance below 16: the shuffle that repeats that many bytes. */
const REPEATS = memory.data(16 * 16, 16);

/** Where the literals of the current block are. */
let literalsStart: u32 = 0;
let literalCount: u32 = 0;

/** The size of the state for a frame of at most `contentBytes`. */
export function zstdStateBytes(contentBytes: u32): u32 {
  return LITERALS + min(contentBytes, MOST_BLOCK_BYTES);
}

export function zstdStartFrame(state: u32): void {
  v128.store(state, i32x4(1, 4, 8, 0), RECENT_OFFSETS);
  store<i32>(state, -1, LITERAL_LENGTHS);
  store<i32>(state, -1, OFFSETS);
  store<i32>(state, -1, MATCH_LENGTHS);
  if (load<u8>(REPEATS + 254) === 0)
    for (let at: u32 = 16; at < 256; at++) store<u8>(REPEATS + at, (at & 15) % (at >> 4));
}

/** Reads the counts of an FSE table into COUNTS, and its accuracy into `table`. Returns the bytes used, or -1. */
function readCounts(table: usize, code: usize, input: u32, size: i32): i32 {
  const accuracy = u32(load<u8>(input) & 15) + 5;
  if (size < 1 || accuracy > u32(load<u8>(code, 1))) return -1;
  let position: i32 = 4;
  let symbol: u32 = 0;
  for (let left: i32 = 1 << accuracy; left > 0; ) {
    if (symbol >= u32(load<u8>(code)) || position > 8 * size) return -1;
    const width = 32 - clz(left + 1);
    const word = i32(load<u32>(input + (position >> 3)) >> (position & 7));
    const lowMask = (1 << (width - 1)) - 1;
    const spare = (1 << width) - 2 - left;
    const isShort = (word & lowMask) < spare;
    let value = word & (isShort ? lowMask : (1 << width) - 1);
    if (value > lowMask) value -= spare;
    position += width - i32(isShort);
    store<i32>(COUNTS + (symbol++ << 2), value - 1);
    left -= abs(value - 1);
    for (let zeros: u32 = value === 1 ? 3 : 0; zeros === 3 && symbol < 64 && position <= 8 * size; position += 2) {
      zeros = (load<u32>(input + (position >> 3)) >> (position & 7)) & 3;
      symbol += zeros;
    }
  }
  store<u32>(table, accuracy);
  return position > 8 * size ? -1 : (position + 7) >> 3;
}

/** Builds a table from COUNTS. Symbol 0 stands for `firstValue`, and each other follows on from the one before. */
function buildTable(table: usize, code: usize, firstValue: u32): void {
  const accuracy = load<u32>(table);
  const size: u32 = 1 << accuracy;
  const symbols = u32(load<u8>(code));
  const extraBits = code + 4 + load<u8>(code, 3);
  let end = size;
  for (let symbol: u32 = 0, value = firstValue; symbol < symbols; symbol++) {
    if (load<i32>(COUNTS + (symbol << 2)) === -1) store<u32>(table + (--end << 3), symbol, 8);
    store<u32>(BASES + (symbol << 2), value);
    value += u32(1) << u32(load<u8>(extraBits + symbol));
  }
  const step = (size >> 1) + (size >> 3) + 3;
  for (let symbol: u32 = 0, slot: u32 = 0; symbol < symbols; symbol++) {
    const count = load<i32>(COUNTS + (symbol << 2));
    store<i32>(COUNTS + (symbol << 2), abs(count));
    for (let placed = 0; placed < count; placed++) {
      store<u32>(table + (slot << 3), symbol, 8);
      do slot = (slot + step) & (size - 1);
      while (slot >= end);
    }
  }
  for (let entry = table + 8; entry <= table + usize(size << 3); entry += 8) {
    const symbol = load<u32>(entry);
    const next = load<u32>(COUNTS + (symbol << 2));
    store<u32>(COUNTS + (symbol << 2), next + 1);
    const bits = accuracy + clz(next) - 31;
    store<u32>(entry, ((next << bits) - size) | (bits << 16) | (u32(load<u8>(extraBits + symbol)) << 24));
    store<u32>(entry, load<u32>(BASES + (symbol << 2)), 4);
  }
}

/** The modes are: the default table, one symbol, counts that follow, and the last table. Returns the bytes used, or -1. */
function readTable(table: usize, code: usize, firstValue: u32, mode: u32, input: u32, size: i32): i32 {
  if (mode === 3) return load<i32>(table) < 0 ? -1 : 0;
  memory.fill(COUNTS, 0, 4 * 64);
  let used = i32(mode);
  if (mode === 0) {
    store<u32>(table, load<u8>(code, 2));
    for (let at: u32 = 0; at < u32(load<u8>(code, 3)); at++) store<i32>(COUNTS + (at << 2), load<i8>(code + at, 4));
  } else if (mode === 1) {
    if (size < 1 || load<u8>(input) >= load<u8>(code)) return -1;
    store<u32>(table, 0);
    store<i32>(COUNTS + (u32(load<u8>(input)) << 2), 1);
  } else used = readCounts(table, code, input, size);
  if (used >= 0) buildTable(table, code, firstValue);
  return used;
}

/** Decodes Huffman weights, which two FSE states give in turn, into WEIGHTS. Returns how many, or -1. */
function decodeWeights(input: u32, size: i32): i32 {
  const used = readTable(WEIGHT_TABLE, WEIGHT_CODE, 0, 2, input, size);
  if (used < 0 || used >= size) return -1;
  const base = input + used;
  const accuracy = load<u32>(WEIGHT_TABLE);
  let position = startOfBits(base, size - used);
  let state = top(peek(base, position), accuracy);
  let other = top(peek(base, position) << accuracy, accuracy);
  position -= 2 * accuracy;
  if (position < 0) return -1;
  for (let count = 0; count < 255; count++) {
    const entry = WEIGHT_TABLE + 8 + (state << 3);
    store<u8>(WEIGHTS + count, load<u32>(entry, 4));
    if (position < 0) return count + 1;
    state = other;
    other = load<u16>(entry) + top(peek(base, position), load<u8>(entry, 2));
    position -= load<u8>(entry, 2);
  }
  return -1;
}

/** Returns the bytes used, or -1. */
function readHuffman(state: u32, input: u32, size: i32): i32 {
  const header = i32(load<u8>(input));
  const used = 1 + (header < 128 ? header : (header - 126) >> 1);
  if (used > size) return -1;
  const count = header < 128 ? decodeWeights(input + 1, header) : header - 127;
  if (count < 0) return -1;
  if (header >= 128)
    for (let at = 0; at < count; at++)
      store<u8>(WEIGHTS + at, (load<u8>(input + (at >> 1), 1) >> (at & 1 ? 0 : 4)) & 15);
  let total: u32 = 0;
  for (let at = 0; at < count; at++) total += (u32(1) << u32(load<u8>(WEIGHTS + at))) >> 1;
  const longest: u32 = 32 - clz(total);
  const rest = (u32(1) << longest) - total;
  if (total === 0 || longest > HUFFMAN_BITS || popcnt(rest) !== 1) return -1;
  store<u8>(WEIGHTS + count, 32 - clz(rest));
  let entry = state + HUFFMAN;
  for (let weight: u32 = 1; weight <= longest; weight++) {
    for (let symbol = 0; symbol <= count; symbol++) {
      if (u32(load<u8>(WEIGHTS + symbol)) !== weight) continue;
      const end = entry + (u32(1) << (weight + HUFFMAN_BITS - longest));
      for (; entry < end; entry += 2) store<u16>(entry, (longest + 1 - weight) | (symbol << 8));
    }
  }
  store<bool>(state, true, HAS_HUFFMAN);
  return used;
}

/** Finds or decodes a block's literals, of which there may be `room`. Returns the bytes used, or -1. */
function readLiterals(state: u32, input: u32, size: i32, room: u32): i32 {
  const word = load<u64>(input);
  const kind = u32(word) & 3;
  const format = (u32(word) >> 2) & 3;
  literalsStart = state + LITERALS;
  if (kind < 2) {
    const header: u32 = format === 1 ? 2 : format === 3 ? 3 : 1;
    literalCount = (u32(word) & ((1 << (8 * header)) - 1)) >> (header === 1 ? 3 : 4);
    const used = i32(header + (kind === 0 ? literalCount : 1));
    if (literalCount > room || used > size) return -1;
    if (kind === 0) literalsStart = input + header;
    else memory.fill(literalsStart, load<u8>(input + header), literalCount);
    return used;
  }
  const width: u32 = format < 2 ? 10 : 6 + 4 * format;
  let at = i32(4 + 2 * width) >> 3;
  const end = at + (i32(word >> (4 + width)) & ((1 << width) - 1));
  literalCount = u32(word >> 4) & ((1 << width) - 1);
  if (literalCount > room || end > size) return -1;
  const used = kind === 2 ? readHuffman(state, input + at, end - at) : 0;
  at += used;
  if (used < 0 || at >= end || !load<bool>(state, HAS_HUFFMAN)) return -1;
  const isWhole =
    format > 0
      ? decodeFourStreams(state + HUFFMAN, input + at, end - at, literalsStart, literalCount)
      : decodeOneStream(state + HUFFMAN, input + at, end - at, literalsStart, literalCount);
  return isWhole ? end : -1;
}

function copyMatch(out: u32, distance: u32, length: u32): void {
  if (distance >= 16) inline.always(copyWide(out, out - distance, length));
  else {
    const pattern = i8x16.swizzle(v128.load(out - distance), v128.load(distance << 4, REPEATS));
    const step = 15 - u32(load<u8>(distance << 4, REPEATS + 15));
    for (let at: u32 = 0; at < length; at += step) v128.store(out + at, pattern);
  }
}

/** Each sequence copies some literals and then a match. Returns the address after the last, or 0. */
function runSequences(state: u32, base: u32, size: u32, count: u32, history: u32, out: u32, end: u32): u32 {
  let position = startOfBits(base, size);
  let bits = peek(base, position);
  const literalAccuracy = load<u32>(state, LITERAL_LENGTHS);
  const offsetAccuracy = load<u32>(state, OFFSETS);
  const matchAccuracy = load<u32>(state, MATCH_LENGTHS);
  let literalEntry = state + (top(bits, literalAccuracy) << 3);
  let offsetEntry = state + (top(bits << literalAccuracy, offsetAccuracy) << 3);
  let matchEntry = state + (top(bits << (literalAccuracy + offsetAccuracy), matchAccuracy) << 3);
  position -= literalAccuracy + offsetAccuracy + matchAccuracy;
  let literals = literalsStart;
  const literalsEnd = literals + literalCount;
  while (position >= 0) {
    const offsetBits = u32(load<u8>(offsetEntry, OFFSETS + 11));
    const matchBits = u32(load<u8>(matchEntry, MATCH_LENGTHS + 11));
    const literalBits = u32(load<u8>(literalEntry, LITERAL_LENGTHS + 11));
    bits = inline.always(peek(base, position));
    const offset = load<u32>(offsetEntry, OFFSETS + 12) + inline.always(top(bits, offsetBits));
    const matchLength = load<u32>(matchEntry, MATCH_LENGTHS + 12) + inline.always(top(bits << offsetBits, matchBits));
    position -= offsetBits + matchBits;
    bits = inline.always(peek(base, position));
    const literalLength = load<u32>(literalEntry, LITERAL_LENGTHS + 12) + inline.always(top(bits, literalBits));
    position -= literalBits;

    // The offsets 1 to 3 name recent distances, counted from the second if there are no literals.
    const recent = offset - u32(literalLength !== 0);
    const latest = load<u32>(state, RECENT_OFFSETS);
    let distance = latest;
    if (recent > 0) {
      distance = offset > 3 ? offset - 3 : recent === 3 ? latest - 1 : load<u32>(state + (recent << 2), RECENT_OFFSETS);
      if (recent > 1) store<u32>(state, load<u32>(state, RECENT_OFFSETS + 4), RECENT_OFFSETS + 8);
      store<u32>(state, latest, RECENT_OFFSETS + 4);
      store<u32>(state, distance, RECENT_OFFSETS);
    }
    if (literalLength > literalsEnd - literals || literalLength + matchLength > end - out) return 0;
    inline.always(copyWide(out, literals, literalLength));
    literals += literalLength;
    out += literalLength;
    if (distance - 1 >= out - history) return 0;
    inline.always(copyMatch(out, distance, matchLength));
    out += matchLength;
    if (--count === 0) break;

    const literalStep = u32(load<u8>(literalEntry, LITERAL_LENGTHS + 10));
    const matchStep = u32(load<u8>(matchEntry, MATCH_LENGTHS + 10));
    const offsetStep = u32(load<u8>(offsetEntry, OFFSETS + 10));
    bits <<= literalBits;
    literalEntry =
      state + ((inline.always(top(bits, literalStep)) + load<u16>(literalEntry, LITERAL_LENGTHS + 8)) << 3);
    bits <<= literalStep;
    matchEntry = state + ((inline.always(top(bits, matchStep)) + load<u16>(matchEntry, MATCH_LENGTHS + 8)) << 3);
    bits <<= matchStep;
    offsetEntry = state + ((inline.always(top(bits, offsetStep)) + load<u16>(offsetEntry, OFFSETS + 8)) << 3);
    position -= literalStep + matchStep + offsetStep;
  }
  literalsStart = literals;
  literalCount = literalsEnd - literals;
  return count === 0 && position === 0 ? out : 0;
}

/** Decodes a block to `out + from`, up to `out + capacity`. Returns its length, or -1 if it is damaged. */
export function zstdBlock(state: u32, input: u32, size: i32, out: u32, from: u32, capacity: u32): i32 {
  const room = min(capacity - from, MOST_BLOCK_BYTES);
  const start = out + from;
  let at = readLiterals(state, input, size, room);
  if (at < 0 || at >= size) return -1;
  let count = u32(load<u8>(input + at++));
  if (count === 255) {
    count = u32(load<u16>(input + at)) + 0x7f00;
    at += 2;
  } else if (count >= 128) count = ((count - 128) << 8) + load<u8>(input + at++);
  let end = start;
  if (count > 0) {
    const modes = u32(load<u8>(input + at++));
    for (let kind: u32 = 0; kind < 3; kind++) {
      const table = state + LITERAL_LENGTHS + kind * (OFFSETS - LITERAL_LENGTHS);
      const code = kind === 0 ? LITERAL_LENGTH_CODE : kind === 1 ? OFFSET_CODE : MATCH_LENGTH_CODE;
      const used = readTable(table, code, kind === 2 ? 3 : kind, (modes >> (6 - 2 * kind)) & 3, input + at, size - at);
      at += used;
      if (used < 0 || at >= size) return -1;
    }
    end = runSequences(state, input + at, size - at, count, out, start, start + room);
  } else if (at !== size) return -1;
  if (end === 0 || literalCount > start + room - end) return -1;
  memory.copy(end, literalsStart, literalCount);
  return end + literalCount - start;
}
