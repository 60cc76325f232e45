// Open-addressing tables from a key to its number, in order of arrival. They hold each key mixed by a bijection,
// so keys of up to 8 bytes are compared without leaving the table, which is an array of 32-byte buckets:
//   narrow (4-byte keys): four mixed keys, then their four numbers + 1
//   wide: two mixed u64, then for each its length and its number + 1
// A bucket is searched with one SIMD comparison, so that probing has no branch to mispredict. Its position follows
// the top bits of the mixed key, so growing a table reads and writes it in order.
import { at32, compareBytes, copyWide, loadPrefix } from "./shared";

/** WebAssembly cannot prefetch. Instead a block's buckets are first all loaded, which overlaps their cache misses. */
const BLOCK: u32 = 512;
const MIXED = memory.data(BLOCK * 8 + 16, 16);
const BUCKETS = memory.data(BLOCK * 4 + 16, 16);
/** The table being probed. In memory, these leave the registers to the inner loops. */
let table: usize = 0;
let tableEnd: usize = 0;
let size: u32 = 0;
let keyStore: usize = 0;
let offsetStore: usize = 0;
const TOUCHED = memory.data(4);

function mix64(key: u64): u64 {
  key = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15;
  return (key ^ (key >> 29)) * 0xbf58476d1ce4e5b9;
}

function bucketOf(topBits: u32, buckets: usize, count: u64): usize {
  return buckets + (usize((u64(topBits) * count) >> 32) << 5);
}

function nextBucket(bucket: usize): usize {
  return bucket + 32 === tableEnd ? table : bucket + 32;
}

/** Finds the buckets of a block whose mixed keys are `width` bytes apart. */
function locate(count: u32, width: u32): void {
  const buckets = table;
  const bucketCount = u64(tableEnd - buckets) >> 5;
  let touched: u32 = 0;
  let topBits = MIXED + width - 4;
  for (let at: usize = 0; at < count << 2; at += 4) {
    const bucket = inline.always(bucketOf(load<u32>(topBits), buckets, bucketCount));
    store<u32>(BUCKETS + at, bucket);
    touched |= load<u32>(bucket);
    topBits += width;
  }
  store<u32>(TOUCHED, touched);
}

function mixNarrow(keys: usize, count: u32): void {
  for (let at: usize = 0; at < count << 2; at += 16) {
    const lanes = i32x4.mul(v128.load(keys + at), i32x4.splat(0x9e3779b1));
    v128.store(MIXED + at, i32x4.mul(v128.xor(lanes, i32x4.shr_u(lanes, 15)), i32x4.splat(0x85ebca6b)));
  }
}

/** The address of a mixed key in a narrow table, or of the empty place for it. */
function searchNarrow(bucket: usize, mixed: u32): usize {
  const wanted = i32x4.splat(mixed);
  while (true) {
    const stops = i32x4.bitmask(
      v128.or(i32x4.eq(v128.load(bucket), wanted), i32x4.eq(v128.load(bucket, 16), i32x4.splat(0))),
    );
    if (stops !== 0) return bucket + (ctz(stops) << 2);
    bucket = inline.always(nextBucket(bucket));
  }
}

function findNarrow(count: u32, out: usize): void {
  for (let at: usize = 0; at < count << 2; at += 4) {
    store<u32>(
      out + at,
      load<u32>(inline.always(searchNarrow(load<u32>(BUCKETS + at), load<u32>(MIXED + at))), 16) - 1,
    );
  }
}

function internNarrow(keys: usize, count: u32, out: usize): void {
  for (let at: usize = 0; at < count << 2; at += 4) {
    const slot = inline.always(searchNarrow(load<u32>(BUCKETS + at), load<u32>(MIXED + at)));
    let found = load<u32>(slot, 16);
    if (found === 0) {
      store<u32>(keyStore + (size << 2), load<u32>(keys + at));
      found = ++size;
      store<u32>(slot, load<u32>(MIXED + at));
      store<u32>(slot, found, 16);
    }
    store<u32>(out + at, found - 1);
  }
}

/** Chooses the table that the probes act on: `count` buckets that hold `keys` keys. */
export function useKeyTable(buckets: usize, count: u32, keys: u32, offsets: usize, bytes: usize): void {
  table = buckets;
  tableEnd = buckets + (count << 5);
  size = keys;
  offsetStore = offsets;
  keyStore = bytes;
}

/**
 * Writes the number of each 4-byte key, or -1 if it is unknown. When `adding`, unknown keys join the table, which
 * must have room. Returns its size.
 */
export function probeNarrow(keys: usize, count: u32, adding: bool, out: usize): u32 {
  for (let first: u32 = 0; first < count; first += BLOCK) {
    const taken = min(count - first, BLOCK);
    mixNarrow(keys + (first << 2), taken);
    locate(taken, 4);
    if (adding) internNarrow(keys + (first << 2), taken, out + (first << 2));
    else findNarrow(taken, out + (first << 2));
  }
  return size;
}

function mixWords(keys: usize, count: u32): void {
  for (let at: usize = 0; at < count << 3; at += 8) store<u64>(MIXED + at, inline.always(mix64(load<u64>(keys + at))));
}

/** Returns the longest length. */
function mixByteArrays(offsets: usize, bytes: usize, count: u32): u32 {
  let longest: u32 = 0;
  for (let at: usize = 0; at < count << 2; at += 4) {
    let key = bytes + load<u32>(offsets + at);
    let left = load<u32>(offsets + at, 4) - load<u32>(offsets + at);
    let state: u64 = left;
    longest = max(longest, left);
    for (; left > 8; left -= 8) {
      state = rotl<u64>((state ^ load<u64>(key)) * 0x9fb21c651e98df25, 29);
      key += 8;
    }
    store<u64>(
      MIXED + (at << 1),
      inline.always(mix64(state * 0x2545f4914f6cdd1d + inline.always(loadPrefix(key, left)))),
    );
  }
  return longest;
}

/** As `searchNarrow`, from any slot on. The caller checks the length, and the bytes of a long key. */
function searchWide(slot: usize, mixed: u64): usize {
  const wanted = i64x2.splat(mixed);
  let bucket = slot & ~31;
  let allowed = 3 << (u32(slot & 8) >> 3);
  while (true) {
    const stops =
      allowed &
      i64x2.bitmask(v128.or(i64x2.eq(v128.load(bucket), wanted), i64x2.eq(v128.load(bucket, 16), i64x2.splat(0))));
    if (stops !== 0) return bucket + (ctz(stops) << 3);
    bucket = inline.always(nextBucket(bucket));
    allowed = 3;
  }
}

/** Loads the stored bytes that a block's long keys will be compared with. */
function touchStoredKeys(count: u32): void {
  let touched: u32 = 0;
  for (let at: usize = 0; at < count << 2; at += 4) {
    const found = load<u32>(inline.always(searchWide(load<u32>(BUCKETS + at), load<u64>(MIXED + (at << 1)))), 20);
    touched |= load<u8>(keyStore + at32(offsetStore, found - u32(found !== 0)));
  }
  store<u32>(TOUCHED, touched);
}

function addWide(slot: usize, mixed: u64, key: usize, length: u32): u32 {
  if (offsetStore) {
    const start = at32(offsetStore, size);
    inline.always(copyWide(keyStore + start, key, length));
    store<u32>(offsetStore + (size << 2), start + length, 4);
  } else store<u64>(keyStore + (size << 3), load<u64>(key));
  store<u64>(slot, mixed);
  store<u32>(slot, length, 16);
  store<u32>(slot, ++size, 20);
  return size;
}

function probeWideBlock(offsets: usize, keys: usize, count: u32, adding: bool, out: usize): void {
  for (let at: usize = 0; at < count << 2; at += 4) {
    const mixed = load<u64>(MIXED + (at << 1));
    const key = keys + (offsets ? load<u32>(offsets + at) : u32(at) << 1);
    const length: u32 = offsets ? load<u32>(offsets + at, 4) - load<u32>(offsets + at) : 8;
    let slot = load<usize>(BUCKETS + at);
    let found: u32;
    for (; ; slot = slot & 8 ? nextBucket(slot - 8) : slot + 8) {
      slot = inline.always(searchWide(slot, mixed));
      found = load<u32>(slot, 20);
      if (found === 0) {
        if (adding) found = addWide(slot, mixed, key, length);
        break;
      }
      if (load<u32>(slot, 16) !== length) continue;
      if (length <= 8) break;
      if (compareBytes(key, length, keyStore + at32(offsetStore, found - 1), length) === 0) break;
    }
    store<u32>(out + at, found - 1);
  }
}

/** As `probeNarrow`, for 8-byte keys or, given `offsets`, byte arrays. */
export function probeWide(offsets: usize, keys: usize, count: u32, adding: bool, out: usize): u32 {
  for (let first: u32 = 0; first < count; first += BLOCK) {
    const taken = min(count - first, BLOCK);
    const blockOffsets = offsets ? offsets + (first << 2) : 0;
    const blockKeys = offsets ? keys : keys + (first << 3);
    let longest: u32 = 8;
    if (offsets) longest = mixByteArrays(blockOffsets, keys, taken);
    else mixWords(blockKeys, taken);
    locate(taken, 8);
    if (longest > 8 && size > 8192 && taken > 1) touchStoredKeys(taken);
    probeWideBlock(blockOffsets, blockKeys, taken, adding, out + (first << 2));
  }
  return size;
}

function rehashAs<T>(old: usize, oldEnd: usize): void {
  const buckets = table;
  const count = u64(tableEnd - buckets) >> 5;
  for (; old < oldEnd; old += 32) {
    for (let slot = old; slot < old + 16; slot += sizeof<T>()) {
      if (load<T>(slot, 16) === 0) break;
      let target = inline.always(bucketOf(load<u32>(slot + sizeof<T>() - 4), buckets, count));
      while (load<T>(target + 32 - sizeof<T>()) !== 0) target = inline.always(nextBucket(target));
      const numbers = v128.load(target, 16);
      const empty =
        sizeof<T>() === 4
          ? i32x4.bitmask(i32x4.eq(numbers, i32x4.splat(0)))
          : i64x2.bitmask(i64x2.eq(numbers, i64x2.splat(0)));
      target += ctz(empty) * sizeof<T>();
      store<T>(target, load<T>(slot));
      store<T>(target, load<T>(slot, 16), 16);
    }
  }
}

/** Moves the keys of an old table into the one in use, which is all zeros. */
export function rehash(old: usize, count: u32, wide: bool): void {
  if (wide) rehashAs<u64>(old, old + (count << 5));
  else rehashAs<u32>(old, old + (count << 5));
}
