// Numbers as text, for casts. Results are as in shared-text.ts, and faults as in scalar-numbers.ts.
import { highProduct, powerOfFive } from "./shared";
import { bytesOf, endRow, put } from "./shared-text";

const MINUS: u8 = 45;
const POINT: u8 = 46;
const ZERO: u8 = 48;
const EIGHT_ZEROS: u64 = 0x3030303030303030;

/** `MOST_PLACES` in ops/src/expressions/text-casts.ts must be less. */
const DIGIT_COUNT: u32 = 48;
/** A number is spelt out here first, with zeros in front. */
const DIGITS = memory.data(DIGIT_COUNT + 16, 16);

/** The bytes of a number below 10^8, found by halving it three times, in all lanes at once. */
function eightDigits(value: u32): u64 {
  const fours = u64(value / 10_000) | (u64(value % 10_000) << 32);
  const hundreds = ((fours * 10486) >> 20) & 0x7f0000007f;
  const pairs = hundreds | ((fours - 100 * hundreds) << 16);
  const tens = ((pairs * 103) >> 10) & 0xf000f000f000f;
  return tens | ((pairs - 10 * tens) << 8);
}

/** Writes `units / 10^places`, with all those places. `DIGITS` must start with zeros. */
function writeUnits(out: usize, units: u64, places: u32): usize {
  const end = DIGITS + DIGIT_COUNT;
  const upper = units / 100_000_000;
  const low = inline.always(eightDigits(u32(units - upper * 100_000_000)));
  const middle = upper ? inline.always(eightDigits(u32(upper % 100_000_000))) : 0;
  const high = upper >= 100_000_000 ? eightDigits(u32(upper / 100_000_000)) : 0;
  store<u64>(end - 24, high | EIGHT_ZEROS);
  v128.store(end - 16, i64x2(middle | EIGHT_ZEROS, low | EIGHT_ZEROS));
  const zeroBits = high ? ctz(high) : middle ? 64 + ctz(middle) : 128 + ctz(low);
  const point = end - places;
  out = inline.always(put(out, min<usize>(end - 24 + usize(zeroBits >> 3), point - 1), point));
  if (places === 0) return out;
  store<u8>(out, POINT);
  return inline.always(put(out + 1, point, end));
}

/** Writes 64-bit integers, each a count of `10^-places`. One takes at most 20 bytes, or 22 and the places if it has any. */
export function formatIntegers(values: usize, isSigned: bool, places: u32, count: u32, result: usize): void {
  memory.fill(DIGITS, ZERO, DIGIT_COUNT);
  let out = bytesOf(result);
  for (let row: u32 = 0; row < count; row++) {
    const value = load<i64>(values + (row << 3));
    const isNegative = isSigned && value < 0;
    store<u8>(out, MINUS);
    out = inline.always(writeUnits(out + usize(isNegative), select<u64>(-value, value, isNegative), places));
    inline.always(endRow(result, row, out));
  }
}

function powerOfTen(exponent: i32): u64 {
  return powerOfFive(exponent) << exponent;
}

/** `whole * 2^exponent * 10^places`, rounded down, and then made odd if that lost anything. */
function scaled(whole: u64, exponent: i32, places: i32): u64 {
  if (exponent >= 0) {
    const divisor = powerOfTen(-places);
    return ((whole << exponent) / divisor) | u64((whole << exponent) % divisor !== 0);
  }
  const factor = powerOfFive(places);
  const shift = u64(-exponent - places);
  const low = whole * factor;
  const high = (inline.always(highProduct(whole, factor)) << 1) << (63 - shift);
  return high | (low >> shift) | u64((low & ((u64(1) << shift) - 1)) !== 0);
}

/**
 * The count of `10^-places` with the fewest digits that reads back as `significand * 2^exponent`, by Giulietti's Schubfach
 * method. The float's last place must be worth from 1 up to 10 of those. Of two that are as near, it takes the even one,
 * or the larger if `tiesGoUp`.
 */
function shortestUnits(significand: u64, exponent: i32, places: i32, tiesGoUp: bool): u64 {
  // In quarters: the number, and the ends of what rounds to it. Floats lie closer together below a power of two.
  const exact = inline.always(scaled(4 * significand, exponent, places));
  const reachBelow: u64 = popcnt(significand) === 1 ? 1 : 2;
  const least = inline.always(scaled(4 * significand - reachBelow, exponent, places)) + (significand & 1);
  const greatest = inline.always(scaled(4 * significand + 2, exponent, places)) - (significand & 1);
  const below = exact >> 2;
  const tens = (below / 10) * 10;
  if (least <= 4 * tens) return tens;
  if (4 * tens + 40 <= greatest) return tens + 10;
  return below + u64((exact & 3) + ((below & 1) | u64(tiesGoUp)) > 2);
}

/** Between these, a float's text has no exponent, and 128 bits hold the products above. */
const LEAST_PLAIN: f64 = 1.0001e-4;
const GREATEST_PLAIN: f64 = 9.999e15;

/**
 * Writes floats of `width` bytes with the fewest digits that tell them apart, and at least one place: at most 23 bytes
 * each. One that is very small or large, but not zero, is a fault, and is left empty.
 */
export function formatFloats(values: usize, width: u32, count: u32, result: usize, faults: usize): u32 {
  memory.fill(DIGITS, ZERO, DIGIT_COUNT);
  const lackingBits = width === 4 ? 29 : 0;
  let out = bytesOf(result);
  let faulty: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const value = width === 4 ? f64(load<f32>(values + (row << 2))) : load<f64>(values + (row << 3));
    const bits = reinterpret<u64>(abs(value));
    if (bits === 0 || (abs(value) > LEAST_PLAIN && abs(value) < GREATEST_PLAIN)) {
      const significand = ((bits & ((u64(1) << 52) - 1)) | (u64(1) << 52)) >> lackingBits;
      const exponent = i32(bits >> 52) - 1075 + lackingBits;
      // The factor is log10(2) times 2^22.
      const places = bits === 0 ? 0 : -((exponent * 1262611) >> 22);
      const units = bits === 0 ? 0 : inline.always(shortestUnits(significand, exponent, places, width === 4));
      store<u8>(out, MINUS);
      out += usize(reinterpret<u64>(value) >> 63);
      out = places > 0 ? writeUnits(out, units, places) : writeUnits(out, units * powerOfTen(1 - places), 1);
      while (load<u8>(out - 1) === ZERO && load<u8>(out - 2) !== POINT) out--;
    } else store<u32>(faults + (faulty++ << 2), row);
    inline.always(endRow(result, row, out));
  }
  return faulty;
}
