// Work on lists of one length that has a constant, or a sum, for each position. The values are i32, f32 or f64.
import { F32, I32, loadPair } from "./shared";

function storePair<Out>(out: usize, pair: v128): void {
  if (sizeof<Out>() === 8) v128.store(out, pair);
  else v128.store64_lane(out, f32x4.demote_f64x2_zero(pair), 0);
}

/** All ones in the lanes whose values are there. */
function presentPair(valid: usize, element: usize): v128 {
  const flags = v128.load16_splat(valid + element);
  return i8x16.ne(i8x16.swizzle(flags, i8x16(0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1)), i8x16.splat(0));
}

// In these two, a row of odd length writes one value too many, which the next row replaces.

function scaleAs<T, Out>(
  values: usize,
  rows: u32,
  size: u32,
  centres: usize,
  divisors: usize,
  offsets: usize,
  out: usize,
): void {
  for (let row: u32 = 0; row < rows; row++) {
    for (let at: u32 = 0, element = row * size; at < size << 3; at += 16, element += 2) {
      const centred = f64x2.sub(
        inline.always(loadPair<T>(values + element * u32(sizeof<T>()))),
        v128.load(centres + at),
      );
      const offset = offsets ? v128.load(offsets + at) : f64x2.splat(0);
      inline.always(
        storePair<Out>(
          out + element * u32(sizeof<Out>()),
          f64x2.add(f64x2.div(centred, v128.load(divisors + at)), offset),
        ),
      );
    }
  }
}

function fillAs<T, Out>(values: usize, valid: usize, rows: u32, size: u32, fills: usize, out: usize): void {
  for (let row: u32 = 0; row < rows; row++) {
    for (let at: u32 = 0, element = row * size; at < size << 3; at += 16, element += 2) {
      let pair = inline.always(loadPair<T>(values + element * u32(sizeof<T>())));
      if (valid) pair = v128.bitselect(pair, v128.load(fills + at), inline.always(presentPair(valid, element)));
      inline.always(storePair<Out>(out + element * u32(sizeof<Out>()), pair));
    }
  }
}

function scaleInto<Out>(
  values: usize,
  storage: u32,
  rows: u32,
  size: u32,
  centres: usize,
  divisors: usize,
  offsets: usize,
  out: usize,
): void {
  if (storage === I32) scaleAs<i32, Out>(values, rows, size, centres, divisors, offsets, out);
  else if (storage === F32) scaleAs<f32, Out>(values, rows, size, centres, divisors, offsets, out);
  else scaleAs<f64, Out>(values, rows, size, centres, divisors, offsets, out);
}

function fillInto<Out>(
  values: usize,
  storage: u32,
  valid: usize,
  rows: u32,
  size: u32,
  fills: usize,
  out: usize,
): void {
  if (storage === I32) fillAs<i32, Out>(values, valid, rows, size, fills, out);
  else if (storage === F32) fillAs<f32, Out>(values, valid, rows, size, fills, out);
  else fillAs<f64, Out>(values, valid, rows, size, fills, out);
}

/** `(x - centre) / divisor + offset` in f64, as floats of `outBytes`. With no `offsets` they are 0. */
export function scalePositions(
  values: usize,
  storage: u32,
  rows: u32,
  size: u32,
  centres: usize,
  divisors: usize,
  offsets: usize,
  outBytes: u32,
  out: usize,
): void {
  if (outBytes === 4) scaleInto<f32>(values, storage, rows, size, centres, divisors, offsets, out);
  else scaleInto<f64>(values, storage, rows, size, centres, divisors, offsets, out);
}

/** The values as floats of `outBytes`, with their position's fill for those that are missing. */
export function fillPositions(
  values: usize,
  storage: u32,
  valid: usize,
  rows: u32,
  size: u32,
  fills: usize,
  outBytes: u32,
  out: usize,
): void {
  if (outBytes === 4) fillInto<f32>(values, storage, valid, rows, size, fills, out);
  else fillInto<f64>(values, storage, valid, rows, size, fills, out);
}

/** The rows whose values at two positions are added up in registers. */
const TILE_ROWS: u32 = 8;

function addPair(sums: usize, pair: v128): void {
  v128.store(sums, f64x2.add(v128.load(sums), pair));
}

function sumSmallAs<T>(values: usize, valid: usize, rows: u32, size: u32, most: f64, sums: usize, others: usize): u32 {
  const lineBytes = ((size + 1) & ~1) << 3;
  let otherCount: u32 = 0;
  for (let top: u32 = 0; top < rows; top += TILE_ROWS) {
    const end = min(rows, top + TILE_ROWS) * size;
    for (let position: u32 = 0; position < size; position += 2) {
      const inRow = i64x2.replace_lane(i64x2.splat(-1), 1, position + 1 < size ? -1 : 0);
      let counts = f64x2.splat(0);
      let totals = counts;
      let squares = counts;
      for (let element = top * size + position; element < end; element += size) {
        const pair = inline.always(loadPair<T>(values + element * u32(sizeof<T>())));
        const present = valid ? v128.and(inRow, inline.always(presentPair(valid, element))) : inRow;
        const isWhole = f64x2.eq(pair, f64x2.trunc(pair));
        const isSmall = v128.and(present, v128.and(isWhole, f64x2.le(f64x2.abs(pair), f64x2.splat(most))));
        const small = v128.and(pair, isSmall);
        counts = f64x2.add(counts, v128.and(f64x2.splat(1), isSmall));
        totals = f64x2.add(totals, small);
        squares = f64x2.add(squares, f64x2.mul(small, small));
        const flags = i64x2.bitmask(v128.xor(present, isSmall));
        if (flags === 0) continue;
        if (flags & 1) store<u32>(others + (otherCount++ << 2), element);
        if (flags & 2) store<u32>(others + (otherCount++ << 2), element + 1);
      }
      const at = sums + (position << 3);
      inline.always(addPair(at, counts));
      inline.always(addPair(at + lineBytes, totals));
      inline.always(addPair(at + 2 * lineBytes, squares));
    }
  }
  return otherCount;
}

/**
 * Adds whole numbers of magnitude up to `most` to three lines of `sums`, each of `size` rounded up to even: their
 * counts, totals and squares by position. It lists the other elements that are not missing, and returns their number.
 */
export function sumSmallByPosition(
  values: usize,
  storage: u32,
  valid: usize,
  rows: u32,
  size: u32,
  most: f64,
  sums: usize,
  others: usize,
): u32 {
  if (storage === I32) return sumSmallAs<i32>(values, valid, rows, size, most, sums, others);
  if (storage === F32) return sumSmallAs<f32>(values, valid, rows, size, most, sums, others);
  return sumSmallAs<f64>(values, valid, rows, size, most, sums, others);
}
