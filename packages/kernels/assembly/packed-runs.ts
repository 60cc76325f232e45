// Gathers pages of dictionary indices without unpacking them, in a batch that is described by the u32 below.
// Each run is three u32: the row that it ends before, its first bit or `REPEATED_RUN`, and its width or its index.
import { decodeHybrid, listRuns, openHybrid, unpack } from "./hybrid-decode";
import { isValid } from "./shared";
import { countValid } from "./validity";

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

/** Adds a page's values, which start with their bit width. Returns 0, or a failure as `addFlatPage` does. */
export function addPackedPage(batch: usize, page: usize, size: u32, count: u32, limit: u32): u32 {
  const width = size > 0 ? u32(load<u8>(page)) : 0;
  if (width > 32) return BAD_WIDTH;
  const room = load<u32>(batch, RUN_ROOM) - load<u32>(batch, RUN_COUNT);
  if (room === 0) return TOO_LONG;
  const runs = load<usize>(batch, RUNS) + 12 * load<u32>(batch, RUN_COUNT);
  const start = load<u32>(batch, BYTE_COUNT);
  const target = load<usize>(batch, BYTES) + start;
  const rows = load<u32>(batch, ROWS);
  openHybrid(HYBRID, page + 1, max<u32>(size, 1) - 1, width);
  let listed = size <= count << 2 ? listRuns(HYBRID, count, limit, page - start, rows, runs, room) : -1;
  if (listed >= 0) memory.copy(target, page, size);
  else {
    // It is damaged, or smaller unpacked, or has too many runs. Unpacked, it is one run of 32 bits a value.
    openHybrid(HYBRID, page + 1, max<u32>(size, 1) - 1, width);
    const failure = decodeHybrid(HYBRID, count, limit, target);
    if (failure || count === 0) return failure;
    store<u32>(runs, rows + count);
    store<u32>(runs, start << 3, 4);
    store<u32>(runs, 32, 8);
    listed = 1;
    size = count << 2;
  }
  store<u32>(batch, load<u32>(batch, RUN_COUNT) + listed, RUN_COUNT);
  store<u32>(batch, start + ((size + 3) & ~3), BYTE_COUNT);
  store<u32>(batch, rows + count, ROWS);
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

/**
 * Writes the index of each of some ascending rows, or `limit` for one that is missing. The runs have only the rows that
 * are valid. Returns false if an index is out of range.
 */
export function pickFromRuns(
  runs: usize,
  bytes: usize,
  valid: usize,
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
    place += valid ? countValid(valid + counted, row - counted) : row - counted;
    counted = row;
    let index = limit;
    if (isValid(valid, row)) {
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
