// Most sums of one column have the same bins in the same slots. A block's floats are then cut into digits for those
// slots side by side, and each row is added with no search and two vector additions.
import { BLOCK_ROWS, LISTED } from "./shared-states";
import { addAt, binWorth, canScale, DIGIT_MASK, SUM_OFFSET } from "./shared-sums";

/** For each listed row: four i32 digits, highest first. */
const DIGITS = memory.data(16 * BLOCK_ROWS + 16, 16);
/** The base of digits, and a number that leaves a small whole one in its low bits when the two are added. */
const CONSTANTS = memory.data<f64>([f64(DIGIT_MASK + 1), 6755399441055744]);

function lowWords(first: v128, second: v128, pivot: v128): v128 {
  return v128.shuffle<u32>(f64x2.add(first, pivot), f64x2.add(second, pivot), 0, 4, 2, 6);
}

/** Cuts the listed values into digits for the four bins from `top` down. False if a value has a digit outside those. */
function cutAs<T>(values: usize, end: usize, top: u32): bool {
  const inverse = inline.always(binWorth(top, -1));
  const worth = inline.always(binWorth(top, 1));
  const base = v128.load64_splat(CONSTANTS);
  const pivot = v128.load64_splat(CONSTANTS, 8);
  let lost = i64x2.splat(0);
  let largest = lost;
  // The last of an odd number is taken twice.
  store<u32>(end, load<u32>(end - 8));
  for (let at = LISTED, out = DIGITS; at < end; at += 16, out += 32) {
    const first = values + load<u32>(at) * sizeof<T>();
    const second = values + load<u32>(at, 8) * sizeof<T>();
    const pair =
      sizeof<T>() === 8
        ? v128.load64_lane(second, v128.load64_zero(first), 1)
        : f64x2.promote_low_f32x4(v128.load32_lane(second, v128.load32_zero(first), 1));
    const scaled = f64x2.mul(pair, inverse);
    const digit0 = f64x2.trunc(scaled);
    const rest1 = f64x2.mul(f64x2.sub(scaled, digit0), base);
    const digit1 = f64x2.trunc(rest1);
    const rest2 = f64x2.mul(f64x2.sub(rest1, digit1), base);
    const digit2 = f64x2.trunc(rest2);
    const digit3 = f64x2.mul(f64x2.sub(rest2, digit2), base);
    // Scaling a far smaller value may round it to 0.
    lost = v128.or(lost, v128.or(f64x2.ne(digit3, f64x2.trunc(digit3)), f64x2.ne(f64x2.mul(scaled, worth), pair)));
    largest = f64x2.pmax(largest, f64x2.abs(scaled));
    const high = inline.always(lowWords(digit0, digit1, pivot));
    const low = inline.always(lowWords(digit2, digit3, pivot));
    v128.store(out, v128.shuffle<u64>(high, low, 0, 2));
    v128.store(out, v128.shuffle<u64>(high, low, 1, 3), 16);
  }
  return !v128.any_true(v128.or(lost, f64x2.ge(largest, base)));
}

/**
 * Adds the listed floats whose sums have the same slots for their digits as the first's. The others stay listed, and it
 * returns the new end of the list.
 */
export function addAligned(values: usize, width: u32, end: usize): usize {
  const top = u32(load<u8>(load<usize>(LISTED, 4), SUM_OFFSET));
  if (!canScale(top) || !(width === 8 ? cutAs<f64>(values, end, top) : cutAs<f32>(values, end, top))) return end;
  const bins = i32x4.sub(i32x4.splat(top), i32x4(0, 1, 2, 3));
  const zero = i32x4.splat(0);
  let left = LISTED;
  for (let at = LISTED, digits = DIGITS; at < end; at += 8, digits += 16) {
    const record = load<usize>(at, 4);
    const held = i32x4.extend_low_i16x8_u(v128.load8x8_u(record, SUM_OFFSET));
    if (i32x4.bitmask(v128.or(i32x4.eq(held, bins), i32x4.eq(v128.load(digits), zero))) === 15) {
      inline.always(addAt(record, 1));
      v128.store(record, i64x2.add(v128.load(record, SUM_OFFSET + 8), v128.load32x2_s(digits)), SUM_OFFSET + 8);
      v128.store(record, i64x2.add(v128.load(record, SUM_OFFSET + 24), v128.load32x2_s(digits, 8)), SUM_OFFSET + 24);
    } else {
      store<u64>(left, load<u64>(at));
      left += 8;
    }
  }
  return left;
}
