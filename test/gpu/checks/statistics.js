// Sums, ranges, chains, counts and lookups.
import { deepStrictEqual, ok, rejects } from "node:assert/strict";
import { bytesOf, MiB, valuesOf, vectorOf } from "@millrace/core";
import { comparableSums } from "@millrace/gpu";
import * as cpu from "@millrace/kernels";
import {
  anyBits,
  arena,
  check,
  FIXED_TYPES,
  KEY_TYPES,
  keyOf,
  open,
  random,
  rangeOf,
  resultOf,
  someKeys,
  tally,
} from "./harness.js";

for (const type of FIXED_TYPES) {
  check(`moments of ${type.kind}`, async (gpu, scope) => {
    const heavy = [3, Uint32Array.of(2 ** 30, 2 ** 29, 2 ** 29 - 1)];
    const even = [999, new Uint32Array(999).fill(2_000_003)];
    for (const batches of [[], [[0]], [[1]], [[20_000], [5], [3000]], [heavy, even, heavy, heavy]]) {
      const sums = gpu.accumulateMoments();
      let expected = cpu.NO_SUMS;
      for (const [rows, weights = null] of batches) {
        const values = anyBits(scope, type, rows);
        await sums.add(scope, { values, weights });
        expected = cpu.mergeSums(expected, cpu.exactSums(scope, values, weights));
      }
      deepStrictEqual(comparableSums(await sums.finish()), comparableSums(expected));
    }
  });

  check(`range of ${type.kind}`, async (gpu, scope) => {
    for (const sizes of [[], [0], ...new Array(20).fill([1]), [2], [3, 5], [300], [20_000, 1, 9000]]) {
      const batches = sizes.map((rows) => anyBits(scope, type, rows));
      const range = gpu.accumulateRange();
      for (const values of batches) await range.add(scope, { values, weights: null });
      deepStrictEqual(await range.finish(), sizes.length > 0 ? rangeOf(scope, cpu.concat(scope, batches)) : null);
    }
  });

  check(`a chain on ${type.kind}`, async (gpu, scope) => {
    const constant = (number) => (type.kind.endsWith("t64") && type.kind !== "float64" ? BigInt(number) : number);
    const [low, high, value] = [type.kind.startsWith("u") ? 1 : 0, 2 ** 30, 7].map(constant);
    const values = anyBits(scope, type, 20_000);
    const clip = { kind: "clip", low, high };
    const chained = await resultOf(gpu.chain(scope, values, [{ kind: "fill", value }, clip]));
    const expected = cpu.clipValues(scope, cpu.fillValues(scope, values, value), low, high);
    deepStrictEqual([chained.valid, bytesOf(chained.values)], [null, bytesOf(expected.values)]);
    deepStrictEqual(
      valuesOf(await resultOf(gpu.chain(scope, values, [clip]))),
      valuesOf(cpu.clipValues(scope, values, low, high)),
    );
  });
}

for (const type of KEY_TYPES) {
  check(`hash counts of ${type.kind}, in more tables than the pool holds`, async (gpu, scope) => {
    const { spills } = gpu.report();
    const columns = [5, 1e6, 1e6, 1e6].map((distinct) => {
      const found = new Map();
      const folder = gpu.foldKeys(arena, type, (_, { values, weights }) => tally(found, valuesOf(values), weights));
      return { distinct, folder, found, expected: new Map() };
    });
    for (let batch = 0; batch < 5; batch++) {
      for (const { distinct, folder, expected } of columns) {
        const keys = someKeys(type, 12_000, distinct);
        if (type.kind === "string" && batch === 3) keys[5] = "long".repeat(100_000);
        const weights = batch === 1 ? Uint32Array.from(keys, () => 1 + random(1000)) : null;
        tally(expected, keys, weights);
        await folder.add(scope, { values: vectorOf(scope, type, keys), weights });
      }
    }
    for (const { folder, found, expected } of columns) {
      await folder.finish();
      ok(found.size === expected.size && [...expected].every(([key, count]) => found.get(key) === count));
    }
    ok(gpu.report().spills > spills);
  });

  check(`a table of ${type.kind} grows on the device, so that the host gets each key once`, async (gpu, scope) => {
    const { spills } = gpu.report();
    const [found, expected] = [new Map(), new Map()];
    let passed = 0;
    const folder = gpu.foldKeys(arena, type, (_, { values, weights }) => {
      passed += values.length;
      tally(found, valuesOf(values), weights);
    });
    for (const rows of [1, 7, 30, 200, 200, 1500, ...new Array(40).fill(1000)]) {
      const keys = someKeys(type, rows, 3000);
      tally(expected, keys, null);
      await folder.add(scope, { values: vectorOf(scope, type, keys), weights: null });
    }
    await folder.finish();
    deepStrictEqual([found, passed, gpu.report().spills], [expected, expected.size, spills]);
  });

  check(
    `a table of ${type.kind} that outgrows a buffer is split, and the host gets each key once`,
    async (_, scope) => {
      const gpu = await open(16 * MiB, MiB / 4);
      const [found, expected] = [new Map(), new Map()];
      let passed = 0;
      const folder = gpu.foldKeys(arena, type, (_, { values, weights, isFinal = false }) => {
        // The missing keys come first.
        deepStrictEqual(isFinal, passed > 0);
        passed += values.length;
        tally(found, valuesOf(values), weights);
      });
      for (let batch = 0; batch < 60; batch++) {
        const keys = someKeys(type, 1000, 60_000);
        tally(expected, keys, null);
        await folder.add(scope, { values: vectorOf(scope, type, keys), weights: null });
      }
      await folder.finish();
      await gpu.close();
      ok(24 * expected.size > MiB / 2);
      deepStrictEqual([found, passed, gpu.report().spills], [expected, expected.size, 0]);
    },
  );

  check(`lookup of ${type.kind}, in a table that fits and one that does not`, async (gpu, scope) => {
    for (const size of [0, 500, 60_000]) {
      const table = new cpu.KeyTable(arena, "table", type);
      const vocabulary = Array.from({ length: size }, (_, at) => keyOf(type, at));
      table.intern(scope, vectorOf(scope, type, vocabulary));
      const keys = vectorOf(scope, type, someKeys(type, 20_000, 2 * size + 1));
      let asked = false;
      const find = (within, some) => {
        asked = true;
        return table.find(within, some);
      };
      deepStrictEqual(await resultOf(gpu.find(scope, { keys: table.keys(), find }, keys)), table.find(scope, keys));
      deepStrictEqual(asked, size !== 500);
      await gpu.dropTables();
    }
  });

  check(`a lookup table that holds a key of ${type.kind} twice is refused`, async (gpu, scope) => {
    const keys = vectorOf(
      scope,
      type,
      [1, 2, 1].map((at) => keyOf(type, at)),
    );
    await rejects(gpu.find(scope, { keys }, keys), /holds a key twice/);
    await gpu.dropTables();
  });
}

for (const type of KEY_TYPES) {
  check(
    `a lookup table of ${type.kind} that outgrows a buffer is split, and the host is not asked`,
    async (_, scope) => {
      const gpu = await open(32 * MiB, MiB / 4);
      const table = new cpu.KeyTable(arena, "table", type);
      const vocabulary = Array.from({ length: 40_000 }, (_, at) => keyOf(type, at));
      table.intern(scope, vectorOf(scope, type, vocabulary));
      const keys = vectorOf(scope, type, [...vocabulary, ...someKeys(type, 30_000, 80_000)]);
      const found = await resultOf(gpu.find(scope, { keys: table.keys() }, keys));
      await gpu.close();
      deepStrictEqual([found, gpu.report().spills], [table.find(scope, keys), 0]);
    },
  );
}

check("a key's count past 2^32", async (gpu, scope) => {
  const [type] = KEY_TYPES;
  const found = new Map();
  const folder = gpu.foldKeys(arena, type, (_, { values, weights }) => tally(found, valuesOf(values), weights));
  for (let batch = 0; batch < 5; batch++)
    await folder.add(scope, { values: vectorOf(scope, type, [7]), weights: Uint32Array.of(2 ** 30) });
  await folder.finish();
  deepStrictEqual([...found], [[7, 5 * 2 ** 30]]);
});

check("keys of every length, after short ones", async (gpu, scope) => {
  const type = { kind: "string" };
  const [found, expected] = [new Map(), new Map()];
  const folder = gpu.foldKeys(arena, type, (_, { values, weights }) => tally(found, valuesOf(values), weights));
  const lengths = Array.from({ length: 1025 }, (_, length) => "x".repeat(length));
  for (const keys of [someKeys(type, 500, 100), lengths, lengths, ["a", "x".repeat(1025)]]) {
    tally(expected, keys, null);
    await folder.add(scope, { values: vectorOf(scope, type, keys), weights: null });
  }
  await folder.finish();
  deepStrictEqual(found, expected);
});

check("sums and ranges that push each other out of the pool", async (gpu, scope) => {
  const { spills } = gpu.report();
  const columns = Array.from({ length: 20 }, () => ({
    batches: [0, 1].map(() => anyBits(scope, { kind: "float64" }, 9)),
    accumulators: [gpu.accumulateMoments(), gpu.accumulateRange()],
  }));
  for (const at of [0, 1])
    for (const { batches, accumulators } of columns)
      for (const accumulator of accumulators) await accumulator.add(scope, { values: batches[at], weights: null });
  for (const { batches, accumulators } of columns) {
    const whole = cpu.concat(scope, batches);
    deepStrictEqual(comparableSums(await accumulators[0].finish()), comparableSums(cpu.exactSums(scope, whole, null)));
    deepStrictEqual(await accumulators[1].finish(), rangeOf(scope, whole));
  }
  ok(gpu.report().spills > spills);
});
