// Parquet's RLE / bit-packed hybrid, decoded a batch at a time. The state is seven u32 at one address.
import { countSetBits } from "./bitmaps";
import { largestLane } from "./shared";

const NEXT: usize = 0;
const END: usize = 4;
const WIDTH: usize = 8;
const LEFT: usize = 12;
const PACKED: usize = 16;
/** The repeated value, or the address of a packed run. */
const RUN: usize = 20;
const TAKEN: usize = 24;

export function openHybrid(state: usize, bytes: usize, size: u32, width: u32): void {
  store<u32>(state, bytes, NEXT);
  store<u32>(state, bytes + size, END);
  store<u32>(state, width, WIDTH);
  store<u32>(state, 0, LEFT);
}

/** Moves to the next run. False if the data ends first. */
function nextRun(state: usize): bool {
  let at = load<u32>(state, NEXT);
  const end = load<u32>(state, END);
  const width = load<u32>(state, WIDTH);
  let header: u64 = 0;
  for (let shift: u64 = 0; ; shift += 7) {
    if (at >= end || shift > 28) return false;
    const byte = load<u8>(at++);
    header |= u64(byte & 127) << shift;
    if (byte < 128) break;
  }
  let count = header >> 1;
  if (header & 1) {
    // Some writers leave out the padding of the last group.
    const bytes = u32(min<u64>(count * width, end - at));
    count = width === 0 ? count << 3 : (u64(bytes) << 3) / width;
    store<u32>(state, at, RUN);
    at += bytes;
  } else {
    const bytes = (width + 7) >> 3;
    if (bytes > end - at) return false;
    store<u32>(state, u32(load<u64>(at) & ((u64(1) << (bytes << 3)) - 1)), RUN);
    at += bytes;
  }
  store<u32>(state, at, NEXT);
  store<u32>(state, u32(min<u64>(count, 0xffffffff)), LEFT);
  store<u32>(state, u32(header & 1), PACKED);
  store<u32>(state, 0, TAKEN);
  return true;
}

function unpackSlowly(packed: usize, first: u32, count: u32, width: u32, out: usize): u32 {
  const mask = (u64(1) << width) - 1;
  let bit = u64(first) * width;
  let largest: u32 = 0;
  for (const end = out + (count << 2); out < end; out += 4) {
    const value = u32((load<u64>(packed + usize(bit >> 3)) >> (bit & 7)) & mask);
    store<u32>(out, value);
    largest = max(largest, value);
    bit += width;
  }
  return largest;
}

/** For each lane, the four bytes that start with the one holding its first bit. */
function byteWindows(bits: v128): v128 {
  return i32x4.add(i32x4.mul(i32x4.shr_u(bits, 3), i32x4.splat(0x01010101)), i32x4.splat(0x03020100));
}

/** There is no shift by lane, so a multiplication moves every lane's value to bit 7. */
function aligners(bits: v128): v128 {
  const powers = i8x16(-128, 64, 32, 16, 8, 4, 2, 1, 0, 0, 0, 0, 0, 0, 0, 0);
  return i8x16.swizzle(powers, v128.or(v128.and(bits, i32x4.splat(7)), i32x4.splat(0x08080800)));
}

/** Unpacks groups of eight values of up to 25 bits, and returns the largest. */
function unpackGroups(packed: usize, groups: u32, width: u32, out: usize): u32 {
  const lowBits = i32x4.mul(i32x4(0, 1, 2, 3), i32x4.splat(width));
  const highBits = i32x4.add(lowBits, i32x4.splat((width << 2) & 7));
  const lowWindows = byteWindows(lowBits);
  const highWindows = byteWindows(highBits);
  const lowAligners = aligners(lowBits);
  const highAligners = aligners(highBits);
  const mask = i32x4.splat((1 << width) - 1);
  const half = width >> 1;
  let largest = i32x4.splat(0);
  for (const end = out + (groups << 5); out < end; out += 32) {
    const low = v128.and(i32x4.shr_u(i32x4.mul(i8x16.swizzle(v128.load(packed), lowWindows), lowAligners), 7), mask);
    const high = v128.and(
      i32x4.shr_u(i32x4.mul(i8x16.swizzle(v128.load(packed + half), highWindows), highAligners), 7),
      mask,
    );
    v128.store(out, low);
    v128.store(out, high, 16);
    largest = i32x4.max_u(largest, i32x4.max_u(low, high));
    packed += width;
  }
  return inline.always(largestLane(largest));
}

/** Unpacks `count` values from position `first`, and returns the largest. */
export function unpack(packed: usize, first: u32, count: u32, width: u32, out: usize): u32 {
  if (width > 25) return unpackSlowly(packed, first, count, width, out);
  const head = min<u32>(count, (8 - (first & 7)) & 7);
  const groups = (count - head) >> 3;
  const done = head + (groups << 3);
  const inHead = unpackSlowly(packed, first, head, width, out);
  const inGroups = unpackGroups(packed + ((first + head) >> 3) * width, groups, width, out + (head << 2));
  return max(max(inHead, inGroups), unpackSlowly(packed, first + done, count - done, width, out + (done << 2)));
}

function advance(state: usize, count: u32): void {
  store<u32>(state, load<u32>(state, LEFT) - count, LEFT);
  store<u32>(state, load<u32>(state, TAKEN) + count, TAKEN);
}

/**
 * Lists the runs of `count` values as packed-runs.ts keeps them, with bits counted from `base` and rows from `row`.
 * Returns how many, or -1 if there are more than `room`, the data ends early, or a repeated value reaches `limit`.
 */
export function listRuns(state: usize, count: u32, limit: u32, base: usize, row: u32, out: usize, room: u32): i32 {
  let listed: u32 = 0;
  for (const end = row + count; row < end; listed++, out += 12) {
    if (listed === room || !nextRun(state)) return -1;
    const run = load<u32>(state, RUN);
    const isPacked = load<u32>(state, PACKED) !== 0;
    if (!isPacked && run >= limit) return -1;
    row += min(end - row, load<u32>(state, LEFT));
    store<u32>(out, row);
    store<u32>(out, isPacked ? (run - u32(base)) << 3 : 0xffffffff, 4);
    store<u32>(out, isPacked ? load<u32>(state, WIDTH) : run, 8);
  }
  return listed;
}

/** Decodes `count` values as u32. Returns 0, 1 if the data ends early, or 2 if a value reaches `limit`. */
export function decodeHybrid(state: usize, count: u32, limit: u32, out: usize): u32 {
  while (count > 0) {
    if (load<u32>(state, LEFT) === 0 && !nextRun(state)) return 1;
    const taken = min(count, load<u32>(state, LEFT));
    const run = load<u32>(state, RUN);
    const end = out + (taken << 2);
    if (load<u32>(state, PACKED)) {
      if (unpack(run, load<u32>(state, TAKEN), taken, load<u32>(state, WIDTH), out) >= limit && taken > 0) return 2;
    } else {
      if (run >= limit && taken > 0) return 2;
      for (const lanes = i32x4.splat(run); out < end; out += 16) v128.store(out, lanes);
    }
    advance(state, taken);
    out = end;
    count -= taken;
  }
  return 0;
}

/** Each byte's own bit, in memory because V8 would rebuild a constant on every turn of a loop. */
const OWN_BITS = memory.data<u8>([1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128], 16);

/** Spreads 32 bits to bytes. */
function storeFlags(word: u32, ownBits: v128, out: usize): void {
  const bytes = i32x4.splat(word);
  const pairs = i8x16.shuffle(bytes, bytes, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7);
  const quads = i8x16.shuffle(pairs, pairs, 0, 1, 0, 1, 2, 3, 2, 3, 4, 5, 4, 5, 6, 7, 6, 7);
  v128.store(out, i8x16.abs(i8x16.eq(v128.and(v128.shuffle<u32>(quads, quads, 0, 0, 1, 1), ownBits), ownBits)));
  v128.store(out, i8x16.abs(i8x16.eq(v128.and(v128.shuffle<u32>(quads, quads, 2, 2, 3, 3), ownBits), ownBits)), 16);
}

/** Writes up to 64 levels as bytes, and returns how many are 1. */
function spreadLevels(word: u64, count: u32, ownBits: v128, out: usize): u32 {
  inline.always(storeFlags(u32(word), ownBits, out));
  inline.always(storeFlags(u32(word >> 32), ownBits, out + 32));
  return u32(popcnt(word << (64 - count)));
}

/** Writes a byte for each of `count` bits, from bit `first` on: 1 where the bit is `wanted`. */
export function flagBits(bitmap: usize, first: u32, count: u32, wanted: u32, out: usize): void {
  const ownBits = v128.load(OWN_BITS);
  for (let at: u32 = 0; at < count; at += 32) {
    const bits = u32(load<u64>(bitmap + ((first + at) >> 3)) >> (first & 7));
    inline.always(storeFlags(bits ^ (wanted - 1), ownBits, out + at));
  }
}

/** Decodes `count` one-bit levels as bytes. Returns how many are 1, or -1 if the data is damaged. */
export function decodeValidity(state: usize, count: u32, out: usize): i32 {
  const ownBits = v128.load(OWN_BITS);
  const end = load<u32>(state, END);
  let present: u32 = 0;
  while (count > 0) {
    if (load<u32>(state, LEFT) === 0) {
      // Scattered nulls make short runs of both kinds, in no order that a branch could foresee.
      let at = load<u32>(state, NEXT);
      while (count >= 64 && at + 9 <= end) {
        const header = u32(load<u8>(at));
        const packed = header & 1;
        const length = (header >> 1) << (3 * packed);
        const word = load<u64>(at, 1);
        if (u32(length - 1 >= 64) | u32(header >= 128) | (u32(u8(word) > 1) & ~packed)) break;
        present += inline.always(spreadLevels(select<u64>(word, -(word & 1), packed), length, ownBits, out));
        at += 1 + select<u32>(header >> 1, 1, packed);
        out += length;
        count -= length;
      }
      store<u32>(state, at, NEXT);
      if (count === 0) break;
      if (!nextRun(state)) return -1;
    }
    const taken = min(count, load<u32>(state, LEFT));
    const run = load<u32>(state, RUN);
    if (load<u32>(state, PACKED)) {
      const first = load<u32>(state, TAKEN);
      for (let at: u32 = 0; at < taken; at += 56) {
        const word = load<u64>(run + ((first + at) >> 3)) >> (first & 7);
        present += inline.always(spreadLevels(word, min<u32>(56, taken - at), ownBits, out + at));
      }
    } else {
      if (run > 1) return -1;
      const lanes = i8x16.splat(i8(run));
      for (let at: u32 = 0; at < taken; at += 32) {
        v128.store(out + at, lanes);
        v128.store(out + at, lanes, 16);
      }
      present += run * taken;
    }
    advance(state, taken);
    out += taken;
    count -= taken;
  }
  return present;
}

/** With the bits left over from the byte before, this many fit a word. */
const MOST_APPENDED: u32 = 56;

/** As `decodeValidity`, but sets a bit for each level that is 0, from bit `first` on. The state must be newly opened. */
export function decodeMissingBits(state: usize, count: u32, bitmap: usize, first: u32): i32 {
  const end = load<u32>(state, END);
  const last = first + count;
  // The byte that holds bit `first`, as far as that.
  let pending = u64(load<u8>(bitmap + (first >> 3)) & ((1 << (first & 7)) - 1));
  memory.fill(bitmap + (first >> 3), 0, (count >> 3) + 2);
  store<u8>(bitmap + (first >> 3), u8(pending));
  while (first < last) {
    let at = load<u32>(state, NEXT);
    while (first + 64 <= last && at + 9 <= end) {
      const header = u32(load<u8>(at));
      const packed = header & 1;
      const length = (header >> 1) << (3 * packed);
      const word = load<u64>(at, 1);
      // A run of present values sets no bit, so it may be longer than a word.
      const isOnes = u32(u8(word) === 1) & ~packed;
      if ((u32(length > MOST_APPENDED) & ~isOnes) | (header >> 7) | (u32(u8(word) > 1) & ~packed)) break;
      pending |= (select<u64>(~word, (word & 1) - 1, packed) & ((u64(1) << length) - 1)) << (first & 7);
      store<u64>(bitmap + (first >> 3), pending);
      const passed = ((first & 7) + length) & ~7;
      pending = select<u64>(pending >> passed, 0, passed < 64);
      at += 1 + select<u32>(header >> 1, 1, packed);
      first += length;
    }
    store<u32>(state, at, NEXT);
    if (!nextRun(state)) return -1;
    const run = load<u32>(state, RUN);
    const isPacked = load<u32>(state, PACKED) !== 0;
    const taken = min(last - first, load<u32>(state, LEFT));
    if (!isPacked && run > 1) return -1;
    for (let done: u32 = 0; done < taken && (isPacked || run === 0); done += MOST_APPENDED) {
      const word = isPacked ? ~load<u64>(run + (done >> 3)) : u64.MAX_VALUE;
      pending |= (word & ((u64(1) << min(MOST_APPENDED, taken - done)) - 1)) << (first & 7);
      store<u64>(bitmap + ((first + done) >> 3), pending);
      pending >>= MOST_APPENDED;
    }
    first += taken;
    pending = load<u8>(bitmap + (first >> 3));
  }
  return count - countSetBits(bitmap, last - count, last);
}
