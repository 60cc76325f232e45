// Vectors hold half-precision numbers as float32, which represents each of them exactly.
const scratch = new Float32Array(1);
const scratchBits = new Uint32Array(scratch.buffer);

export function fromHalf(bits: number): number {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const sign = bits & 0x8000 ? -1 : 1;
  if (exponent === 31) return fraction ? Number.NaN : sign * Number.POSITIVE_INFINITY;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}

/** Rounds to the nearest, and ties to even. */
export function toHalf(value: number): number {
  if (Number.isNaN(value)) return 0x7e00;
  scratch[0] = value;
  const sign = (scratchBits[0] >>> 16) & 0x8000;
  const exponent = Math.max(-14, ((scratchBits[0] >>> 23) & 255) - 127);
  const steps = Math.abs(value) * 2 ** (10 - exponent);
  const rounded = steps % 2 === 0.5 ? Math.floor(steps) : Math.round(steps);
  return sign | Math.min(0x7c00, (exponent + 14) * 1024 + rounded);
}
