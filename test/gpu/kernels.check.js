// Every kernel against the CPU, on whichever adapter the environment offers. It needs only Node, so the kit has it too.
import { deepStrictEqual, ok, rejects } from "node:assert/strict";
import { after, test } from "node:test";
import { allocateFixed, bytesOf, Dictionary, MiB, valuesOf, vectorOf } from "@millrace/core";
import { GpuDevice, listAdapters } from "@millrace/gpu";
import * as cpu from "@millrace/kernels";

const arena = cpu.createArena(128 * MiB);
const FIXED_TYPES = ["int32", "uint32", "int64", "uint64", "float32", "float64"].map((kind) => ({ kind }));
const KEY_TYPES = [{ kind: "int32" }, { kind: "int64" }, { kind: "string" }];

let state = 1;
function random(below = 2 ** 32) {
  state ^= state << 13;
  state ^= state >>> 17;
  state ^= state << 5;
  return (state >>> 0) % below;
}

const open = async () => GpuDevice.open({ adapter: (await listAdapters())[0].name, capBytes: 4 * MiB });
let shared;
after(async () => (await shared)?.close());

function check(name, body) {
  test(name, async () => {
    shared ??= open();
    const scope = arena.open(name);
    await body(await shared, scope);
    scope.reset();
  });
}

/** Any bits at all, with many zeros and ones among the words: so also NaN, subnormals, -0 and the ends of the range. */
function anyBits(scope, type, rows) {
  const valid = scope.allocate(Uint8Array, rows);
  const vector = allocateFixed(scope, type, rows, valid);
  const words = new Uint32Array(arena.buffer, vector.values.byteOffset, vector.values.byteLength / 4);
  for (const at of words.keys()) words[at] = [0, 1, 2 ** 31, 2 ** 31 - 1, 2 ** 32 - 1][random(12)] ?? random();
  for (const row of valid.keys()) valid[row] = Number(random(8) > 0);
  return vector;
}

function keyOf({ kind }, number) {
  if (kind === "int32") return number - 3;
  if (kind === "int64") return (BigInt(number >> 1) << 32n) - BigInt(number & 1);
  return ["", "\0", "\0\0", "é"][number] ?? `${"k".repeat(number % 11)}${number}`;
}

const someKeys = (type, rows, distinct) =>
  Array.from({ length: rows }, () => (random(20) === 0 ? null : keyOf(type, random(random(2) ? 8 : distinct))));

function tally(counts, values, weights) {
  for (const [row, key] of values.entries()) counts.set(key, (counts.get(key) ?? 0) + (weights?.[row] ?? 1));
}

for (const type of FIXED_TYPES) {
  check(`moments of ${type.kind}`, async (gpu, scope) => {
    const heavy = Uint32Array.of(2 ** 30, 2 ** 29, 2 ** 29 - 1);
    for (const [rows, weights] of [[0], [1], [20_000], [3, heavy], [999, new Uint32Array(999).fill(2_000_003)]]) {
      const numbers = { values: anyBits(scope, type, rows), weights: weights ?? null };
      deepStrictEqual(await gpu.moments(scope, numbers), cpu.cpuDevice.moments(scope, numbers));
    }
  });

  check(`range of ${type.kind}`, async (gpu, scope) => {
    for (const rows of [0, 1, 2, 3, 5, 300, 20_000]) {
      const values = anyBits(scope, type, rows);
      const [found, expected] = [await gpu.extremes(scope, values), cpu.extremes(scope, values)];
      deepStrictEqual(found && valuesOf(found), expected && valuesOf(expected));
    }
  });

  check(`a chain on ${type.kind}`, async (gpu, scope) => {
    const constant = (number) => (type.kind.endsWith("t64") && type.kind !== "float64" ? BigInt(number) : number);
    const [low, high, value] = [type.kind.startsWith("u") ? 1 : 0, 2 ** 30, 7].map(constant);
    const values = anyBits(scope, type, 20_000);
    const clip = { kind: "clip", low, high };
    const chained = await gpu.chain(scope, values, [{ kind: "fill", value }, clip]);
    const expected = cpu.clipValues(scope, cpu.fillValues(scope, values, value), low, high);
    deepStrictEqual([chained.valid, bytesOf(chained.values)], [null, bytesOf(expected.values)]);
    deepStrictEqual(
      valuesOf(await gpu.chain(scope, values, [clip])),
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
      deepStrictEqual(await gpu.find(scope, { keys: table.keys(), find }, keys), table.find(scope, keys));
      deepStrictEqual(asked, size === 60_000);
      await gpu.dropTables();
    }
  });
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

check("histograms that push each other out of the pool", async (gpu, scope) => {
  const sizes = [1, 200_000, 250_000, 250_000, 250_000, 1_000_000];
  const pairs = sizes.map((size) => [gpu, cpu.cpuDevice].map((device) => device.histogram(scope, size)));
  for (let batch = 0; batch < 2; batch++) {
    for (const [at, pair] of pairs.entries()) {
      const indices = Int32Array.from({ length: 70_001 }, () => random(sizes[at]));
      for (const histogram of pair) await histogram.add(indices);
    }
  }
  for (const [found, expected] of pairs) deepStrictEqual(await found.finish(), expected.finish());
});

/** An index page as Parquet's specification lays it out: packed and repeated runs in turn. */
function indexPage(width, limit) {
  const [bytes, indices] = [[width], []];
  const append = (bits, length) =>
    bytes.push(...Array.from({ length }, (_, at) => Number((bits >> BigInt(8 * at)) & 255n)));
  for (let run = 0; run < 12; run++) {
    const groups = 1 + random(20);
    const packed = Array.from({ length: 8 * groups }, () => random(limit));
    bytes.push(2 * groups + 1);
    append(
      packed.reduceRight((bits, index) => (bits << BigInt(width)) | BigInt(index), 0n),
      groups * width,
    );
    const [repeated, times] = [random(limit), 1 + random(63)];
    bytes.push(2 * times);
    append(BigInt(repeated), Math.ceil(width / 8));
    indices.push(...packed, ...new Array(times).fill(repeated));
  }
  return { page: Uint8Array.from(bytes), indices };
}

async function countPacked(gpu, scope, page, rows, size) {
  const packing = cpu.keepIndicesPacked(arena);
  const dictionary = new Dictionary(allocateFixed(scope, FIXED_TYPES[0], size), scope);
  const decode = cpu.deferIndices(page, dictionary, () => ok(false, "The CPU was asked to unpack."));
  packing[Symbol.dispose]();
  const histogram = gpu.histogram(scope, size);
  for (let done = 0; done < rows; done += 333)
    await histogram.addPacked(cpu.packedIndicesOf(decode(scope, Math.min(333, rows - done), null)));
  return histogram.finish();
}

check("packed indices of every width", async (gpu, scope) => {
  for (let width = 0; width <= 32; width++) {
    const size = Math.min(2 ** width, 70_000);
    const { page, indices } = indexPage(width, size);
    const expected = new Uint32Array(size);
    for (const index of indices) expected[index]++;
    deepStrictEqual(await countPacked(gpu, scope, page, indices.length, size), expected);
  }
});

check("a packed index past the dictionary is an error", async (gpu, scope) => {
  await rejects(countPacked(gpu, scope, Uint8Array.of(2, 3, 0b11100100, 0), 8, 3), { code: "data" });
});

/** Runs `body` with one of Dawn's methods replaced, on a device of its own. */
async function withFault(owner, method, replace, body) {
  const gpu = await open();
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
      await rejects(count, { code: "device" });
    }),
  );
}

check("a device that computes nothing fails its self-test", () =>
  withFault(
    "GPUComputePassEncoder",
    "dispatchWorkgroups",
    () => {},
    () => rejects(open, /wrong in the self-test/),
  ),
);
