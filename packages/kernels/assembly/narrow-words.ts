// Stores an array of 4- or 8-byte words without the bytes in which they all agree. That narrows ids, times, sorted keys
// and whole floats alike, knowing nothing of their types. Offsets are narrowed as the lengths between them.
//   16 bytes: the first word, repeated
//   u32: a bit for each of 16 bytes that varies; u32: the first offset, if they are offsets
//   the varying bytes of each 16 bytes of words

const VARYING: usize = 16;
const FIRST_OFFSET: usize = 20;
const HEADER_BYTES: u32 = 24;
/** Of 16. With more, it would save less than it costs. */
const MOST_VARYING: u32 = 12;
/** Random words show within this many bytes that they cannot be narrowed. */
const SCAN_STEP: usize = 512;
const SHUFFLE = memory.data(16, 16);

function wordsAt(at: usize, areOffsets: bool): v128 {
  return areOffsets ? i32x4.sub(v128.load(at, 4), v128.load(at)) : v128.load(at);
}

/** A bit for each byte that differs in any of the words. */
function varyingBytes(differences: v128, width: u32): u32 {
  let bits = u32(i8x16.bitmask(i8x16.ne(differences, i8x16.splat(0))));
  bits = (bits | (bits >> 8)) & 0xff;
  if (width === 4) bits = ((bits | (bits >> 4)) & 0xf) * 0x11;
  return bits * 0x101;
}

function findVarying(words: usize, bytes: usize, width: u32, first: v128, areOffsets: bool): u32 {
  const last = words + bytes - 16;
  let differences = v128.xor(inline.always(wordsAt(last, areOffsets)), first);
  let varying: u32 = 0;
  for (let at = words; at <= last && popcnt(varying) <= MOST_VARYING; ) {
    for (const end = min(at + SCAN_STEP, last + 1); at < end; at += 16)
      differences = v128.or(differences, v128.xor(inline.always(wordsAt(at, areOffsets)), first));
    varying = varyingBytes(differences, width);
  }
  return varying;
}

function narrow(words: usize, bytes: u32, width: u32, areOffsets: bool, out: usize): u32 {
  const leading = inline.always(wordsAt(words, areOffsets));
  const first = width === 4 ? i32x4.splat(i32x4.extract_lane(leading, 0)) : i64x2.splat(i64x2.extract_lane(leading, 0));
  const varying = inline.always(findVarying(words, bytes, width, first, areOffsets));
  const step = popcnt(varying);
  if (step > MOST_VARYING) return 0;
  v128.store(out, first);
  store<u32>(out, varying, VARYING);
  store<u32>(out, load<u32>(words), FIRST_OFFSET);
  if (step === 0) return HEADER_BYTES;
  for (let left = varying, kept = 0; left !== 0; left &= left - 1) store<u8>(SHUFFLE + kept++, ctz(left));
  const shuffle = v128.load(SHUFFLE);
  let to = out + HEADER_BYTES;
  for (const end = words + bytes; words < end; words += 16) {
    v128.store(to, i8x16.swizzle(inline.always(wordsAt(words, areOffsets)), shuffle));
    to += step;
  }
  return HEADER_BYTES + (bytes / width) * ((step * width) >> 4);
}

/** Narrows at least 256 bytes of words into no more than that. Returns their new size, or 0 if it does not pay. */
export function narrowWords(words: usize, bytes: u32, width: u32, out: usize): u32 {
  return inline.always(narrow(words, bytes, width, false, out));
}

/** As `narrowWords`, for the offsets of some values. */
export function narrowOffsets(offsets: usize, bytes: u32, out: usize): u32 {
  return inline.always(narrow(offsets, bytes - 4, 4, true, out));
}

function widen(narrowed: usize, bytes: usize, areOffsets: bool, out: usize): void {
  const varying = load<u32>(narrowed, VARYING);
  const step = popcnt(varying);
  // A lane past the 16th gives a zero.
  v128.store(SHUFFLE, i8x16.splat(-1));
  for (let left = varying, kept = 0; left !== 0; left &= left - 1) store<u8>(SHUFFLE + ctz(left), kept++);
  const shuffle = v128.load(SHUFFLE);
  const shared = v128.and(v128.load(narrowed), i8x16.lt_s(shuffle, i8x16.splat(0)));
  const zeros = i32x4.splat(0);
  let total = v128.load32_splat(narrowed, FIRST_OFFSET);
  let from = narrowed + HEADER_BYTES;
  for (const end = out + bytes; out < end; out += 16) {
    let words = v128.or(i8x16.swizzle(v128.load(from), shuffle), shared);
    if (areOffsets) {
      words = i32x4.add(words, v128.shuffle<u32>(zeros, words, 3, 4, 5, 6));
      words = i32x4.add(i32x4.add(words, v128.shuffle<u32>(zeros, words, 2, 3, 4, 5)), total);
      total = v128.shuffle<u32>(words, words, 3, 3, 3, 3);
    }
    v128.store(out, words);
    from += step;
  }
}

/** Undoes `narrowWords`, into as many bytes as that was given. */
export function widenWords(narrowed: usize, bytes: u32, out: usize): void {
  inline.always(widen(narrowed, bytes, false, out));
}

/** Undoes `narrowOffsets`. */
export function widenOffsets(narrowed: usize, bytes: u32, out: usize): void {
  store<u32>(out, load<u32>(narrowed, FIRST_OFFSET));
  inline.always(widen(narrowed, bytes - 4, true, out + 4));
}
