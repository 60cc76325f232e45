// Snappy's raw format, here so that pages are (de)compressed within the arena, with no copy in or out.
import { copyWide, loadPrefix, writeVarint } from "./shared";

/** For each tag: the length, the least distance that `copyWide` can do, the mask of a distance's low bytes, and its high bits. */
const TAGS = memory.data(256 * 8, 16);
/** For each distance below 16: the shuffle that repeats that many bytes. */
const REPEATS = memory.data(16 * 16, 16);
/** The longest element whose length is in its tag: as it is stored, and as it is written. */
const LONGEST_STORED: u32 = 61;
const LONGEST_WRITTEN: u32 = 64;
/** Input is taken in windows so small that a byte can point past the end of any element in one. */
const WINDOW: u32 = 192;
/** For each byte of a window: where the next element would start, if this one were a tag. */
const FOLLOWERS = memory.data(WINDOW, 16);
/** In memory, because V8 would rebuild a constant on every turn of a loop. */
const MASKS = memory.data<u8>([3, 63, 16]);
const FIRST_FOLLOWERS = memory.data<u8>([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16], 16);

/** A literal is described as a copy from its own length away, and an unusual element as one from 0 away. */
function describeTags(): void {
  for (let tag: u32 = 0; tag < 256; tag++) {
    const kind = tag & 3;
    const length = kind === 1 ? ((tag >> 2) & 7) + 4 : (tag >> 2) + 1;
    const entry = TAGS + (tag << 3);
    store<u8>(entry, length);
    store<u8>(entry, min<u32>(length, 16), 1);
    store<u16>(entry, kind === 1 ? 255 : kind === 2 ? 65535 : 0, 2);
    store<u16>(entry, kind === 1 ? (tag >> 5) << 8 : kind === 0 && length < LONGEST_STORED ? length : 0, 4);
    store<u8>(REPEATS + tag, (tag & 15) % max<u32>(1, tag >> 4));
  }
}

/** Finding each tag from the one before makes every element wait for the last, so all candidates are done at once. */
function findFollowers(window: usize, size: u32): void {
  const kindBits = v128.load8_splat(MASKS);
  const lengthBits = v128.load8_splat(MASKS, 1);
  const step = v128.load8_splat(MASKS, 2);
  let afterTags = v128.load(FIRST_FOLLOWERS);
  for (let at: u32 = 0; at < size; at += 16) {
    const tags = v128.load(window + at);
    const kinds = v128.and(tags, kindBits);
    const isLiteral = i8x16.eq(kinds, i8x16.splat(0));
    const literals = i8x16.sub(v128.and(v128.and(i16x8.shr_u(tags, 2), lengthBits), isLiteral), isLiteral);
    v128.store(at, i8x16.add(i8x16.add(afterTags, kinds), literals), FOLLOWERS);
    afterTags = i8x16.add(afterTags, step);
  }
}

/** A window in which no element can pass the end of the input or the output. A copy writes less than 32 times its size. */
function safeWindow(inputLeft: u32, outLeft: u32): u32 {
  if (inputLeft < LONGEST_STORED || outLeft < LONGEST_WRITTEN) return 0;
  return min(WINDOW, min(inputLeft - LONGEST_STORED, (outLeft - LONGEST_WRITTEN) >> 5));
}

/** Decompresses exactly `outSize` bytes. False if the data is damaged. */
export function snappyDecompress(input: usize, size: u32, out: usize, outSize: u32): bool {
  const inputEnd = input + size;
  const outStart = out;
  const outEnd = out + outSize;
  let declared: u64 = 0;
  for (let shift: u64 = 0; ; shift += 7) {
    if (input >= inputEnd || shift > 28) return false;
    const byte = load<u8>(input++);
    declared |= u64(byte & 127) << shift;
    if (byte < 128) break;
  }
  if (declared !== outSize) return false;

  if (load<u8>(TAGS) === 0) describeTags();

  let window = input;
  let windowSize: u32 = 0;
  while (input < inputEnd) {
    if (input - window >= windowSize) {
      window = input;
      windowSize = inline.always(safeWindow(u32(inputEnd - input), u32(outEnd - out)));
      inline.always(findFollowers(window, windowSize));
    }
    // Literals and copies alternate in no order that a branch could foresee, so one path takes both.
    let next = u32(input - window);
    for (; next < windowSize; next = load<u8>(next, FOLLOWERS)) {
      const element = window + next;
      const entry = u32(load<u8>(element)) << 3;
      const mask = u32(load<u16>(entry, TAGS + 2));
      const distance = (load<u16>(element, 1) & mask) | load<u16>(entry, TAGS + 4);
      if (distance < load<u8>(entry, TAGS + 1) || distance > u32(out - outStart)) break;
      const length = u32(load<u8>(entry, TAGS));
      const from = select<usize>(out - distance, element + 1, mask);
      v128.store(out, v128.load(from));
      if (length > 16) {
        v128.store(out, v128.load(from, 16), 16);
        v128.store(out, v128.load(from, 32), 32);
        v128.store(out, v128.load(from, 48), 48);
      }
      out += length;
    }
    input = window + next;
    if (next >= windowSize && windowSize > 0) continue;
    const tag = u32(load<u8>(input++));
    const kind = tag & 3;
    let length = (tag >> 2) + 1;
    if (kind === 0) {
      if (length > 60) {
        const lengthBytes = length - 60;
        length = u32(loadPrefix(input, lengthBytes)) + 1;
        input += lengthBytes;
        if (input > inputEnd || length === 0) return false;
      }
      if (length > u32(inputEnd - input) || length > u32(outEnd - out)) return false;
      if (length <= 64) inline.always(copyWide(out, input, length));
      else memory.copy(out, input, length);
      input += length;
    } else {
      const word = load<u32>(input);
      const distance = select<u32>(
        ((tag >> 5) << 8) | (word & 255),
        select<u32>(word & 0xffff, word, kind === 2),
        kind === 1,
      );
      length = select<u32>(((tag >> 2) & 7) + 4, length, kind === 1);
      input += kind + u32(kind === 3);
      if (distance - 1 >= u32(out - outStart) || length > u32(outEnd - out)) return false;
      const from = out - distance;
      if (distance >= 16) inline.always(copyWide(out, from, length));
      else {
        const pattern = i8x16.swizzle(v128.load(from), v128.load(REPEATS + (distance << 4)));
        // The whole repeats among 16 bytes.
        const step = 15 - u32(load<u8>(REPEATS + (distance << 4) + 15));
        for (let at: u32 = 0; at < length; at += step) v128.store(out + at, pattern);
      }
    }
    out += length;
  }
  return input === inputEnd && out === outEnd;
}

const FRAGMENT: u32 = 65536;
/** A fragment whose first so many bytes shrink too little is stored as it is. */
const TRIAL: u32 = 2048;
const RECENT = memory.data(2 << 14, 16);

function writeLiteral(out: usize, from: usize, length: u32): usize {
  if (length <= 60) {
    store<u8>(out++, (length - 1) << 2);
    inline.always(copyWide(out, from, length));
  } else {
    store<u32>(out, (61 << 2) | ((length - 1) << 8));
    out += 3;
    memory.copy(out, from, length);
  }
  return out + length;
}

function writeCopy(out: usize, distance: u32, length: u32): usize {
  while (length >= 12 || distance >= 2048) {
    // The short form needs at least four bytes, so never leave fewer.
    const taken = length <= 64 ? length : length >= 68 ? 64 : 60;
    store<u32>(out, 2 | ((taken - 1) << 2) | (distance << 8));
    out += 3;
    length -= taken;
    if (length === 0) return out;
  }
  store<u16>(out, 1 | ((length - 4) << 2) | ((distance >> 8) << 5) | (distance << 8));
  return out + 2;
}

function matchLength(earlier: usize, at: usize, end: usize): u32 {
  const most = u32(end - at);
  for (let length: u32 = 4; length < most; length += 8) {
    const difference = load<u64>(earlier + length) ^ load<u64>(at + length);
    if (difference !== 0) return min(most, length + (u32(ctz(difference)) >> 3));
  }
  return most;
}

/** After this many matches in a row that come eight bytes apart, `writeWords` takes over for a while. */
const LEAST_STREAK: u32 = 16;
const STREAK_BYTES: u32 = 4096;
/** Where `writeWords` stopped reading. */
let wordsEnd: usize = 0;

/**
 * Words that differ from the one before only in their low bytes, as times do. Each is a short literal and a copy,
 * which a search would find too, at ten times the cost.
 */
function writeWords(at: usize, end: usize, out: usize): usize {
  for (; at + 8 <= end; at += 8) {
    const word = load<u64>(at);
    const changed = word ^ load<u64>(at - 8);
    if (changed - 1 >= u32.MAX_VALUE) break;
    const length = 4 - (clz(u32(changed)) >> 3);
    store<u64>(out, ((length - 1) << 2) | (word << 8));
    store<u16>(out + length, 1 | ((4 - length) << 2) | (8 << 8), 1);
    out += length + 3;
  }
  wordsEnd = at;
  return out;
}

function compressFragment(input: usize, size: u32, leastSaved: u32, out: usize): usize {
  const end = input + size;
  const tableBits = min<u32>(14, 32 - clz(size | 255));
  memory.fill(RECENT, 0, 2 << tableBits);
  let literal = input;
  // The stride lengthens while nothing matches, so hashes cost little more than a copy.
  let misses: u32 = 32;
  let streak: u32 = 0;
  const outStart = out;
  let trialEnd = input + TRIAL;
  for (let at = input + 1; at + 4 <= end; ) {
    if (at >= trialEnd) {
      if (out - outStart + (at - literal) > at - input - leastSaved) break;
      trialEnd = end;
    }
    const word = load<u32>(at);
    const entry = RECENT + (((word * 0x1e35a7bd) >> (32 - tableBits)) << 1);
    const earlier = input + load<u16>(entry);
    store<u16>(entry, at - input);
    if (load<u32>(earlier) !== word) {
      const stride = misses >> 5;
      at += stride;
      misses += stride;
      continue;
    }
    if (at > literal) out = inline.always(writeLiteral(out, literal, u32(at - literal)));
    const length = inline.always(matchLength(earlier, at, end));
    out = inline.always(writeCopy(out, u32(at - earlier), length));
    at += length;
    streak = select<u32>(streak + 1, 0, at - literal === 8);
    if (streak === LEAST_STREAK) {
      out = writeWords(at, min(end, at + STREAK_BYTES), out);
      at = wordsEnd;
      streak = 0;
    }
    literal = at;
    misses = 32;
  }
  return literal < end ? writeLiteral(out, literal, u32(end - literal)) : out;
}

/** Returns the bytes written: at most `32 + size + size / 6`. */
export function snappyCompress(input: usize, size: u32, leastSaving: f64, out: usize): u32 {
  const leastSaved = u32(leastSaving * TRIAL);
  let next = writeVarint(out, size);
  for (let done: u32 = 0; done < size; done += FRAGMENT)
    next = compressFragment(input + done, min(FRAGMENT, size - done), leastSaved, next);
  return u32(next - out);
}
