// The module that runs in a memory which threads share. They fill a table of key-table.ts or direct-index.ts side by side,
// and then probe it with its usual kernels.
import { at32, copyWide, equalBytes, F64, I64 } from "./shared";
import {
  BLOCK,
  BUCKETS,
  LENGTHS,
  locateNarrow,
  locateWide,
  MARK,
  MIXED,
  mixByteArrays,
  mixWords,
  narrowCandidates,
  nextBucket,
  own,
  TOUCHED,
  touchBuckets,
  touchOverflow,
  wideCandidates,
} from "./shared-buckets";
import { wholeAt } from "./shared-keys";

export { probeDirect, useDirectIndex } from "./direct-index";
export { probeNarrow, probeWide, useKeyTable } from "./key-table";

const PAGE_BYTES: u32 = 4096;
const TOUCHED_RECORDS: u32 = 128;

/** As `touchBuckets`, for the bucket after each home bucket that is full. */
function touchOverflows(count: u32, bucketBytes: u32): void {
  let touched: u32 = 0;
  for (let at: usize = 0; at < count << 2; at += 4)
    touched |= inline.always(touchOverflow(load<usize>(own(at), BUCKETS), bucketBytes));
  store<u32>(own(TOUCHED), touched);
}

/**
 * Enters the block's key at `at`, unless it is there. A slot goes to the thread that sets its number, which then writes
 * the key. A long key is at `key`, and the others' addresses are listed in `starts`.
 */
function enterAs<T>(at: usize, number: u32, key: usize, starts: usize): bool {
  const half: u32 = 4 * sizeof<T>();
  const isWide = sizeof<T>() === 8;
  const mixed = load<T>(own(isWide ? at << 1 : at), MIXED);
  const wanted = v128.splat<T>(mixed);
  const length: u32 = isWide ? load<u32>(own(at), LENGTHS) : 0;
  let bucket = load<usize>(own(at), BUCKETS);
  while (true) {
    let stops = isWide
      ? inline.always(wideCandidates(bucket, wanted))
      : inline.always(narrowCandidates(bucket, wanted));
    for (; stops !== 0; stops &= stops - 1) {
      const slot = bucket + ctz(stops) * sizeof<T>();
      const held = atomic.cmpxchg<u32>(slot + half + sizeof<T>() - 4, 0, number + 1);
      if (held === 0) {
        store<T>(slot, mixed);
        if (isWide) store<u32>(slot + half, length);
        return true;
      }
      if (load<T>(slot) !== mixed || (isWide && load<u32>(slot + half) !== length)) continue;
      if (length <= MARK + 8 || equalBytes(key, at32(starts, held - 1), length - MARK)) return false;
    }
    bucket = inline.always(nextBucket(bucket, 2 * half));
  }
}

/**
 * Enters keys under the numbers from `first` on, and returns how many of them were not there yet. Byte arrays must
 * already lie where they will stay, and their addresses go into `starts`.
 */
export function enterKeys(width: u32, offsets: usize, keys: usize, count: u32, first: u32, starts: usize): u32 {
  let entered: u32 = 0;
  for (let done: u32 = 0; done < count; done += BLOCK) {
    const taken = min(count - done, BLOCK);
    if (width === 4) locateNarrow(keys + (done << 2), taken);
    else {
      if (offsets) mixByteArrays(offsets + (done << 2), keys, taken);
      else mixWords(keys + (done << 3), taken);
      locateWide(taken);
    }
    touchBuckets(taken);
    touchOverflows(taken, width === 4 ? 32 : 64);
    for (let row = done; row < done + taken; row++) {
      const at = (row - done) << 2;
      const key: usize = offsets ? keys + at32(offsets, row) : 0;
      if (offsets) store<u32>(starts + ((first + row) << 2), key);
      entered += u32(
        width === 4
          ? inline.always(enterAs<u32>(at, first + row, 0, 0))
          : inline.always(enterAs<u64>(at, first + row, key, starts)),
      );
    }
  }
  return entered;
}

function enterDirectAs<T>(keys: usize, count: u32, first: u32, index: usize, firstKey: i64, slots: u32): u32 {
  let entered: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const slot = u64(inline.always(wholeAt<T>(keys + row * sizeof<T>())) - firstKey);
    if (slot < slots) entered += u32(atomic.cmpxchg<u32>(index + (u32(slot) << 2), 0, first + row + 1) === 0);
  }
  return entered;
}

/** As `enterKeys`, for a direct index. A key that is out of its range is left out. */
export function enterDirect(
  storage: u32,
  keys: usize,
  count: u32,
  first: u32,
  index: usize,
  firstKey: f64,
  slots: u32,
): u32 {
  if (storage < I64) return enterDirectAs<i32>(keys, count, first, index, i64(firstKey), slots);
  if (storage === F64) return enterDirectAs<f64>(keys, count, first, index, i64(firstKey), slots);
  return enterDirectAs<i64>(keys, count, first, index, i64(firstKey), slots);
}

/** Copies the records that `rows` number, end to end. It loads from each first, so that their cache misses overlap. */
export function copyRecords(rows: usize, count: u32, recordBytes: u32, records: usize, out: usize): void {
  for (let first: u32 = 0; first < count; first += TOUCHED_RECORDS) {
    const end = min(count, first + TOUCHED_RECORDS);
    let touched: u32 = 0;
    for (let line: u32 = 0; line < recordBytes + 63; line += 64) {
      const field = records + min(line, recordBytes - 1);
      for (let row = first; row < end; row++) touched |= load<u8>(field + at32(rows, row) * recordBytes);
    }
    store<u32>(own(TOUCHED), touched);
    for (let row = first; row < end; row++, out += recordBytes)
      inline.always(copyWide(out, records + at32(rows, row) * recordBytes, recordBytes));
  }
}

/** Writes to each page without changing it. One that is read first faults twice, and the second interrupts every thread. */
export function touchPages(start: usize, bytes: u32): void {
  for (let at: u32 = 0; at < bytes; at += PAGE_BYTES) atomic.cmpxchg<u32>(start + at, 0, 0);
}

/** The size of the static arrays. */
export function staticBytes(): usize {
  return __heap_base;
}
