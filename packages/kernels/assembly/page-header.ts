// A Parquet page's header, in Thrift's compact protocol. A file has thousands, and each is read twice or more.
const MOST_DEPTH: u32 = 64;
const TRUE: u32 = 1;
const FALSE: u32 = 2;
const BYTE: u32 = 3;
const I64: u32 = 6;
const DOUBLE: u32 = 7;
const BINARY: u32 = 8;
const LIST: u32 = 9;
const SET: u32 = 10;
const STRUCT: u32 = 12;

let next: usize = 0;
let end: usize = 0;
/** 0 while all is well, 1 once the bytes have run out, 2 for damage. */
let failure: u32 = 0;

function fail(reason: u32): void {
  if (failure === 0) failure = reason;
  next = end;
}

function advance(length: u64): void {
  if (length > u64(end - next)) fail(1);
  else next += usize(length);
}

/** After a failure it gives 0, which ends every struct and number. */
function readByte(): u32 {
  if (next < end) return load<u8>(next++);
  fail(1);
  return 0;
}

function readVarint(): u64 {
  let value: u64 = 0;
  for (let shift: u64 = 0; shift < 70; shift += 7) {
    const byte = readByte();
    value |= u64(byte & 127) << shift;
    if (byte < 128) return value;
  }
  fail(2);
  return 0;
}

function readInteger(): i64 {
  const zigzag = readVarint();
  return i64(zigzag >> 1) ^ -i64(zigzag & 1);
}

function skipList(depth: u32): void {
  const header = readByte();
  // In a list a boolean takes a byte, so every item takes at least one.
  const type = max(header & 15, BYTE);
  for (let left = header >> 4 === 15 ? readVarint() : header >> 4; left > 0 && failure === 0; left--)
    readValue(type, depth, 0);
}

/** A number or a boolean as f64, and NaN for any other value. A struct's fields go to `fields`, unless that is 0. */
function readValue(type: u32, depth: u32, fields: usize): f64 {
  if (type === TRUE || type === FALSE) return f64(type === TRUE);
  if (type === BYTE) return readByte();
  if (type > BYTE && type <= I64) return f64(readInteger());
  if (type === DOUBLE) advance(8);
  else if (type === BINARY) advance(readVarint());
  else if (depth >= MOST_DEPTH) fail(2);
  else if (type === LIST || type === SET) skipList(depth + 1);
  else if (type === STRUCT) readStruct(depth + 1, fields);
  else fail(2);
  return NaN;
}

function readStruct(depth: u32, fields: usize): void {
  let id: i64 = 0;
  for (let header = readByte(); header !== 0; header = readByte()) {
    id = header >> 4 ? id + (header >> 4) : readInteger();
    const inner = depth === 0 && id >= 5 && id <= 8 ? fields + (usize(id - 4) << 6) : 0;
    const value = readValue(header & 15, depth, inner);
    if (fields && u64(id) < 8) store<f64>(fields + (usize(id) << 3), value);
  }
}

/**
 * Writes five rows of eight f64: the header's numbers and booleans by field id, then those of its structs 5 to 8.
 * What is absent is NaN. Returns the header's length, -1 if the bytes run out first, or -2 if it is damaged.
 */
export function readPageHeader(bytes: usize, size: u32, fields: usize): i32 {
  memory.fill(fields, 255, 5 * 64);
  next = bytes;
  end = bytes + size;
  failure = 0;
  readStruct(0, fields);
  return failure ? -i32(failure) : i32(next - bytes);
}
