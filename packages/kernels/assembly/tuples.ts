// Several scalars as one binary key: see ../../ops/src/statistics/tuples.ts, which states the format.
import { at32, F32, F64, I32, I64, isValid, TOP_BIT, U32, U64 } from "./shared";

const ZERO: u32 = 0x10;
const FLOAT: u8 = 0x20;
const BYTES: u8 = 0x30;
const UNKNOWN: u8 = 0xfe;
const MISSING: u8 = 0xff;

/** After the storage codes: a byte array, and one that is a decimal. */
const DECIMAL: u32 = F64 + 2;

// A part is five u32: its kind, its values or offsets, its bytes, its validity, and its validity before it was converted.
const PART_BYTES: u32 = 20;

function writeInteger(out: usize, value: u64, isSigned: bool): usize {
  const sign = isSigned ? i64(value) >> 63 : 0;
  const length = u32(71 - clz(value ^ sign)) >> 3;
  store<u8>(out, ZERO + (length ^ u32(sign)));
  store<u64>(out, bswap<u64>(value << (64 - 8 * length)), 1);
  return out + 1 + length;
}

function writeFloat(out: usize, value: f64): usize {
  const bits = value === 0 ? 0 : reinterpret<i64>(value);
  store<u8>(out, FLOAT);
  store<u64>(out, bswap<u64>(bits ^ ((bits >> 63) | TOP_BIT)), 1);
  return out + 9;
}

function writeBytes(out: usize, from: usize, end: usize, flip: u32): usize {
  store<u8>(out++, BYTES);
  while (from < end) {
    const lanes = v128.load(from);
    const escaped = i8x16.bitmask(i8x16.le_u(lanes, i8x16.splat(1))) | (1 << 16) | u32(flip !== 0);
    const plain = min<u32>(ctz(escaped), u32(end - from));
    v128.store(out, lanes);
    out += plain;
    from += plain;
    if (plain === 16 || from === end) continue;
    const byte = load<u8>(from++) ^ flip;
    flip = 0;
    if (byte <= 1) store<u8>(out++, 1);
    store<u8>(out++, byte + u32(byte <= 1));
  }
  store<u8>(out, 0);
  return out + 1;
}

function writePart(part: usize, row: u32, out: usize): usize {
  const kind = load<u32>(part);
  const values = load<usize>(part, 4);
  if (kind === I32) return inline.always(writeInteger(out, i64(load<i32>(values + (row << 2))), true));
  if (kind === I64 || kind === U64)
    return inline.always(writeInteger(out, load<u64>(values + (row << 3)), kind === I64));
  if (kind === U32) return writeInteger(out, u64(at32(values, row)), false);
  if (kind === F32) return writeFloat(out, f64(load<f32>(values + (row << 2))));
  if (kind === F64) return writeFloat(out, load<f64>(values + (row << 3)));
  const bytes = load<usize>(part, 8);
  return writeBytes(out, bytes + at32(values, row), bytes + at32(values, row + 1), kind === DECIMAL ? 0x80 : 0);
}

/** Writes each row's key and offset. Given `valid`, it marks the rows with `tooMany` missing parts as missing. */
export function writeTuples(
  parts: usize,
  partCount: u32,
  count: u32,
  tooMany: u32,
  offsets: usize,
  bytes: usize,
  valid: usize,
): void {
  const partsEnd = parts + partCount * PART_BYTES;
  let out = bytes;
  store<u32>(offsets, 0);
  for (let row: u32 = 0; row < count; row++) {
    let missing: u32 = 0;
    for (let part = parts; part < partsEnd; part += PART_BYTES) {
      if (inline.always(isValid(load<usize>(part, 12), row))) out = inline.always(writePart(part, row, out));
      else {
        const isMissing = !isValid(load<usize>(part, 16), row);
        store<u8>(out++, isMissing ? MISSING : UNKNOWN);
        missing += u32(isMissing);
      }
    }
    if (valid) store<u8>(valid + row, u8(missing < tooMany));
    store<u32>(offsets + (row << 2), u32(out - bytes), 4);
  }
}
