// Values of a fixed size that Parquet stores in another form than vectors do.
import { at32, copyWide, isValid } from "./shared";

/** Undoes BYTE_STREAM_SPLIT: byte `k` of each value lies in a stream of its own, `stride` bytes after the one before. */
export function joinStreams(streams: usize, stride: u32, width: u32, count: u32, out: usize): void {
  let row: u32 = 0;
  if (width === 4 || width === 8) {
    for (; row + 8 <= count; row += 8) {
      const from = streams + row;
      const to = out + row * width;
      const a = interleaveBytes(from, stride);
      const b = interleaveBytes(from + 2 * stride, stride);
      const low = v128.shuffle<u16>(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
      const high = v128.shuffle<u16>(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
      if (width === 4) {
        v128.store(to, low);
        v128.store(to, high, 16);
        continue;
      }
      const c = interleaveBytes(from + 4 * stride, stride);
      const d = interleaveBytes(from + 6 * stride, stride);
      storeInterleaved(to, low, v128.shuffle<u16>(c, d, 0, 8, 1, 9, 2, 10, 3, 11));
      storeInterleaved(to + 32, high, v128.shuffle<u16>(c, d, 4, 12, 5, 13, 6, 14, 7, 15));
    }
  }
  for (; row < count; row++)
    for (let at: u32 = 0; at < width; at++) store<u8>(out + row * width + at, load<u8>(streams + at * stride + row));
}

function interleaveBytes(from: usize, stride: u32): v128 {
  return v128.shuffle<u8>(
    v128.load(from),
    v128.load(from + stride),
    0,
    16,
    1,
    17,
    2,
    18,
    3,
    19,
    4,
    20,
    5,
    21,
    6,
    22,
    7,
    23,
  );
}

function storeInterleaved(to: usize, a: v128, b: v128): void {
  v128.store(to, v128.shuffle<u32>(a, b, 0, 4, 1, 5));
  v128.store(to, v128.shuffle<u32>(a, b, 2, 6, 3, 7), 16);
}

const JULIAN_1970: i64 = 2440588;
const NANOSECONDS_PER_DAY: i64 = 86_400_000_000_000;

/** INT96 timestamps as nanoseconds, or microseconds, from 1970. False if one is past the range of nanoseconds. */
export function decodeInt96(records: usize, count: u32, microseconds: bool, out: usize): bool {
  for (let row: u32 = 0; row < count; row++) {
    const time = load<i64>(records + 12 * row);
    const day = i64(load<i32>(records + 12 * row, 8)) - JULIAN_1970;
    if (!microseconds && abs(f64(day) * f64(NANOSECONDS_PER_DAY) + f64(time)) > f64(i64.MAX_VALUE)) return false;
    store<i64>(
      out + (row << 3),
      microseconds ? day * (NANOSECONDS_PER_DAY / 1000) + time / 1000 : day * NANOSECONDS_PER_DAY + time,
    );
  }
  return true;
}

export function evenOffsets(count: u32, width: u32, out: usize): void {
  for (let row: u32 = 0; row <= count; row++) store<u32>(out + (row << 2), row * width);
}

/** Rewrites two's complement integers of any lengths as big-endian ones of `width` bytes. False if one does not fit. */
export function resizeIntegers(
  offsets: usize,
  bytes: usize,
  count: u32,
  littleEndian: bool,
  width: u32,
  out: usize,
): bool {
  for (let row: u32 = 0; row < count; row++) {
    const length = at32(offsets, row + 1) - at32(offsets, row);
    const start = bytes + at32(offsets, row);
    // Writers use one of two forms: a word, or just the bytes that are wanted.
    if (littleEndian && (length === 4 || length === 8) && width <= 8) {
      const value = length === 4 ? i64(load<i32>(start)) : load<i64>(start);
      const spare = i64(64 - 8 * width);
      if ((value << spare) >> spare !== value) return false;
      store<i64>(out + row * width, bswap<i64>(value << spare));
      continue;
    }
    if (!littleEndian && length === width) {
      inline.always(copyWide(out + row * width, start, width));
      continue;
    }
    const step: isize = littleEndian ? 1 : -1;
    const lowest = start + (littleEndian ? 0 : length - 1);
    const sign = length > 0 ? u8(load<i8>(lowest + step * (length - 1)) >> 7) : u8(0);
    for (let at: u32 = 0; at < max(width, length); at++) {
      const byte = at < length ? load<u8>(lowest + step * at) : sign;
      if (at < width) store<u8>(out + (row + 1) * width - 1 - at, byte);
      else if (byte !== sign) return false;
    }
    if (u8(load<i8>(out + row * width) >> 7) !== sign) return false;
  }
  return true;
}

/** Gives missing rows an empty place among the offsets of those that are present. */
export function expandOffsets(dense: usize, valid: usize, count: u32, out: usize): void {
  store<u32>(out, load<u32>(dense));
  for (let row: u32 = 0; row < count; row++) {
    dense += u32(isValid(valid, row)) << 2;
    store<u32>(out + (row << 2), load<u32>(dense), 4);
  }
}
