import { isDeepStrictEqual } from "node:util";
import { allocateFixed, type FixedVector, FLOAT64, INT64, MiB, type Scope } from "@millrace/core";
import { cpuDevice, createArena, type Device, type ExactSums, mergeSums, NO_SUMS } from "@millrace/kernels";

const ROWS = 1000;
const KEYS = 37;

/** Devices may give equal sums with different exponents, so they are compared at one that is below any. */
export const comparableSums = (sums: ExactSums): ExactSums => mergeSums(sums, { ...NO_SUMS, exponent: -1100 });

async function answersOf(device: Device, scope: Scope): Promise<Record<string, unknown>> {
  const indices = scope.allocate(Int32Array, ROWS);
  const keys = allocateFixed<BigInt64Array>(scope, INT64, ROWS);
  const numbers = allocateFixed<Float64Array>(scope, FLOAT64, ROWS);
  for (let row = 0; row < ROWS; row++) {
    indices[row] = (row * row) % KEYS;
    keys.values[row] = BigInt(indices[row]) << 33n;
    numbers.values[row] = (row - 300) / 7;
  }

  const histogram = device.histogram(scope, KEYS);
  await histogram.add(indices);
  const counts = new Array<number>(KEYS).fill(0);
  const folder = device.foldKeys(scope.arena, INT64, (_scope, { values, weights }) => {
    for (const [row, key] of (values as FixedVector<BigInt64Array>).values.entries())
      counts[Number(key >> 33n)] += weights?.[row] ?? 1;
  });
  await folder.add(scope, { values: keys, weights: null });
  await folder.finish();
  const summed = { values: numbers, weights: null };
  const sums = device.accumulateMoments?.();
  await sums?.add(scope, summed);
  return {
    histogram: [...(await histogram.finish())],
    "hash count": counts,
    sum: comparableSums(await (sums?.finish() ?? device.moments(scope, summed))),
  };
}

/** The name of a kernel whose answer differs from the CPU's, if any does. */
export async function selfTest(device: Device): Promise<string | undefined> {
  using scope = createArena(2 * MiB).open("the GPU's self-test");
  const [expected, found] = [await answersOf(cpuDevice, scope), await answersOf(device, scope)];
  return Object.keys(expected).find((kernel) => !isDeepStrictEqual(found[kernel], expected[kernel]));
}
