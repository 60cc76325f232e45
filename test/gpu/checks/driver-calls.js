// How often the driver is called, and what happens when it fails.
import { deepStrictEqual, rejects } from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { MiB, valuesOf, vectorOf } from "@millrace/core";
import * as cpu from "@millrace/kernels";
import { anyBits, arena, check, KEY_TYPES, open, openShared, resultOf, someKeys, tally } from "./harness.js";

const MAP_READ = 1;

/** Runs `body` with one of Dawn's methods replaced, on a device of its own. */
async function withFault(owner, method, replace, body, capBytes) {
  const gpu = await open(capBytes);
  const { prototype } = (await import("webgpu")).globals[owner];
  const original = prototype[method];
  prototype[method] = function (...args) {
    return replace(this, (...others) => original.apply(this, others), ...args);
  };
  try {
    await body(gpu);
  } finally {
    prototype[method] = original;
    await gpu.close();
  }
}

check("many batches share one submit, even more than a dispatch takes", async (_gpu, scope) => {
  let submits = 0;
  const counting = (_queue, call, commands) => [call(commands), submits++][0];
  const [type] = KEY_TYPES;
  const body = async (gpu) => {
    const [sums, found] = [gpu.accumulateMoments(), new Map()];
    const folder = gpu.foldKeys(arena, type, (_, { values, weights }) => tally(found, valuesOf(values), weights));
    for (let batch = 0; batch < 1100; batch++) {
      const numbers = { values: vectorOf(scope, type, [batch % 550]), weights: null };
      await sums.add(scope, numbers);
      await folder.add(scope, numbers);
    }
    deepStrictEqual([(await sums.finish()).sum, submits], [549n * 550n, 1]);
    await folder.finish();
    deepStrictEqual(found, new Map(Array.from({ length: 550 }, (_, key) => [key, 2])));
  };
  await withFault("GPUQueue", "submit", counting, body, 16 * MiB);
});

check("the histograms of many dictionaries share a dispatch, and so do their keys", async (_gpu, scope) => {
  let dispatches = 0;
  const counting = (_device, call, descriptor) => [call(descriptor), dispatches++][0];
  const [type] = KEY_TYPES;
  const body = async (gpu) => {
    const found = new Map();
    const folder = gpu.foldKeys(arena, type, (_, { values, weights }) => tally(found, valuesOf(values), weights));
    for (let chunk = 0; chunk < 6; chunk++) {
      const histogram = gpu.histogram(scope, 3);
      await histogram.add(Int32Array.of(0, 2, 2, 1, 2));
      const entries = vectorOf(scope, type, [chunk, chunk + 1, 9]);
      await histogram.pour(entries, (within, keys) => folder.add(within, keys));
    }
    await gpu.confirm();
    deepStrictEqual(dispatches, 2);
    await folder.finish();
    deepStrictEqual(found, new Map([[9, 18], ...[1, 2, 2, 2, 2, 2, 1].entries()]));
  };
  await withFault("GPUDevice", "createBindGroup", counting, body, 16 * MiB);
});

check(
  "the pieces of a lookup or a chain are in flight together, and a long key goes to the host",
  async (_gpu, scope) => {
    let waits = 0;
    const counting = (_buffer, call, mode, ...range) => {
      if (mode === MAP_READ) waits++;
      return call(mode, ...range);
    };
    const [numbers, , strings] = KEY_TYPES;
    const table = new cpu.KeyTable(arena, "table", strings);
    table.intern(scope, vectorOf(scope, strings, someKeys(strings, 300, 300).filter(Boolean)));
    const host = { keys: table.keys(), find: (within, keys) => table.find(within, keys) };
    const keys = someKeys(strings, 20_000, 400);
    await withFault("GPUBuffer", "mapAsync", counting, async (gpu) => {
      await resultOf(gpu.chain(scope, anyBits(scope, numbers, 20_000), [{ kind: "fill", value: 1 }]));
      for (const some of [keys, keys.with(10_000, "x".repeat(2000))]) {
        const vector = vectorOf(scope, strings, some);
        deepStrictEqual(await resultOf(gpu.find(scope, host, vector)), table.find(scope, vector));
      }
      // The chain, the table's size, and the two lookups.
      deepStrictEqual(waits, 1 + 1 + 1 + 2);
    });
  },
);

check("answers in flight arrive in any order, and one that was given up is never written", async (gpu, scope) => {
  const [type] = KEY_TYPES;
  const batches = Array.from({ length: 7 }, () => anyBits(scope, type, 100));
  const start = (within, values) => gpu.chain(within, values, [{ kind: "fill", value: 1 }]);
  const freed = arena.open("given up");
  (await start(freed, batches[0]))[Symbol.dispose]();
  freed.reset();
  const reused = freed.zeros(Int32Array, 100);
  const pending = [];
  for (const values of batches) pending.push(await start(scope, values));
  for (const at of [6, 0, 4, 5, 1, 2, 3, 6])
    deepStrictEqual(valuesOf(await pending[at].get()), valuesOf(cpu.fillValues(scope, batches[at], 1)));
  deepStrictEqual(reused, new Int32Array(100));
});

async function countOn(gpu, scope, index, rounds = 1) {
  const histogram = gpu.histogram(scope, 250_000);
  for (let round = 0; round < rounds; round++) await histogram.add(new Int32Array(20_000).fill(index));
  return (await histogram.finish())[index];
}

check("threads that share a card each get their own answers, and one that leaves makes room", async (_gpu, scope) => {
  const { server, join } = await openShared(3);
  const members = [join(), join(), join()];
  for (let turn = 0; turn < 12; turn++) {
    const counts = await Promise.all(members.map(({ gpu }, at) => countOn(gpu, scope, at, 5 + at)));
    deepStrictEqual(counts, [100_000, 120_000, 140_000]);
    // It leaves in the middle of its work.
    const { seat, gpu } = members[turn % 3];
    const cutOff = rejects(countOn(gpu, scope, 7, 50), { code: "device" });
    await setImmediate();
    seat[Symbol.dispose]();
    members[turn % 3] = join();
    await cutOff;
    scope.reset();
  }
  await server.close();
});

const FAULTS = {
  "a rejected dispatch": ["GPUComputePassEncoder", "dispatchWorkgroups", (_pass, call) => call(2 ** 30)],
  "a refused allocation": ["GPUDevice", "createBuffer", (_device, call, wanted) => call({ ...wanted, size: 2 ** 45 })],
  "a lost device": ["GPUDevice", "createBindGroup", (device, call, wanted) => [call(wanted), device.destroy()][0]],
};

for (const [name, fault] of Object.entries(FAULTS)) {
  check(`${name} is an error, never zeros`, (_gpu, scope) =>
    withFault(...fault, async (gpu) => {
      const histograms = [0, 1].map(() => gpu.histogram(scope, 250_000));
      const count = async () => {
        for (const histogram of histograms) await histogram.add(Int32Array.of(1, 2));
        for (const histogram of histograms) await histogram.finish();
      };
      await rejects(count, { code: "device", message: /The GPU .+ failed: .+ held \d.+ of the 4.* MiB/s });
    }),
  );
}

check("a device that computes nothing fails its self-test", () =>
  withFault(
    "GPUComputePassEncoder",
    "dispatchWorkgroups",
    () => {},
    () => rejects(open(), /wrong in the self-test/),
  ),
);
