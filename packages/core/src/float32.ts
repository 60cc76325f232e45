import type { NumberArray } from "./vector.ts";

/** Every power of ten that float64 holds exactly. */
const POWERS = Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

/** As `Number(value.toPrecision(digits))`, without the text where arithmetic is exact. `exponent` is that of its first digit. */
function rounded(value: number, digits: number, exponent: number): number {
  const shift = digits - 1 - exponent;
  const scale = POWERS[Math.abs(shift)];
  if (scale === undefined) return Number(value.toPrecision(digits));
  return shift >= 0 ? Math.round(value * scale) / scale : Math.round(value / scale) * scale;
}

/** Any number of up to six digits survives float32, unless it is subnormal, and nine are always enough. */
const fewestDigitsToTry = (single: number): number => (Math.abs(single) < 2 ** -126 ? 1 : 6);

/**
 * Whether a number is a float32, or is how one is written: with as few digits as tell it from its neighbours. So 0.1
 * is, but 0.100000001 and 16777217 are not.
 */
export function spellsFloat32(value: number): boolean {
  const single = Math.fround(value);
  if (single === value) return true;
  if (single === 0 || !Number.isFinite(single)) return false;
  const exponent = Math.floor(Math.log10(Math.abs(single)));
  for (let digits = fewestDigitsToTry(single); digits <= 9; digits++) {
    // Writers differ in how they round a last digit that is followed by exactly 5.
    const isSpelling = rounded(value, digits, exponent) === value;
    const nearest = rounded(single, digits, exponent);
    if (isSpelling) return Math.abs(value - single) <= Math.abs(nearest - single) * (1 + 1e-6);
    if (Math.fround(nearest) === single) return false;
  }
  return false;
}

/** The number with the fewest digits that reads back as this float32. */
export function shortestFloat32(value: number): number {
  let digits = fewestDigitsToTry(value);
  while (digits < 9 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return Number(value.toPrecision(digits));
}

export const overflowsFloat32 = (value: number): boolean =>
  Number.isFinite(value) && !Number.isFinite(Math.fround(value));

/** The first row whose value float32 would make infinite, or -1. */
export const overflowingRow = (values: NumberArray, valid: Uint8Array | null): number =>
  values.findIndex((value, at) => overflowsFloat32(value) && valid?.[at] !== 0);
