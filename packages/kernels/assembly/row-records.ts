// Fixed-width columns as one record for each row: their values in order, and then a bit for each that is missing.
// A column is described by three u32: its values, their width, and its validity.

const COLUMN_BYTES: u32 = 12;
/** Each column visits every record of a tile, so a tile should stay in the processor's first cache. */
const TILE_BYTES: u32 = 16384;
const MOST_TILE_ROWS: u32 = 256;
/** For each row of a tile, the bits of eight columns. */
const FLAGS = memory.data(MOST_TILE_ROWS, 16);
/** For each row of a tile, the address of its record. */
const CHOSEN = memory.data(4 * MOST_TILE_ROWS, 16);
const TOUCHED = memory.data(4);

/** A multiple of 16. */
function tileRows(recordBytes: u32): u32 {
  return min(MOST_TILE_ROWS, max<u32>(16, (TILE_BYTES / recordBytes) & ~15));
}

/** Copies `count` values between an array and a field of as many records. */
function copyField<T>(array: usize, field: usize, recordBytes: u32, count: u32, isPacking: bool): void {
  for (const end = array + count * sizeof<T>(); array < end; array += sizeof<T>(), field += recordBytes) {
    if (isPacking) store<T>(field, load<T>(array));
    else store<T>(array, load<T>(field));
  }
}

/** Copies the values of a tile. Returns where the bits of its first record are. */
function copyValues(
  columns: usize,
  end: usize,
  first: u32,
  count: u32,
  field: usize,
  recordBytes: u32,
  isPacking: bool,
): usize {
  for (; columns < end; columns += COLUMN_BYTES) {
    const width = load<u32>(columns, 4);
    const values = load<usize>(columns) + first * width;
    if (width === 4) inline.always(copyField<u32>(values, field, recordBytes, count, isPacking));
    else inline.always(copyField<u64>(values, field, recordBytes, count, isPacking));
    field += width;
  }
  return field;
}

/** Sets `FLAGS` from the validity of up to eight columns. */
function gatherFlags(columns: usize, end: usize, first: u32, count: u32): void {
  memory.fill(FLAGS, 0, MOST_TILE_ROWS);
  for (let bit = 1; columns < end; columns += COLUMN_BYTES, bit <<= 1) {
    const valid = load<usize>(columns, 8);
    const bits = i8x16.splat(i8(bit));
    for (let at: usize = 0; valid !== 0 && at < count; at += 16) {
      const missing = v128.and(i8x16.eq(v128.load(valid + first + at), i8x16.splat(0)), bits);
      v128.store(at, v128.or(v128.load(at, FLAGS), missing), FLAGS);
    }
  }
}

/** The reverse of `gatherFlags`. */
function spreadFlags(columns: usize, end: usize, first: u32, count: u32): void {
  for (let bit = 1; columns < end; columns += COLUMN_BYTES, bit <<= 1) {
    const valid = load<usize>(columns, 8);
    const bits = i8x16.splat(i8(bit));
    for (let at: usize = 0; valid !== 0 && at < count; at += 16)
      v128.store(valid + first + at, i8x16.neg(i8x16.eq(v128.and(v128.load(at, FLAGS), bits), i8x16.splat(0))));
  }
}

export function packRecords(columns: usize, columnCount: u32, count: u32, recordBytes: u32, records: usize): void {
  const end = columns + columnCount * COLUMN_BYTES;
  for (let first: u32 = 0; first < count; first += tileRows(recordBytes)) {
    const rows = min(tileRows(recordBytes), count - first);
    let field = inline.always(copyValues(columns, end, first, rows, records + first * recordBytes, recordBytes, true));
    for (let eight = columns; eight < end; eight += 8 * COLUMN_BYTES) {
      gatherFlags(eight, min(end, eight + 8 * COLUMN_BYTES), first, rows);
      inline.always(copyField<u8>(FLAGS, field++, recordBytes, rows, true));
    }
  }
}

/** Writes the `flagBytes` that end a record, with the bit of each column that is missing in any of them. */
export function findMissingFields(records: usize, count: u32, recordBytes: u32, flagBytes: u32, out: usize): void {
  for (let at: u32 = 0; at < flagBytes; at += 16) {
    let flags = i8x16.splat(0);
    for (let row: u32 = 1; row <= count; row++)
      flags = v128.or(flags, v128.load(records + row * recordBytes - flagBytes + at));
    v128.store(out + at, flags);
  }
}

/** The reverse of `packRecords`. A column needs no validity if nothing is missing in it. */
export function unpackRecords(columns: usize, columnCount: u32, count: u32, recordBytes: u32, records: usize): void {
  const end = columns + columnCount * COLUMN_BYTES;
  for (let first: u32 = 0; first < count; first += tileRows(recordBytes)) {
    const rows = min(tileRows(recordBytes), count - first);
    let field = inline.always(copyValues(columns, end, first, rows, records + first * recordBytes, recordBytes, false));
    for (let eight = columns; eight < end; eight += 8 * COLUMN_BYTES) {
      inline.always(copyField<u8>(FLAGS, field++, recordBytes, rows, false));
      spreadFlags(eight, min(end, eight + 8 * COLUMN_BYTES), first, rows);
    }
  }
}

/** Fills `CHOSEN`. WebAssembly cannot prefetch, so it loads from each cache line, in loops tight enough to overlap the misses. */
function chooseRecords(rows: usize, count: u32, recordBytes: u32, records: usize): void {
  for (let at: usize = 0; at < count << 2; at += 4)
    store<u32>(at, records + load<u32>(rows + at) * recordBytes, CHOSEN);
  let touched: u32 = 0;
  for (let line: u32 = 0; line < recordBytes + 63; line += 64) {
    const offset = min(line, recordBytes - 1);
    for (let at: usize = 0; at < count << 2; at += 4) touched |= load<u8>(load<usize>(at, CHOSEN) + offset);
  }
  store<u32>(TOUCHED, touched);
}

function takeField<T>(out: usize, offset: u32, count: u32): void {
  for (let at: usize = 0; at < count << 2; at += 4, out += sizeof<T>())
    store<T>(out, load<T>(load<usize>(at, CHOSEN) + offset));
}

/** As `unpackRecords`, for the records that `rows` number. They may count back from `records`. */
export function takeRecords(
  columns: usize,
  columnCount: u32,
  rows: usize,
  count: u32,
  recordBytes: u32,
  records: usize,
): void {
  const end = columns + columnCount * COLUMN_BYTES;
  for (let first: u32 = 0; first < count; first += tileRows(recordBytes + 64)) {
    const taken = min(tileRows(recordBytes + 64), count - first);
    chooseRecords(rows + (first << 2), taken, recordBytes, records);
    let offset: u32 = 0;
    for (let column = columns; column < end; column += COLUMN_BYTES) {
      const width = load<u32>(column, 4);
      if (width === 4) inline.always(takeField<u32>(load<usize>(column) + (first << 2), offset, taken));
      else inline.always(takeField<u64>(load<usize>(column) + (first << 3), offset, taken));
      offset += width;
    }
    for (let eight = columns; eight < end; eight += 8 * COLUMN_BYTES) {
      inline.always(takeField<u8>(FLAGS, offset++, taken));
      spreadFlags(eight, min(end, eight + 8 * COLUMN_BYTES), first, taken);
    }
  }
}
