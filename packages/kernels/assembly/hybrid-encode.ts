import { writeVarint } from "./shared";

/** 63 groups of eight: the longest packed run with a one-byte header. */
const BLOCK: u32 = 504;

/** Two neighbouring values, side by side in the low bits. */
function pair(values: usize, width: u64): u64 {
  return u64(load<u32>(values)) | (u64(load<u32>(values, 4)) << width);
}

function quad(values: usize, width: u64): u64 {
  return inline.always(pair(values, width)) | (inline.always(pair(values + 8, width)) << (width << 1));
}

function packSlowly(values: usize, count: u32, width: u32, out: usize): void {
  let pending: u64 = 0;
  let bits: u32 = 0;
  for (const end = values + (count << 2); values < end; values += 4) {
    pending |= u64(load<u32>(values)) << bits;
    bits += width;
    store<u64>(out, pending);
    out += bits >> 3;
    pending >>= bits & ~7;
    bits &= 7;
  }
}

/** Packs values in groups of eight, padding the last with zeros. Returns the address after them. */
export function pack(values: usize, count: u32, width: u32, out: usize): usize {
  const end = values + ((count & ~7) << 2);
  const wide = u64(width);
  if (width <= 8) {
    for (; values < end; values += 32) {
      store<u64>(out, inline.always(quad(values, wide)) | (inline.always(quad(values + 16, wide)) << (wide << 2)));
      out += width;
    }
  } else if (width < 16) {
    for (; values < end; values += 32) {
      const high = inline.always(quad(values + 16, wide));
      store<u64>(out, inline.always(quad(values, wide)) | (high << (wide << 2)));
      store<u64>(out, high >> (64 - (wide << 2)), 8);
      out += width;
    }
  } else if (width <= 28) {
    // A pair and the bits left over from the one before still fit a word.
    const step = width << 1;
    for (; values < end; values += 32) {
      let word = inline.always(pair(values, wide));
      store<u64>(out, word);
      word = (word >> (step & ~7)) | (inline.always(pair(values + 8, wide)) << (step & 7));
      store<u64>(out + (step >> 3), word);
      word = (word >> (((step & 7) + step) & ~7)) | (inline.always(pair(values + 16, wide)) << ((2 * step) & 7));
      store<u64>(out + ((2 * step) >> 3), word);
      word = (word >> ((((2 * step) & 7) + step) & ~7)) | (inline.always(pair(values + 24, wide)) << ((3 * step) & 7));
      store<u64>(out + ((3 * step) >> 3), word);
      out += width;
    }
  } else {
    packSlowly(values, count & ~7, width, out);
    out += (count >> 3) * width;
  }
  if ((count & 7) === 0) return out;
  memory.fill(out, 0, width);
  packSlowly(end, count & 7, width, out);
  return out + width;
}

function repeats(values: usize, count: u32): u32 {
  const first = load<u32>(values);
  let same: u32 = 1;
  while (same < count && load<u32>(values + (same << 2)) === first) same++;
  return same;
}

/** Encodes u32 values as runs, and returns the bytes written: at most `count * (width + 1) / 8 + 48`. */
export function encodeHybrid(values: usize, count: u32, width: u32, out: usize): u32 {
  const start = out;
  while (count > 0) {
    let taken = repeats(values, count);
    if (taken >= 64 || taken === count) {
      out = writeVarint(out, taken << 1);
      store<u32>(out, load<u32>(values));
      out += (width + 7) >> 3;
    } else {
      taken = min(count, BLOCK);
      store<u8>(out, (((taken + 7) >> 3) << 1) | 1);
      out = pack(values, taken, width, out + 1);
    }
    values += taken << 2;
    count -= taken;
  }
  return u32(out - start);
}

/** Encodes validity bytes as one-bit levels, and returns the bytes written: at most `count / 7 + 16`. */
export function encodeValidity(valid: usize, count: u32, out: usize): u32 {
  const start = out;
  if (valid === 0) {
    out = writeVarint(out, count << 1);
    store<u8>(out++, 1);
    return u32(out - start);
  }
  for (let done: u32 = 0; done < count; done += BLOCK) {
    const taken = min(count - done, BLOCK);
    const groups = (taken + 7) >> 3;
    store<u8>(out++, (groups << 1) | 1);
    for (let at: u32 = 0; at < taken; at += 16) {
      const bits = i8x16.bitmask(i8x16.shl(v128.load(valid + done + at), 7));
      store<u16>(out + (at >> 3), bits & ((1 << min<u32>(16, taken - at)) - 1));
    }
    out += groups;
  }
  return u32(out - start);
}
