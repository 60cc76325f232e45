// Gathers pages of dictionary indices without unpacking them, in a batch that is described by the u32 below.
// Each run is three u32: the row that it ends before, its first bit or `REPEATED_RUN`, and its width or its index.
import { countSetBits } from "./bitmaps";
import { histogram } from "./gather";
import { decodeHybrid, listRuns, openHybrid, unpack } from "./hybrid-decode";

const RUNS: usize = 0;
const RUN_COUNT: usize = 4;
const RUN_ROOM: usize = 8;
/** There are four bytes for each row. */
const BYTES: usize = 12;
const BYTE_COUNT: usize = 16;
const ROWS: usize = 20;

const REPEATED_RUN: u32 = 0xffffffff;
const BAD_WIDTH: u32 = 4;
const TOO_LONG: u32 = 5;

const HYBRID = memory.data(32, 16);

/** Where the next page is kept. One that is put there, in at most four bytes a row, is not copied. */
export function nextPackedPage(batch: usize): usize {
  return load<usize>(batch, BYTES) + load<u32>(batch, BYTE_COUNT);
}

function advance(batch: usize, runs: u32, end: usize, count: u32): void {
  store<u32>(batch, load<u32>(batch, RUN_COUNT) + runs, RUN_COUNT);
  store<u32>(batch, (u32(end - load<usize>(batch, BYTES)) + 3) & ~3, BYTE_COUNT);
  store<u32>(batch, load<u32>(batch, ROWS) + count, ROWS);
}

function nextRuns(batch: usize): usize {
  return load<usize>(batch, RUNS) + 12 * load<u32>(batch, RUN_COUNT);
}

function openPage(page: usize, size: u32): bool {
  const width = size > 0 ? u32(load<u8>(page)) : 0;
  openHybrid(HYBRID, page + 1, max<u32>(size, 1) - 1, width);
  return width <= 32;
}

/** As `addPackedPage`, for values that are among the batch's bytes. False if they are damaged, or have too many runs. */
export function keepPackedPage(batch: usize, page: usize, size: u32, count: u32, limit: u32): bool {
  if (!openPage(page, size)) return false;
  const room = load<u32>(batch, RUN_ROOM) - load<u32>(batch, RUN_COUNT);
  const listed = listRuns(
    HYBRID,
    count,
    limit,
    load<usize>(batch, BYTES),
    load<u32>(batch, ROWS),
    nextRuns(batch),
    room,
  );
  if (listed >= 0) advance(batch, listed, page + size, count);
  return listed >= 0;
}

/** Adds a page's values, which start with their bit width. Returns 0, or a failure as `addFlatPage` does. */
export function addPackedPage(batch: usize, page: usize, size: u32, count: u32, limit: u32): u32 {
  const target = nextPackedPage(batch);
  if (size <= count << 2) {
    memory.copy(target, page, size);
    if (keepPackedPage(batch, target, size, count, limit)) return 0;
  }
  // Unpacked, it is one run of 32 bits a value.
  if (!openPage(page, size)) return BAD_WIDTH;
  if (load<u32>(batch, RUN_COUNT) === load<u32>(batch, RUN_ROOM)) return TOO_LONG;
  const failure = decodeHybrid(HYBRID, count, limit, target);
  if (failure || count === 0) return failure;
  const run = nextRuns(batch);
  store<u32>(run, load<u32>(batch, ROWS) + count);
  store<u32>(run, load<u32>(batch, BYTE_COUNT) << 3, 4);
  store<u32>(run, 32, 8);
  advance(batch, 1, target + (count << 2), count);
  return 0;
}

/** Returns the largest index. Each packed run must start on a byte. */
export function unpackRuns(runs: usize, runCount: u32, bytes: usize, out: usize): u32 {
  let largest: u32 = 0;
  let row: u32 = 0;
  for (const last = runs + 12 * runCount; runs < last; runs += 12) {
    const end = load<u32>(runs);
    const bit = load<u32>(runs, 4);
    const third = load<u32>(runs, 8);
    if (bit === REPEATED_RUN) for (; row < end; row++) store<u32>(out + (row << 2), third);
    else largest = max(largest, unpack(bytes + (bit >> 3), 0, end - row, third, out + (row << 2)));
    row = end;
  }
  return largest;
}

/** Few enough to stay in the processor's first cache. */
const BLOCK: u32 = 4096;
const UNPACKED = memory.data(4 * BLOCK + 64, 16);

/** Adds one to `counts[index]` for each index. Returns false if one is out of range. Each packed run must start on a byte. */
export function countRuns(runs: usize, runCount: u32, bytes: usize, limit: u32, counts: usize): bool {
  let row: u32 = 0;
  let waiting: u32 = 0;
  for (const last = runs + 12 * runCount; runs < last; runs += 12) {
    const length = load<u32>(runs) - row;
    const bit = load<u32>(runs, 4);
    const third = load<u32>(runs, 8);
    row += length;
    if (bit === REPEATED_RUN) {
      store<u32>(counts + (third << 2), load<u32>(counts + (third << 2)) + length);
      continue;
    }
    for (let done: u32 = 0; done < length; done += BLOCK) {
      const taken = min(length - done, BLOCK);
      if (waiting + taken > BLOCK) {
        histogram(UNPACKED, waiting, counts, limit);
        waiting = 0;
      }
      if (unpack(bytes + (bit >> 3), done, taken, third, UNPACKED + (waiting << 2)) >= limit) return false;
      waiting += taken;
    }
  }
  histogram(UNPACKED, waiting, counts, limit);
  return true;
}

/**
 * Writes the index of each of some ascending rows, or `limit` for one whose bit is set in `missing`. The runs have only
 * the other rows. Returns false if an index is out of range.
 */
export function pickFromRuns(
  runs: usize,
  bytes: usize,
  missing: usize,
  limit: u32,
  rows: usize,
  count: u32,
  out: usize,
): bool {
  let counted: u32 = 0;
  let place: u32 = 0;
  let runStart: u32 = 0;
  for (let at: usize = 0; at < count << 2; at += 4) {
    const row = load<u32>(rows + at);
    place += row - counted - (missing ? countSetBits(missing, counted, row) : 0);
    counted = row;
    let index = limit;
    if (!missing || !(load<u8>(missing + (row >> 3)) & (1 << (row & 7)))) {
      for (; load<u32>(runs) <= place; runs += 12) runStart = load<u32>(runs);
      index = load<u32>(runs, 8);
      if (load<u32>(runs, 4) !== REPEATED_RUN) {
        const bit = load<u32>(runs, 4) + (place - runStart) * index;
        index = u32((load<u64>(bytes + (bit >> 3)) >> (bit & 7)) & ((u64(1) << index) - 1));
      }
      if (index >= limit) return false;
    }
    store<u32>(out + at, index);
  }
  return true;
}
