// Dense matrices, row after row. Strides are in bytes.
import { F32, I32, I64, isValid, loadPair, U32, U64 } from "./shared";

/** How far a product goes along its inner dimension at a time, so that those rows of `b` stay in the first-level cache. */
const DEPTH_STEP: u32 = 128;

/** Four rows by four columns, whose sums take half of the registers. */
function multiplyTile(
  a: usize,
  rowStep: u32,
  depthStep: u32,
  b: usize,
  bStride: u32,
  out: usize,
  outStride: u32,
  depth: u32,
): void {
  const second = out + outStride;
  const third = second + outStride;
  const fourth = third + outStride;
  let left0 = v128.load(out);
  let right0 = v128.load(out, 16);
  let left1 = v128.load(second);
  let right1 = v128.load(second, 16);
  let left2 = v128.load(third);
  let right2 = v128.load(third, 16);
  let left3 = v128.load(fourth);
  let right3 = v128.load(fourth, 16);
  const twoRows = rowStep << 1;
  const threeRows = twoRows + rowStep;
  const end = b + depth * bStride;
  do {
    const left = v128.load(b);
    const right = v128.load(b, 16);
    let factor = v128.load64_splat(a);
    left0 = f64x2.add(left0, f64x2.mul(factor, left));
    right0 = f64x2.add(right0, f64x2.mul(factor, right));
    factor = v128.load64_splat(a + rowStep);
    left1 = f64x2.add(left1, f64x2.mul(factor, left));
    right1 = f64x2.add(right1, f64x2.mul(factor, right));
    factor = v128.load64_splat(a + twoRows);
    left2 = f64x2.add(left2, f64x2.mul(factor, left));
    right2 = f64x2.add(right2, f64x2.mul(factor, right));
    factor = v128.load64_splat(a + threeRows);
    left3 = f64x2.add(left3, f64x2.mul(factor, left));
    right3 = f64x2.add(right3, f64x2.mul(factor, right));
    a += depthStep;
    b += bStride;
  } while (b < end);
  v128.store(out, left0);
  v128.store(out, right0, 16);
  v128.store(second, left1);
  v128.store(second, right1, 16);
  v128.store(third, left2);
  v128.store(third, right2, 16);
  v128.store(fourth, left3);
  v128.store(fourth, right3, 16);
}

/** One row by four columns. */
function multiplyStrip(a: usize, depthStep: u32, b: usize, bStride: u32, out: usize, depth: u32): void {
  let left = v128.load(out);
  let right = v128.load(out, 16);
  for (const end = b + depth * bStride; b < end; a += depthStep, b += bStride) {
    const factor = v128.load64_splat(a);
    left = f64x2.add(left, f64x2.mul(factor, v128.load(b)));
    right = f64x2.add(right, f64x2.mul(factor, v128.load(b, 16)));
  }
  v128.store(out, left);
  v128.store(out, right, 16);
}

/**
 * `out += a * b` in f64, with `a[i][k]` at `a + i * rowStep + k * depthStep`. Each sum takes its terms in the order of k.
 * It writes columns up to the next multiple of 4. With `upperOnly` it may skip what lies below the diagonal.
 */
export function multiplyAdd(
  a: usize,
  rowStep: u32,
  depthStep: u32,
  b: usize,
  bStride: u32,
  out: usize,
  outStride: u32,
  rows: u32,
  depth: u32,
  columns: u32,
  upperOnly: u32,
): void {
  for (let done: u32 = 0; done < depth; done += DEPTH_STEP) {
    const step = min(DEPTH_STEP, depth - done);
    const panel = b + done * bStride;
    for (let row: u32 = 0; row < rows; ) {
      const isTile = row + 4 <= rows;
      const from = a + row * rowStep + done * depthStep;
      const to = out + row * outStride;
      for (let at: u32 = upperOnly ? (row & ~3) << 3 : 0; at < columns << 3; at += 32) {
        if (isTile) multiplyTile(from, rowStep, depthStep, panel + at, bStride, to + at, outStride, step);
        else multiplyStrip(from, depthStep, panel + at, bStride, to + at, step);
      }
      row += isTile ? 4 : 1;
    }
  }
}

function centreAs<T>(values: usize, rows: u32, width: u32, centre: usize, out: usize, stride: u32, sums: usize): f64 {
  let squares = f64x2.splat(0);
  let lastSquares: f64 = 0;
  const paired: usize = (width & ~1) << 3;
  for (let row: u32 = 0; row < rows; row++, out += stride) {
    for (let at: usize = 0; at < paired; at += 16, values += 2 * sizeof<T>()) {
      const pair = f64x2.sub(inline.always(loadPair<T>(values)), v128.load(centre + at));
      v128.store(out + at, pair);
      squares = f64x2.add(squares, f64x2.mul(pair, pair));
      if (sums) v128.store(sums + at, f64x2.add(v128.load(sums + at), pair));
    }
    if (width & 1) {
      const last = f64(load<T>(values)) - load<f64>(centre + paired);
      store<f64>(out + paired, last);
      lastSquares += last * last;
      if (sums) store<f64>(sums + paired, load<f64>(sums + paired) + last);
      values += sizeof<T>();
    }
  }
  return f64x2.extract_lane(squares, 0) + f64x2.extract_lane(squares, 1) + lastSquares;
}

/** Writes rows of i32, f32 or f64, less `centre`, as f64. It adds them to `sums` if given, and returns their sum of squares. */
export function centreRows(
  values: usize,
  storage: u32,
  rows: u32,
  width: u32,
  centre: usize,
  out: usize,
  stride: u32,
  sums: usize,
): f64 {
  if (storage === I32) return centreAs<i32>(values, rows, width, centre, out, stride, sums);
  if (storage === F32) return centreAs<f32>(values, rows, width, centre, out, stride, sums);
  return centreAs<f64>(values, rows, width, centre, out, stride, sums);
}

function placeAs<T, Out>(
  values: usize,
  valid: usize,
  present: usize,
  rows: u32,
  size: u32,
  out: usize,
  stride: u32,
): void {
  let element: usize = 0;
  for (let row: u32 = 0; row < rows; row++, out += stride) {
    const end = out + size * sizeof<Out>();
    let to = out;
    if (!inline.always(isValid(present, row))) {
      for (; to < end; to += sizeof<Out>()) store<Out>(to, <Out>NaN);
      continue;
    }
    if (sizeof<T>() === 4 && sizeof<Out>() === 4 && (isFloat<T>() || isSigned<T>()) && valid === 0) {
      for (; to + 16 <= end; to += 16, element += 4) {
        const four = v128.load(values + (element << 2));
        v128.store(to, isFloat<T>() ? four : f32x4.convert_i32x4_s(four));
      }
    }
    for (; to < end; to += sizeof<Out>(), element++)
      store<Out>(
        to,
        inline.always(isValid(valid, element)) ? <Out>f64(load<T>(values + element * sizeof<T>())) : <Out>NaN,
      );
  }
}

function placeInto<Out>(
  values: usize,
  storage: u32,
  valid: usize,
  present: usize,
  rows: u32,
  size: u32,
  out: usize,
  stride: u32,
): void {
  if (storage === I32) placeAs<i32, Out>(values, valid, present, rows, size, out, stride);
  else if (storage === U32) placeAs<u32, Out>(values, valid, present, rows, size, out, stride);
  else if (storage === F32) placeAs<f32, Out>(values, valid, present, rows, size, out, stride);
  else if (storage === I64) placeAs<i64, Out>(values, valid, present, rows, size, out, stride);
  else if (storage === U64) placeAs<u64, Out>(values, valid, present, rows, size, out, stride);
  else placeAs<f64, Out>(values, valid, present, rows, size, out, stride);
}

/** Writes `size` values into each row of floats. A row that is not `present` has no values. What is missing becomes NaN. */
export function placeColumns(
  values: usize,
  storage: u32,
  valid: usize,
  present: usize,
  rows: u32,
  size: u32,
  out: usize,
  outBytes: u32,
  stride: u32,
): void {
  if (outBytes === 4) placeInto<f32>(values, storage, valid, present, rows, size, out, stride);
  else placeInto<f64>(values, storage, valid, present, rows, size, out, stride);
}
