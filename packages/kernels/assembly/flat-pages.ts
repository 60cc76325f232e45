// Decodes a flat column's pages into a batch, which is described by the u32 below at one address.
import { decodeByteArrays } from "./byte-arrays";
import { decodeHybrid, decodeMissingBits, decodeValidity, openHybrid } from "./hybrid-decode";
import { addPackedPage, keepPackedPage, nextPackedPage } from "./packed-runs";
import { readPageHeader } from "./page-header";
import { snappyDecompress } from "./snappy";
import { expand32, expand64 } from "./validity";

/** The width of PLAIN values, or `INDICES`, `BYTE_ARRAYS` or `PACKED_INDICES`. */
const KIND: usize = 0;
const ROWS: usize = 4;
const PRESENT: usize = 8;
/** The number of dictionary entries, or of bytes that there is room for. */
const LIMIT: usize = 12;
/** Values, indices or offsets, or a batch of packed-runs.ts. */
const VALUES: usize = 16;
/** 0 if the column is required. With `PACKED_INDICES`, a bitmap of the missing rows. */
const VALID: usize = 20;
/** The bytes of byte arrays, or room for a page's indices before they are spread. */
const EXTRA: usize = 24;
const INDICES: u32 = 0;
const BYTE_ARRAYS: u32 = 1;
const PACKED_INDICES: u32 = 2;

const ENDS_EARLY: u32 = 1;
const BAD_LEVELS: u32 = 3;
const BAD_WIDTH: u32 = 4;
const TOO_LONG: u32 = 5;

const RUNS = memory.data(32, 16);
const HEADER = memory.data(5 * 64, 16);

function addIndices(batch: usize, values: usize, size: u32, count: u32, present: u32, valid: usize): u32 {
  const out = load<usize>(batch, VALUES) + (load<u32>(batch, ROWS) << 2);
  const dense = present < count ? load<usize>(batch, EXTRA) : out;
  const width = size > 0 ? u32(load<u8>(values)) : 0;
  if (width > 32) return BAD_WIDTH;
  openHybrid(RUNS, values + 1, max<u32>(size, 1) - 1, width);
  const failure = decodeHybrid(RUNS, present, load<u32>(batch, LIMIT), dense);
  if (failure === 0 && present < count) expand32(dense, valid, count, load<u32>(batch, LIMIT), out);
  return failure;
}

function addPacked(batch: usize, body: usize, start: u32, size: u32, present: u32): u32 {
  const packed = load<usize>(batch, VALUES);
  const limit = load<u32>(batch, LIMIT);
  if (body !== nextPackedPage(packed)) return addPackedPage(packed, body + start, size - start, present, limit);
  return keepPackedPage(packed, body + start, size - start, present, limit) ? 0 : TOO_LONG;
}

function addPlain(batch: usize, values: usize, size: u32, count: u32, present: u32, valid: usize): u32 {
  const width = load<u32>(batch, KIND);
  const out = load<usize>(batch, VALUES) + load<u32>(batch, ROWS) * width;
  if (present * width > size) return ENDS_EARLY;
  if (present === count) memory.copy(out, values, count * width);
  else if (width === 4) expand32(values, valid, count, 0, out);
  else expand64(values, valid, count, out);
  return 0;
}

function addByteArrays(batch: usize, values: usize, size: u32, count: u32, present: u32, valid: usize): u32 {
  const offsets = load<usize>(batch, VALUES) + (load<u32>(batch, ROWS) << 2);
  if (size > load<u32>(batch, LIMIT) - load<u32>(offsets)) return TOO_LONG;
  const mask = present < count ? valid : 0;
  return decodeByteArrays(values, size, mask, count, offsets, load<usize>(batch, EXTRA)) < 0 ? ENDS_EARLY : 0;
}

/**
 * Adds a decompressed page, for whose rows there must be room. Its levels lie from `levelsStart` to `levelsEnd`, or
 * after their length if `levelsEnd` is -1. Returns 0, a failure of `decodeHybrid`, or one of those above.
 */
export function addFlatPage(batch: usize, body: usize, size: u32, count: u32, levelsStart: u32, levelsEnd: i32): u32 {
  const valid = load<usize>(batch, VALID) + load<u32>(batch, ROWS);
  let start = u32(max(levelsEnd, 0));
  let present = i32(count);
  const kind = load<u32>(batch, KIND);
  if (load<usize>(batch, VALID)) {
    if (levelsEnd < 0) {
      if (size < 4 || load<u32>(body) > size - 4) return TOO_LONG;
      levelsStart = 4;
      start = 4 + load<u32>(body);
    }
    openHybrid(RUNS, body + levelsStart, start - levelsStart, 1);
    present =
      kind === PACKED_INDICES
        ? decodeMissingBits(RUNS, count, load<usize>(batch, VALID), load<u32>(batch, ROWS))
        : decodeValidity(RUNS, count, valid);
    if (present < 0) return BAD_LEVELS;
  }
  let failure: u32;
  if (kind === INDICES) failure = addIndices(batch, body + start, size - start, count, present, valid);
  else if (kind === PACKED_INDICES) failure = addPacked(batch, body, start, size, present);
  else if (kind === BYTE_ARRAYS) failure = addByteArrays(batch, body + start, size - start, count, present, valid);
  else failure = addPlain(batch, body + start, size - start, count, present, valid);
  if (failure) return failure;
  store<u32>(batch, load<u32>(batch, ROWS) + count, ROWS);
  store<u32>(batch, load<u32>(batch, PRESENT) + present, PRESENT);
  return 0;
}

function field(row: u32, id: u32): f64 {
  return load<f64>(HEADER + (row << 6) + (id << 3));
}

function isWithin(value: f64, most: u32): bool {
  return value >= 1 && value <= f64(most);
}

/** Whether the header is a v1 data page's, with no checksum, RLE levels and the batch's encoding. */
function isUsual(batch: usize): bool {
  const encoding = field(1, 2);
  const kind = load<u32>(batch, KIND);
  const isSame = kind === INDICES || kind === PACKED_INDICES ? encoding === 8 || encoding === 2 : encoding === 0;
  const hasChecksum = abs(field(0, 4)) >= 0;
  return isSame && field(0, 1) === 0 && !hasChecksum && field(1, 3) !== 4;
}

/**
 * Adds as many stored pages as keep the batch within `mostRows`, and returns their bytes. Snappy pages are opened in
 * `spare`; with none, pages are not compressed. It stops before one that is unusual, damaged or cut off.
 */
export function addFlatPages(batch: usize, bytes: usize, size: u32, mostRows: u32, spare: usize, spareSize: u32): u32 {
  let used: u32 = 0;
  while (true) {
    const length = readPageHeader(bytes + used, size - used, HEADER);
    if (length < 0 || !isUsual(batch) || !isWithin(field(1, 1), mostRows - load<u32>(batch, ROWS))) break;
    if (!isWithin(field(0, 3), size - used - length) || !isWithin(field(0, 2), spareSize)) break;
    const stored = bytes + used + length;
    const storedSize = u32(field(0, 3));
    const bodySize = spare ? u32(field(0, 2)) : storedSize;
    const count = u32(field(1, 1));
    const isKept = load<u32>(batch, KIND) === PACKED_INDICES && bodySize <= count << 2;
    const body = !spare ? stored : isKept ? nextPackedPage(load<usize>(batch, VALUES)) : spare;
    if (spare && !snappyDecompress(stored, storedSize, body, bodySize)) break;
    if (addFlatPage(batch, body, bodySize, count, 0, -1)) break;
    used += length + storedSize;
  }
  return used;
}
