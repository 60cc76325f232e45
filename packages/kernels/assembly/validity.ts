import { isValid } from "./shared";

export function countValid(valid: usize, count: u32): u32 {
  let present: u32 = 0;
  let row: u32 = 0;
  for (; row + 8 <= count; row += 8) present += u32(popcnt(load<u64>(valid + row)));
  for (; row < count; row++) present += load<u8>(valid + row);
  return present;
}

function expandRows<T>(dense: usize, valid: usize, count: u32, fill: T, out: usize): void {
  for (const end = valid + count; valid < end; valid++) {
    const present = load<u8>(valid);
    store<T>(out, select<T>(load<T>(dense), fill, present));
    dense += present * sizeof<T>();
    out += sizeof<T>();
  }
}

/** For each pattern of four flags: the shuffle that moves values to the valid lanes, then the fill of the others. */
const SPREADS = memory.data(16 * 32, 32);
let spreadsFill: i64 = -1;

function prepareSpreads(fill: u32): void {
  for (let flags: u32 = 0, lane = SPREADS; flags < 16; flags++, lane += 16) {
    for (let bit: u32 = 1; bit < 16; bit <<= 1, lane += 4) {
      store<u32>(lane, flags & bit ? 0x03020100 + 0x04040404 * popcnt(flags & (bit - 1)) : 0x80808080);
      store<u32>(lane, flags & bit ? 0 : fill, 16);
    }
  }
  spreadsFill = fill;
}

/** `pattern` is four flags times 32. Returns the address of the next value. */
function spreadFour(dense: usize, pattern: u32, out: usize): usize {
  v128.store(
    out,
    v128.or(i8x16.swizzle(v128.load(dense), v128.load(pattern, SPREADS)), v128.load(pattern + 16, SPREADS)),
  );
  return dense + (popcnt(pattern) << 2);
}

/** Spreads values out to the valid rows, and puts `fill` in the others. */
export function expand32(dense: usize, valid: usize, count: u32, fill: u32, out: usize): void {
  if (count >= 16 && spreadsFill !== i64(fill)) prepareSpreads(fill);
  for (const end = valid + (count & ~15); valid < end; valid += 16) {
    const flags = u32(i8x16.bitmask(i16x8.shl(v128.load(valid), 7)));
    dense = inline.always(spreadFour(dense, (flags << 5) & 480, out));
    dense = inline.always(spreadFour(dense, (flags << 1) & 480, out + 16));
    dense = inline.always(spreadFour(dense, (flags >> 3) & 480, out + 32));
    dense = inline.always(spreadFour(dense, (flags >> 7) & 480, out + 48));
    out += 64;
  }
  expandRows<u32>(dense, valid, count & 15, fill, out);
}

export function expand64(dense: usize, valid: usize, count: u32, out: usize): void {
  expandRows<u64>(dense, valid, count, 0, out);
}

function compactRows<T>(values: usize, valid: usize, count: u32, out: usize): u32 {
  const start = out;
  for (const end = valid + count; valid < end; valid++) {
    store<T>(out, load<T>(values));
    out += load<u8>(valid) * sizeof<T>();
    values += sizeof<T>();
  }
  return u32((out - start) / sizeof<T>());
}

/** For each pattern of four flags: the shuffle that closes up the valid lanes, then the same for two wide ones. */
const CLOSERS = memory.data(16 * 32, 32);

function prepareClosers(): void {
  for (let flags: u32 = 0; flags < 16; flags++) {
    for (let left = flags, lane: u32 = 0; left !== 0; left &= left - 1, lane++) {
      store<u32>(CLOSERS + (flags << 5) + (lane << 2), 0x03020100 + 0x04040404 * ctz(left));
      if (flags < 4)
        store<u64>((flags << 5) + (lane << 3), 0x0706050403020100 + 0x0808080808080808 * u64(ctz(left)), CLOSERS + 16);
    }
  }
}

/** Closes up one vector of values, whose flags are the low bits of `flags`. Returns where the next go. */
function closeUp<T>(values: usize, flags: u32, out: usize): usize {
  const own = flags & (sizeof<T>() === 4 ? 15 : 3);
  v128.store(out, i8x16.swizzle(v128.load(values), v128.load(own << 5, sizeof<T>() === 4 ? CLOSERS : CLOSERS + 16)));
  return out + popcnt(own) * sizeof<T>();
}

function compactAs<T>(values: usize, valid: usize, count: u32, out: usize): u32 {
  const start = out;
  const lanes: u32 = 16 / sizeof<T>();
  if (load<u32>(CLOSERS, 32) === 0) prepareClosers();
  for (const end = valid + (count & ~15); valid < end; valid += 4 * lanes, values += 64) {
    const flags = u32(i8x16.bitmask(i16x8.shl(v128.load(valid), 7)));
    out = inline.always(closeUp<T>(values, flags, out));
    out = inline.always(closeUp<T>(values + 16, flags >> lanes, out));
    out = inline.always(closeUp<T>(values + 32, flags >> (2 * lanes), out));
    out = inline.always(closeUp<T>(values + 48, flags >> (3 * lanes), out));
  }
  return u32((out - start) / sizeof<T>()) + compactRows<T>(values, valid, count & 15, out);
}

/** Keeps the values of valid rows, and returns their number. `out` may be `values` itself. */
export function compact(values: usize, width: u32, valid: usize, count: u32, out: usize): u32 {
  return width === 4 ? compactAs<u32>(values, valid, count, out) : compactAs<u64>(values, valid, count, out);
}

/** Of the flags in a vector, a bit for each that is not zero. */
function nonZeroLanes<T>(flags: usize): u32 {
  const zero = i32x4.splat(0);
  const lanes = v128.load(flags);
  return sizeof<T>() === 1 ? i8x16.bitmask(i8x16.eq(lanes, zero)) ^ 65535 : i32x4.bitmask(i32x4.eq(lanes, zero)) ^ 15;
}

/** Writes those of four rows whose flags, the low bits of `flags`, are set. Returns where the next go. */
function listFour(rows: v128, flags: u32, out: usize): usize {
  v128.store(out, i8x16.swizzle(rows, v128.load((flags & 15) << 5, CLOSERS)));
  return out + (popcnt(flags & 15) << 2);
}

function positionsOf<T>(flags: usize, count: u32, out: usize): u32 {
  const start = out;
  const four = i32x4.splat(4);
  const lanes: u32 = 16 / sizeof<T>();
  const firstRows = i32x4(0, 1, 2, 3);
  if (load<u32>(CLOSERS, 32) === 0) prepareClosers();
  let row: u32 = 0;
  for (; row + lanes <= count; row += lanes) {
    const set = inline.always(nonZeroLanes<T>(flags + row * sizeof<T>()));
    if (sizeof<T>() === 1 && set === 0) continue;
    let rows = i32x4.add(i32x4.splat(row), firstRows);
    out = inline.always(listFour(rows, set, out));
    if (sizeof<T>() > 1) continue;
    rows = i32x4.add(rows, four);
    out = inline.always(listFour(rows, set >> 4, out));
    rows = i32x4.add(rows, four);
    out = inline.always(listFour(rows, set >> 8, out));
    out = inline.always(listFour(i32x4.add(rows, four), set >> 12, out));
  }
  for (; row < count; row++) {
    store<u32>(out, row);
    out += u32(load<T>(flags + row * sizeof<T>()) !== 0) << 2;
  }
  return u32(out - start) >> 2;
}

/** Lists the rows whose flag, of 1 or 4 bytes, is not zero. Returns their number. */
export function nonZeroRows(flags: usize, width: u32, count: u32, out: usize): u32 {
  return width === 1 ? positionsOf<u8>(flags, count, out) : positionsOf<u32>(flags, count, out);
}

/** Lanes in which either vector has NaN. */
function eitherNaN<T>(values: usize): v128 {
  const first = v128.load(values);
  const second = v128.load(values, 16);
  if (sizeof<T>() === 4) return v128.or(f32x4.ne(first, first), f32x4.ne(second, second));
  return v128.or(f64x2.ne(first, first), f64x2.ne(second, second));
}

function hasNaNAs<T>(values: usize, end: usize): bool {
  let found = i32x4.splat(0);
  for (; values + 64 <= end; values += 64)
    found = v128.or(found, v128.or(inline.always(eitherNaN<T>(values)), inline.always(eitherNaN<T>(values + 32))));
  for (; values < end; values += sizeof<T>()) if (holdsNaN(values, sizeof<T>())) return true;
  return v128.any_true(found);
}

/** Whether any slot holds NaN, valid or not. */
export function hasNaN(values: usize, width: u32, count: u32): bool {
  return width === 4 ? hasNaNAs<f32>(values, values + (count << 2)) : hasNaNAs<f64>(values, values + (count << 3));
}

function holdsNaN(value: usize, width: u32): bool {
  return width === 4 ? load<u32>(value) << 1 > 0xff000000 : load<u64>(value) << 1 > 0xffe0000000000000;
}

export function invalidateNaN(values: usize, width: u32, valid: usize, count: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    store<u8>(out + row, u32(isValid(valid, row)) & u32(!inline.always(holdsNaN(values + row * width, width))));
  }
}

/** Sets the i32 of each missing row to -1. */
export function markMissing(valid: usize, count: u32, numbers: usize): void {
  for (const end = valid + count; valid < end; valid += 4) {
    const flags = i32x4.extend_low_i16x8_u(i16x8.extend_low_i8x16_u(v128.load32_zero(valid)));
    v128.store(numbers, v128.or(v128.load(numbers), i32x4.sub(flags, i32x4.splat(1))));
    numbers += 16;
  }
}

/** The reverse of `markMissing`: writes 1 for each i32 that is not negative, and 0 for the others. */
export function flagFound(numbers: usize, count: u32, out: usize): void {
  for (const end = out + count; out < end; out += 16, numbers += 64) {
    const low = i16x8.narrow_i32x4_s(v128.load(numbers), v128.load(numbers, 16));
    const high = i16x8.narrow_i32x4_s(v128.load(numbers, 32), v128.load(numbers, 48));
    v128.store(out, i8x16.shr_u(v128.not(i8x16.narrow_i16x8_s(low, high)), 7));
  }
}

/** Adds `step` to each i32 that is not negative, and writes `missing` for the others. */
export function shiftFound(numbers: usize, count: u32, step: i32, missing: i32, out: usize): void {
  for (let at: usize = 0; at < count << 2; at += 16) {
    const lanes = v128.load(numbers + at);
    const shifted = i32x4.add(lanes, i32x4.splat(step));
    v128.store(out + at, v128.bitselect(i32x4.splat(missing), shifted, i32x4.shr_s(lanes, 31)));
  }
}

export function andFlags(a: usize, b: usize, count: u32, out: usize): void {
  for (let at: usize = 0; at < count; at += 16) v128.store(out + at, v128.and(v128.load(a + at), v128.load(b + at)));
}
