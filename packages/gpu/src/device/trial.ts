import { allocateFixed, type FixedVector, INT64, MiB, type Scope } from "@millrace/core";
import {
  addWeights,
  cpuDevice,
  createArena,
  type Device,
  intoFloatCounts,
  KeyTable,
  rankOrder,
  readSorted,
} from "@millrace/kernels";

const BATCHES = 32;
const BATCH_ROWS = 65_536;
const KEYS = 100_000;
/** The first also compiles the kernels. */
const ROUNDS = 3;

interface Sample {
  readonly indices: Int32Array;
  readonly values: FixedVector;
}

/** Skewed, as real categories are. */
function sampleOf(scope: Scope, batch: number): Sample {
  const indices = scope.allocate(Int32Array, BATCH_ROWS);
  const values = allocateFixed<BigInt64Array>(scope, INT64, BATCH_ROWS);
  const words = new Int32Array(values.values.buffer, values.values.byteOffset, 2 * BATCH_ROWS);
  for (let row = 0; row < BATCH_ROWS; row++) {
    const uniform = (Math.imul(batch * BATCH_ROWS + row, 0x9e3779b1) >>> 0) / 2 ** 32;
    indices[row] = words[2 * row] = words[2 * row + 1] = Math.floor(KEYS ** uniform);
  }
  return { indices, values };
}

/** The work that a fit gives a device, up to the keys being ranked. */
async function millisecondsOn(device: Device, owner: Scope, samples: readonly Sample[]): Promise<number> {
  const start = performance.now();
  using scope = owner.fork();
  using table = new KeyTable(scope.arena, "a trial's keys", INT64);
  const histogram = device.histogram(scope, KEYS);
  const counts = scope.zeros(BigInt64Array, KEYS);
  const folder = device.foldKeys(scope.arena, INT64, (within, { values, weights }) => {
    addWeights(within, counts, table.intern(within, values), weights);
  });
  const sums = device.accumulateMoments?.();
  for (const { indices, values } of samples) {
    using batch = scope.fork();
    const numbers = { values, weights: null };
    await histogram.add(indices);
    await folder.add(batch, numbers);
    await (sums ? sums.add(batch, numbers) : device.moments(batch, numbers));
  }
  await histogram.finish();
  using sorted = await folder.finishSorted?.("count");
  if (sorted) for await (const _stretch of readSorted(scope, sorted, MiB));
  else {
    await folder.finish();
    rankOrder(scope, table.keys(), intoFloatCounts(scope, counts.subarray(0, table.size)).values);
  }
  await sums?.finish();
  return performance.now() - start;
}

/** How many times as fast as one CPU thread a device computes statistics, transfers included. */
export async function measureSpeedUp(device: Device, batches = BATCHES): Promise<number> {
  using scope = createArena(64 * MiB).open("the GPU's trial");
  const samples = Array.from({ length: batches }, (_, batch) => sampleOf(scope, batch));
  let [onCpu, onDevice] = [Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY];
  for (let round = 0; round < ROUNDS; round++) {
    onCpu = Math.min(onCpu, await millisecondsOn(cpuDevice, scope, samples));
    onDevice = Math.min(onDevice, await millisecondsOn(device, scope, samples));
  }
  return onCpu / onDevice;
}
