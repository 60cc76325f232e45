// Lists of one length, given as their elements: element `i` is at position `i % size`.
import type { NumberArray, Scope } from "@millrace/core";
import { address, kernelsOf, storageCode } from "./runtime.ts";

function sourceOf(scope: Scope, given: NumberArray): readonly [address: number, storage: number] {
  const values = given instanceof Uint32Array ? scope.allocate(Float64Array, given.length) : given;
  if (values !== given) values.set(given);
  return [address(scope, values), storageCode(values)];
}

const shapeOf = ({ length }: NumberArray, size: number) => [size && length / size, size] as const;

export interface PositionScale {
  readonly centres: Float64Array;
  readonly divisors: Float64Array;
  readonly offsets?: Float64Array;
}

/** Writes `(x - centre) / divisor + offset` into floats of the arena. */
export function scalePositions(owner: Scope, values: NumberArray, scale: PositionScale, out: NumberArray): void {
  using scope = owner.fork();
  const { centres, divisors, offsets = null } = scale;
  const lines = [address(scope, centres), address(scope, divisors), address(scope, offsets)] as const;
  const source = [...sourceOf(scope, values), ...shapeOf(values, centres.length)] as const;
  kernelsOf(scope).scalePositions(...source, ...lines, out.BYTES_PER_ELEMENT, out.byteOffset);
}

/** Writes the values into floats of the arena, with their position's fill for those that are missing. */
export function fillPositions(
  owner: Scope,
  values: NumberArray,
  valid: Uint8Array | null,
  fills: Float64Array,
  out: NumberArray,
): void {
  using scope = owner.fork();
  const source = [...sourceOf(scope, values), address(scope, valid), ...shapeOf(values, fills.length)] as const;
  kernelsOf(scope).fillPositions(...source, address(scope, valid && fills), out.BYTES_PER_ELEMENT, out.byteOffset);
}

/** By position, the sums of the whole numbers of magnitude up to `most`. `others` lists the rest that are not missing. */
export function sumSmallByPosition(
  scope: Scope,
  values: NumberArray,
  valid: Uint8Array | null,
  size: number,
  most: number,
) {
  const line = size + (size % 2);
  const all = scope.zeros(Float64Array, 3 * line);
  const others = scope.allocate(Int32Array, values.length);
  const source = [...sourceOf(scope, values), address(scope, valid), ...shapeOf(values, size)] as const;
  const count = kernelsOf(scope).sumSmallByPosition(...source, most, all.byteOffset, others.byteOffset);
  const [counts, sums, squares] = [0, 1, 2].map((at) => all.subarray(at * line, at * line + size));
  return { counts, sums, squares, others: others.subarray(0, count) };
}
