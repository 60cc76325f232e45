// ln(1 + x) for results that are rounded to float32. With 1 + x = 2^k m, and m within a factor of √2 of 1, it is
// k ln 2 + 2 atanh(s), where s = (m - 1) / (m + 1) is small enough for eight terms of the series.

/** The result is nearer than this share to the true one, so if both ends round alike, the true one does too. */
const ERROR: f64 = 4.5e-13;
const LN2: f64 = Math.LN2;
/** The bits of √½. */
const ROOT_HALF: i64 = 0x3fe6a09e667f3bcd;

/** The factors of the series, last first. In memory, because V8 would rebuild a constant on every turn of a loop. */
const SERIES = memory.data<f64>([2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2.0]);

function nextTerm(sum: v128, square: v128, term: usize): v128 {
  return f64x2.add(f64x2.mul(sum, square), v128.load64_splat(SERIES + 8 * term));
}

function twiceAtanh(s: v128): v128 {
  const square = f64x2.mul(s, s);
  let sum = v128.load64_splat(SERIES);
  sum = inline.always(nextTerm(inline.always(nextTerm(sum, square, 1)), square, 2));
  sum = inline.always(nextTerm(inline.always(nextTerm(sum, square, 3)), square, 4));
  sum = inline.always(nextTerm(inline.always(nextTerm(sum, square, 5)), square, 6));
  return f64x2.mul(s, inline.always(nextTerm(sum, square, 7)));
}

/**
 * Writes float32 results for float64 values. `faults` receives the rows that the caller must settle, and their number is
 * returned: those with no finite result, and the one in 100,000 whose rounding is in doubt.
 */
export function logsOfOnePlus(values: usize, count: u32, out: usize, faults: usize): u32 {
  const one = f64x2.splat(1);
  const rootHalf = i64x2.splat(ROOT_HALF);
  const ln2 = f64x2.splat(LN2);
  const error = f64x2.splat(ERROR);
  let faulty: u32 = 0;
  for (let row: u32 = 0; row < count; row += 2) {
    const x = v128.load(values + (row << 3));
    const sum = f64x2.add(one, x);
    const powers = i64x2.shr_s(i64x2.sub(sum, rootHalf), 52);
    const m = i64x2.sub(sum, i64x2.shl(powers, 52));
    const k = f64x2.convert_low_i32x4_s(v128.shuffle<u32>(powers, powers, 0, 2, 0, 2));
    // What rounding 1 + x lost. It is all of a tiny x.
    const lost = f64x2.div(f64x2.sub(x, f64x2.sub(sum, one)), sum);
    const rest = f64x2.add(inline.always(twiceAtanh(f64x2.div(f64x2.sub(m, one), f64x2.add(m, one)))), lost);
    // The result has the sign of x, even at -0.
    const log = v128.or(f64x2.add(f64x2.mul(k, ln2), rest), i64x2.shl(i64x2.shr_u(x, 63), 63));
    const margin = f64x2.mul(log, error);
    const low = f32x4.demote_f64x2_zero(f64x2.sub(log, margin));
    v128.store64_lane(out + (row << 2), f32x4.demote_f64x2_zero(log), 0);
    const isSure = i32x4.bitmask(f32x4.eq(low, f32x4.demote_f64x2_zero(f64x2.add(log, margin)))) & ~i64x2.bitmask(sum);
    if ((isSure & 1) === 0) store<u32>(faults + (faulty++ << 2), row);
    if ((isSure & 2) === 0 && row + 1 < count) store<u32>(faults + (faulty++ << 2), row + 1);
  }
  return faulty;
}
