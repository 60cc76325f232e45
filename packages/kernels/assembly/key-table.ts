// Open-addressing tables from a key to its number, in order of arrival. They hold each key mixed by a bijection,
// so keys of up to 8 bytes are compared without leaving the table, which is an array of buckets of four slots:
//   narrow (4-byte keys): four mixed keys, then their four numbers + 1
//   wide: four mixed u64, then for each its marked length and its number + 1
// A bucket's position follows the top bits of the mixed key, so growing a table reads and writes it in order.
//
// A block of keys is first matched against its home buckets, with no branch. That settles most keys, and only
// the rest are searched for one by one.
import { negativeRows } from "./gather";
import { at32, copyWide, equalBytes, isValid } from "./shared";
import {
  BLOCK,
  BUCKETS,
  CACHED_BYTES,
  LENGTHS,
  locateNarrow,
  locateWide,
  MARK,
  MIXED,
  mixByteArrays,
  mixWords,
  narrowCandidates,
  nextBucket,
  oddLanes,
  own,
  TOUCHED,
  table,
  tableEnd,
  touchBuckets,
  touchOverflow,
  useBuckets,
  wideCandidates,
} from "./shared-buckets";
import { markMissing } from "./validity";

const UNSETTLED = memory.data(BLOCK * 4 + 16, 16);
const KEPT_KEYS = memory.data(BLOCK * 4, 16);
const NUMBERS = memory.data(BLOCK * 4 + 16, 16);

/** The table being probed. In memory, these leave the registers to the inner loops. */
let size: u32 = 0;
let capacity: u32 = 0;
let keyStore: usize = 0;
let offsetStore: usize = 0;

/**
 * Chooses the table that the probes act on: buckets of `bytes` in all, which hold `keys` keys of `room`. Fixed-width
 * keys need no `store`.
 */
export function useKeyTable(buckets: usize, bytes: u32, keys: u32, room: u32, offsets: usize, store: usize): void {
  useBuckets(buckets, bytes);
  size = keys;
  capacity = room;
  offsetStore = offsets;
  keyStore = store;
}

export function keyTableSize(): u32 {
  return size;
}

/** As `touchBuckets`, for the bucket after each unsettled key's, if that is full. */
function touchOverflows(unsettled: u32, bucketBytes: u32): void {
  if (tableEnd - table < CACHED_BYTES) return;
  let touched: u32 = 0;
  for (let next: usize = 0; next < unsettled << 2; next += 4) {
    const bucket = load<usize>(own(load<u32>(own(next), UNSETTLED) << 2), BUCKETS);
    touched |= inline.always(touchOverflow(bucket, bucketBytes));
  }
  store<u32>(own(TOUCHED), touched);
}

/** A lone key, as a served row has, goes straight to the search. Returns whether it is there to be searched for. */
function listAlone(valid: usize, out: usize): u32 {
  store<u32>(own(UNSETTLED), 0);
  store<i32>(out, -1);
  return u32(isValid(valid, 0));
}

/** Lists the block's keys that are present, and were not in their home buckets. Returns their number. */
function listUnsettled(valid: usize, count: u32, out: usize): u32 {
  if (valid === 0) return negativeRows(out, count, own(UNSETTLED));
  for (let row: u32 = 0; row < count; row += 4) {
    const flags = i32x4.extend_low_i16x8_u(i16x8.extend_low_i8x16_u(v128.load32_zero(valid + row)));
    v128.store(out + (row << 2), v128.and(v128.load(out + (row << 2)), i32x4.neg(flags)));
  }
  const unsettled = negativeRows(out, count, own(UNSETTLED));
  markMissing(valid, count, out);
  return unsettled;
}

/** Adds up the halves of each of two vectors. */
function sumHalves(first: v128, second: v128): v128 {
  return i32x4.add(v128.shuffle<u64>(first, second, 0, 2), v128.shuffle<u64>(first, second, 1, 3));
}

/** The number + 1 of the block's key at `at`, in one lane, if it is in its home bucket. */
function matchNarrow(at: usize): v128 {
  const bucket = load<usize>(own(at), BUCKETS);
  return v128.and(i32x4.eq(v128.load(bucket), v128.load32_splat(own(at), MIXED)), v128.load(bucket, 16));
}

function settleNarrow(count: u32, out: usize): void {
  for (let at: usize = 0; at < count << 2; at += 16) {
    const low = inline.always(sumHalves(inline.always(matchNarrow(at)), inline.always(matchNarrow(at + 4))));
    const high = inline.always(sumHalves(inline.always(matchNarrow(at + 8)), inline.always(matchNarrow(at + 12))));
    const found = i32x4.add(v128.shuffle<u32>(low, high, 0, 2, 4, 6), inline.always(oddLanes(low, high)));
    v128.store(out + at, i32x4.add(found, i32x4.splat(-1)));
  }
}

function searchNarrow(keys: usize, unsettled: u32, adding: bool, out: usize): void {
  const keysKept = keyStore;
  let total = size;
  for (let next: usize = 0; next < unsettled << 2; next += 4) {
    const at = load<u32>(own(next), UNSETTLED) << 2;
    const wanted = v128.load32_splat(own(at), MIXED);
    let bucket = load<usize>(own(at), BUCKETS);
    let stops = inline.always(narrowCandidates(bucket, wanted));
    while (stops === 0) {
      bucket = inline.always(nextBucket(bucket, 32));
      stops = inline.always(narrowCandidates(bucket, wanted));
    }
    const slot = bucket + (ctz(stops) << 2);
    let found = load<u32>(slot, 16);
    if (found === 0 && adding) {
      if (keysKept) store<u32>(keysKept + (total << 2), load<u32>(keys + at));
      found = ++total;
      store<u32>(slot, load<u32>(own(at), MIXED));
      store<u32>(slot, found, 16);
    }
    store<u32>(out + at, found - 1);
  }
  size = total;
}

/**
 * Writes the number of each 4-byte key, or -1 if it is missing or unknown. When `adding`, unknown keys join the table,
 * and it stops before a block that there might be no room for. Returns the number of keys done.
 */
export function probeNarrow(keys: usize, valid: usize, count: u32, adding: bool, out: usize): u32 {
  for (let first: u32 = 0; first < count; first += BLOCK) {
    const taken = min(count - first, BLOCK);
    if (adding && size + taken > capacity) return first;
    locateNarrow(keys, taken);
    if (count > 1) {
      touchBuckets(taken);
      settleNarrow(taken, out);
    }
    const unsettled = count > 1 ? listUnsettled(valid ? valid + first : 0, taken, out) : listAlone(valid, out);
    touchOverflows(unsettled, 32);
    searchNarrow(keys, unsettled, adding, out);
    keys += 4 * BLOCK;
    out += 4 * BLOCK;
  }
  return count;
}

function matchWide(at: usize): v128 {
  const bucket = load<usize>(own(at), BUCKETS);
  const wanted = v128.load64_splat(own(at << 1), MIXED);
  const first = v128.and(i64x2.eq(v128.load(bucket), wanted), v128.load(bucket, 32));
  return i32x4.add(first, v128.and(i64x2.eq(v128.load(bucket, 16), wanted), v128.load(bucket, 48)));
}

function settleWide(count: u32, out: usize): void {
  for (let at: usize = 0; at < count << 2; at += 16) {
    const low = inline.always(sumHalves(inline.always(matchWide(at)), inline.always(matchWide(at + 4))));
    const high = inline.always(sumHalves(inline.always(matchWide(at + 8)), inline.always(matchWide(at + 12))));
    const sameLength = i32x4.eq(v128.shuffle<u32>(low, high, 0, 2, 4, 6), v128.load(own(at), LENGTHS));
    v128.store(out + at, i32x4.add(v128.and(inline.always(oddLanes(low, high)), sameLength), i32x4.splat(-1)));
  }
}

/**
 * Long keys may share their mix, so their bytes decide. Offsets and then bytes are loaded first, to overlap their misses.
 * Returns whether all that were found are right.
 */
function confirmLongKeys(offsets: usize, bytes: usize, count: u32, out: usize): bool {
  const starts = offsetStore;
  const kept = keyStore;
  for (let at: usize = 0; at < count << 2; at += 4)
    store<u32>(own(at), kept + at32(starts, max<i32>(0, load<i32>(out + at))), KEPT_KEYS);
  let touched: u32 = 0;
  for (let at: usize = 0; at < count << 2; at += 4) {
    const start = load<usize>(own(at), KEPT_KEYS);
    touched |= load<u8>(start) | load<u8>(start, 47);
  }
  store<u32>(own(TOUCHED), touched);
  let areRight = true;
  for (let row: u32 = 0; row < count; row++) {
    const found = i32(at32(out, row));
    if (found < 0) continue;
    const start = at32(offsets, row);
    const length = at32(offsets, row + 1) - start;
    if (inline.always(equalBytes(bytes + start, load<usize>(own(row << 2), KEPT_KEYS), length))) continue;
    store<i32>(out + (row << 2), -1);
    areRight = false;
  }
  return areRight;
}

function addWide(slot: usize, mixed: u64, key: usize, length: u32): u32 {
  if (offsetStore) {
    const start = at32(offsetStore, size);
    inline.always(copyWide(keyStore + start, key, length));
    store<u32>(offsetStore + (size << 2), start + length, 4);
  } else if (keyStore) store<u64>(keyStore + (size << 3), load<u64>(key));
  store<u64>(slot, mixed);
  store<u32>(slot, length + MARK, 32);
  store<u32>(slot, ++size, 36);
  return size;
}

/** Unless it `compares` the bytes of long keys, it takes the first with the same mix and length. */
function searchWide(offsets: usize, keys: usize, unsettled: u32, adding: bool, compares: bool, out: usize): void {
  for (let next: usize = 0; next < unsettled << 2; next += 4) {
    const at = load<u32>(own(next), UNSETTLED) << 2;
    const mixed = load<u64>(own(at << 1), MIXED);
    const key = keys + (offsets ? load<u32>(offsets + at) : at << 1);
    const length = load<u32>(own(at), LENGTHS) - MARK;
    const wanted = i64x2.splat(mixed);
    let bucket = load<usize>(own(at), BUCKETS);
    let found: u32;
    for (let stops = inline.always(wideCandidates(bucket, wanted)); ; stops &= stops - 1) {
      while (stops === 0) {
        bucket = inline.always(nextBucket(bucket, 64));
        stops = inline.always(wideCandidates(bucket, wanted));
      }
      const slot = bucket + (ctz(stops) << 3);
      found = load<u32>(slot, 36);
      if (found === 0) {
        if (adding) found = inline.always(addWide(slot, mixed, key, length));
        break;
      }
      if (load<u32>(slot, 32) !== length + MARK) continue;
      if (length <= 8 || !compares || equalBytes(key, keyStore + at32(offsetStore, found - 1), length)) break;
    }
    store<u32>(out + at, found - 1);
  }
}

/** As `probeNarrow`, for 8-byte keys or, given `offsets`, byte arrays. */
export function probeWide(offsets: usize, keys: usize, valid: usize, count: u32, adding: bool, out: usize): u32 {
  for (let first: u32 = 0; first < count; first += BLOCK) {
    const taken = min(count - first, BLOCK);
    if (adding && size + taken > capacity) return first;
    let anyLong = false;
    if (offsets) anyLong = mixByteArrays(offsets, keys, taken);
    else mixWords(keys, taken);
    locateWide(taken);
    if (count > 1) {
      touchBuckets(taken);
      settleWide(taken, out);
    }
    // A search waits for each key's bytes in turn. So a lookup leaves them all to be confirmed together.
    const confirmsLast = anyLong && !adding && count > 1;
    if (anyLong && adding && count > 1) confirmLongKeys(offsets, keys, taken, out);
    const flags: usize = valid ? valid + first : 0;
    const unsettled = count > 1 ? listUnsettled(flags, taken, out) : listAlone(valid, out);
    touchOverflows(unsettled, 64);
    searchWide(offsets, keys, unsettled, adding, !confirmsLast, out);
    if (confirmsLast && !confirmLongKeys(offsets, keys, taken, out))
      searchWide(offsets, keys, listUnsettled(flags, taken, out), false, true, out);
    if (offsets) offsets += 4 * BLOCK;
    else keys += 8 * BLOCK;
    out += 4 * BLOCK;
  }
  return count;
}

function rehashAs<T>(old: usize, oldEnd: usize): void {
  const half: u32 = 4 * sizeof<T>();
  const buckets = table;
  const count = u64(tableEnd - buckets) / (2 * half);
  for (; old < oldEnd; old += 2 * half) {
    for (let slot = old; slot < old + half && load<T>(slot + half) !== 0; slot += sizeof<T>()) {
      let target = buckets + usize((u64(load<u32>(slot + sizeof<T>() - 4)) * count) >> 32) * 2 * half;
      // Read one by one, since a vector load would wait for the store just before it.
      while (load<T>(target + 2 * half - sizeof<T>()) !== 0) target = inline.always(nextBucket(target, 2 * half));
      const numbers = target + half;
      const full =
        u32(load<T>(numbers) !== 0) +
        u32(load<T>(numbers, sizeof<T>()) !== 0) +
        u32(load<T>(numbers, 2 * sizeof<T>()) !== 0);
      store<T>(target + full * sizeof<T>(), load<T>(slot));
      store<T>(numbers + full * sizeof<T>(), load<T>(slot + half));
    }
  }
}

/** Moves the keys of an old table's buckets into the one in use, which is all zeros. */
export function rehash(old: usize, bytes: u32, wide: bool): void {
  if (wide) rehashAs<u64>(old, old + bytes);
  else rehashAs<u32>(old, old + bytes);
}

/** Enters the keys that the table in use has listed into its buckets, which are all zeros. Each is stored onto itself. */
export function hashListedKeys(wide: bool): void {
  const count = size;
  size = 0;
  for (let first: u32 = 0; first < count; first += BLOCK) {
    const taken = min(count - first, BLOCK);
    if (offsetStore) probeWide(offsetStore + (first << 2), keyStore, 0, taken, true, NUMBERS);
    else if (wide) probeWide(0, keyStore + (first << 3), 0, taken, true, NUMBERS);
    else probeNarrow(keyStore + (first << 2), 0, taken, true, NUMBERS);
  }
}

function unmixNarrow(mixed: u32): u32 {
  const spread = mixed * 0xa5cb9243;
  return (spread ^ (spread >> 15) ^ (spread >> 30)) * 0xe8b2f51;
}

function unmixWide(mixed: u64): u64 {
  const spread = mixed * 0x96de1b173f119089;
  const folded = (spread ^ (spread >> 29) ^ (spread >> 58)) * 0xf1de83e19937733d;
  return folded ^ (folded >> 32);
}

function recoverKeysAs<T>(out: usize): void {
  const half: u32 = 4 * sizeof<T>();
  for (let bucket = table; bucket < tableEnd; bucket += 2 * half) {
    for (let slot = bucket; slot < bucket + half && load<T>(slot + half) !== 0; slot += sizeof<T>()) {
      const key = sizeof<T>() === 4 ? u64(unmixNarrow(load<u32>(slot))) : unmixWide(load<u64>(slot));
      store<T>(out + (load<u32>(slot + half + sizeof<T>() - 4) - 1) * sizeof<T>(), key as T);
    }
  }
}

/** Writes the fixed-width keys of the table in use by number, by multiplying with the inverses of the mix's factors. */
export function recoverKeys(wide: bool, out: usize): void {
  if (wide) recoverKeysAs<u64>(out);
  else recoverKeysAs<u32>(out);
}
