// ln(x), two values at a time. With x = 2^k (1 + f) and s = f / (2 + f), it is k ln 2 + 2 atanh(s). The coefficients and
// the order of rounding are those of fdlibm, which V8 uses, so the results have the bits of `Math.log`.

const ONE: usize = 0;
const TWO: usize = 8;
const HALF: usize = 16;
const LN2_HIGH: usize = 24;
const LN2_LOW: usize = 32;
/** The least 1 + f, a little under √½. */
const LEAST_FRACTION: usize = 40;
/** An f below the first of these, or at least the second, is large: its square is subtracted by itself. */
const LARGE_BELOW: usize = 48;
const LARGE_FROM: usize = 56;
/** Up to this size, f has a series of its own, which is left to the caller. */
const TINY: usize = 64;
const LEAST_NORMAL: usize = 72;
const INFINITE: usize = 80;
/** In memory, because V8 would rebuild a constant on every turn of a loop. */
const CONSTANTS = memory.data<f64>([
  1,
  2,
  0.5,
  0.6931471803691238,
  1.9082149292705877e-10,
  0x16a09c / 2097152.0,
  0x16b852 / 2097152.0 - 1,
  0x6147a / 1048576.0,
  1.0 / 1048576,
  2.2250738585072014e-308,
  Infinity,
]);
/** Those of s^2, s^4 and so on in 2 atanh(s) / s - 2. */
const COEFFICIENTS = memory.data<f64>([
  0.6666666666666735, 0.3999999999940942, 0.2857142874366239, 0.22222198432149784, 0.1818357216161805,
  0.15313837699209373, 0.14798198605116586,
]);

function constant(at: usize): v128 {
  return v128.load64_splat(CONSTANTS + at);
}

/** One step of Horner's rule. */
function withTerm(higher: v128, term: usize, factor: v128): v128 {
  return f64x2.mul(factor, f64x2.add(v128.load64_splat(COEFFICIENTS + 8 * term), higher));
}

function series(s: v128): v128 {
  const square = f64x2.mul(s, s);
  const fourth = f64x2.mul(square, square);
  let even = f64x2.mul(fourth, v128.load64_splat(COEFFICIENTS + 48));
  let odd = f64x2.mul(fourth, v128.load64_splat(COEFFICIENTS + 40));
  even = inline.always(withTerm(inline.always(withTerm(even, 4, fourth)), 2, fourth));
  odd = inline.always(withTerm(inline.always(withTerm(odd, 3, fourth)), 1, fourth));
  return f64x2.add(inline.always(withTerm(even, 0, square)), odd);
}

/**
 * Writes the logarithms of f64 values. `faults` receives the rows that the caller must settle, and their number is
 * returned: those that are not positive normal numbers, and those that barely miss a power of two.
 */
export function naturalLogs(values: usize, count: u32, out: usize, faults: usize): u32 {
  let faulty: u32 = 0;
  for (let row: u32 = 0; row < count; row += 2) {
    const x = v128.load(values + (row << 3));
    const powers = i64x2.sub(x, constant(LEAST_FRACTION));
    const f = f64x2.sub(i64x2.sub(x, i64x2.shl(i64x2.shr_u(powers, 52), 52)), constant(ONE));
    const k = f64x2.convert_low_i32x4_s(i32x4.shr_s(v128.shuffle<u32>(powers, powers, 1, 3, 1, 3), 20));
    const s = f64x2.div(f, f64x2.add(constant(TWO), f));
    const rest = inline.always(series(s));
    const low = f64x2.mul(k, constant(LN2_LOW));
    const halfSquare = f64x2.mul(f64x2.mul(constant(HALF), f), f);
    const shortfall = v128.bitselect(
      f64x2.sub(halfSquare, f64x2.add(f64x2.mul(s, f64x2.add(halfSquare, rest)), low)),
      f64x2.sub(f64x2.mul(s, f64x2.sub(f, rest)), low),
      v128.or(f64x2.lt(f, constant(LARGE_BELOW)), f64x2.ge(f, constant(LARGE_FROM))),
    );
    v128.store(out + (row << 3), f64x2.sub(f64x2.mul(k, constant(LN2_HIGH)), f64x2.sub(shortfall, f)));
    const isNormal = v128.and(f64x2.ge(x, constant(LEAST_NORMAL)), f64x2.lt(x, constant(INFINITE)));
    const isUsual = v128.or(f64x2.gt(f64x2.abs(f), constant(TINY)), f64x2.eq(f, i64x2.splat(0)));
    const done = i64x2.bitmask(v128.and(isNormal, isUsual));
    if (done === 3) continue;
    if ((done & 1) === 0) store<u32>(faults + (faulty++ << 2), row);
    if ((done & 2) === 0 && row + 1 < count) store<u32>(faults + (faulty++ << 2), row + 1);
  }
  return faulty;
}
