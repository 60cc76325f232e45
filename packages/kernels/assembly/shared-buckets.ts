// Mixes a block of keys, and finds their home buckets in a table of key-table.ts.
import { mix64, mixBytes } from "./shared-keys";

export const BLOCK: u32 = 512;
export const MIXED = memory.data(BLOCK * 8 + 32, 16);
export const BUCKETS = memory.data(BLOCK * 4 + 16, 16);
export const LENGTHS = memory.data(BLOCK * 4 + 16, 16);
export const CACHED_BYTES: u32 = 1 << 19;
export const TOUCHED = memory.data(4);
/** In memory, because V8 would rebuild a constant on every turn of a loop. */
const MULTIPLIERS = memory.data<u32>([0x9e3779b1, 0x85ebca6b]);
/** Added to a stored length, so that the sum of several, from keys that share their mix, equals none. */
export const MARK: u32 = 1 << 29;

/** In a memory that threads share, each has a copy of the static arrays, this far from the first. */
declare const threadOffset: usize;

/** Where this thread has a static address. */
export function own(address: usize): usize {
  return ASC_FEATURE_THREADS ? address + threadOffset : address;
}

export let table: usize = 0;
export let tableEnd: usize = 0;

export function useBuckets(buckets: usize, bytes: u32): void {
  table = buckets;
  tableEnd = buckets + bytes;
}

export function nextBucket(bucket: usize, bytes: u32): usize {
  return bucket + bytes === tableEnd ? table : bucket + bytes;
}

/** WebAssembly cannot prefetch. Loading a block's buckets in the tightest of loops overlaps their cache misses. */
export function touchBuckets(count: u32): void {
  if (tableEnd - table < CACHED_BYTES) return;
  let touched: u32 = 0;
  for (let at: usize = 0; at < count << 2; at += 16) {
    const first = load<u32>(load<usize>(own(at), BUCKETS)) | load<u32>(load<usize>(own(at), BUCKETS + 4));
    touched |= first | load<u32>(load<usize>(own(at), BUCKETS + 8)) | load<u32>(load<usize>(own(at), BUCKETS + 12));
  }
  store<u32>(own(TOUCHED), touched);
}

/** Loads from the bucket after this one, if this one is full. */
export function touchOverflow(bucket: usize, bucketBytes: u32): u32 {
  const last = bucket + bucketBytes - 4;
  return load<u32>(last + (u32(load<u32>(last) !== 0) << 2));
}

export function oddLanes(low: v128, high: v128): v128 {
  return v128.shuffle<u32>(low, high, 1, 3, 5, 7);
}

/** The home buckets of four keys. */
function bucketsOf(topBits: v128, buckets: v128, count: v128, shift: i32): v128 {
  const low = i64x2.extmul_low_i32x4_u(topBits, count);
  const scaled = inline.always(oddLanes(low, i64x2.extmul_high_i32x4_u(topBits, count)));
  return i32x4.add(buckets, i32x4.shl(scaled, shift));
}

export function locateNarrow(keys: usize, count: u32): void {
  const first = v128.load32_splat(MULTIPLIERS);
  const second = v128.load32_splat(MULTIPLIERS, 4);
  const buckets = i32x4.splat(i32(table));
  const bucketCount = i32x4.splat(i32((tableEnd - table) >> 5));
  for (let at: usize = 0; at < count << 2; at += 16) {
    const lanes = i32x4.mul(v128.load(keys + at), first);
    const mixed = i32x4.mul(v128.xor(lanes, i32x4.shr_u(lanes, 15)), second);
    v128.store(own(at), mixed, MIXED);
    v128.store(own(at), inline.always(bucketsOf(mixed, buckets, bucketCount, 5)), BUCKETS);
  }
}

export function mixWords(keys: usize, count: u32): void {
  for (let at: usize = 0; at < count << 3; at += 8)
    store<u64>(own(at), inline.always(mix64(load<u64>(keys + at))), MIXED);
  for (let at: usize = 0; at < count << 2; at += 16) v128.store(own(at), i32x4.splat(MARK + 8), LENGTHS);
}

/** Returns whether any is longer than 8 bytes. */
export function mixByteArrays(offsets: usize, bytes: usize, count: u32): bool {
  let longest: u32 = 0;
  for (let at: usize = 0, start = load<u32>(offsets); at < count << 2; at += 4) {
    const end = load<u32>(offsets + at, 4);
    store<u32>(own(at), end - start + MARK, LENGTHS);
    store<u64>(own(at << 1), inline.always(mixBytes(bytes + start, end - start)), MIXED);
    longest = max(longest, end - start);
    start = end;
  }
  return longest > 8;
}

export function locateWide(count: u32): void {
  const buckets = i32x4.splat(i32(table));
  const bucketCount = i32x4.splat(i32((tableEnd - table) >> 6));
  for (let at: usize = 0; at < count << 2; at += 16) {
    const topBits = inline.always(oddLanes(v128.load(own(at << 1), MIXED), v128.load(own((at << 1) + 16), MIXED)));
    v128.store(own(at), inline.always(bucketsOf(topBits, buckets, bucketCount, 6)), BUCKETS);
  }
}

/** A bit for each slot of a wide bucket that is empty. */
function emptySlots(bucket: usize): u32 {
  return i32x4.bitmask(i32x4.eq(inline.always(oddLanes(v128.load(bucket, 32), v128.load(bucket, 48))), i32x4.splat(0)));
}

/** A bit for each that is empty, or has the mixed key. */
export function wideCandidates(bucket: usize, wanted: v128): u32 {
  const same = inline.always(oddLanes(i64x2.eq(v128.load(bucket), wanted), i64x2.eq(v128.load(bucket, 16), wanted)));
  return i32x4.bitmask(same) | inline.always(emptySlots(bucket));
}

/** The same for a narrow bucket. */
export function narrowCandidates(bucket: usize, wanted: v128): u32 {
  return i32x4.bitmask(v128.or(i32x4.eq(v128.load(bucket), wanted), i32x4.eq(v128.load(bucket, 16), i32x4.splat(0))));
}
