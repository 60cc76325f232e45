// Every kernel against the CPU, on whichever adapter the environment offers. It needs only Node, so the kit has it too.
import { deepStrictEqual, ok, rejects, throws } from "node:assert/strict";
import { after, test } from "node:test";
import { allocateFixed, bytesOf, Dictionary, MiB, sumOf, valuesOf, vectorOf } from "@millrace/core";
import { comparableSums, GpuDevice, listAdapters } from "@millrace/gpu";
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

const open = async (capBytes = 4 * MiB, bufferBytes = undefined) =>
  GpuDevice.open({ adapter: (await listAdapters())[0].name, capBytes, bufferBytes });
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

function rangeOf(scope, values) {
  const pair = cpu.extremes(scope, values);
  if (!pair) return null;
  const [min, max] = [...pair.values].map((number) => (number === 0 ? 0 : number));
  return { min, max };
}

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
function indexPage(width, limit, runs = 12) {
  const [bytes, indices] = [[width], []];
  const append = (bits, length) =>
    bytes.push(...Array.from({ length }, (_, at) => Number((bits >> BigInt(8 * at)) & 255n)));
  for (let run = 0; run < runs; run++) {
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

function packedVector(scope, pages, size) {
  const dictionary = new Dictionary(allocateFixed(scope, FIXED_TYPES[0], size), scope);
  const batch = new cpu.PackedBatch(
    scope,
    dictionary,
    sumOf(pages, ({ indices }) => indices.length),
  );
  for (const { page, indices } of pages) {
    const bytes = scope.allocate(Uint8Array, page.length);
    bytes.set(page);
    const { addPackedPage } = cpu.kernelsOf(scope);
    deepStrictEqual(addPackedPage(batch.state.byteOffset, bytes.byteOffset, page.length, indices.length, size), 0);
  }
  return batch.take(null);
}

async function countPacked(gpu, scope, vector) {
  const histogram = gpu.histogram(scope, vector.dictionary.entries.length);
  await histogram.addPacked(cpu.packedIndicesOf(vector));
  return histogram.finish();
}

async function checkPages(gpu, scope, pages, size) {
  const [vector, indices] = [packedVector(scope, pages, size), pages.flatMap((page) => page.indices)];
  const expected = new Uint32Array(size);
  for (const index of indices) expected[index]++;
  deepStrictEqual(await countPacked(gpu, scope, vector), expected);
  deepStrictEqual(vector.indices, Int32Array.from(indices));
  return cpu.packedIndicesOf(vector);
}

check("packed indices of every width, in one batch", async (gpu, scope) => {
  const pages = Array.from({ length: 33 }, (_, width) => indexPage(width, Math.min(2 ** width, 70_000)));
  const { count, bytes } = await checkPages(gpu, scope, pages, 70_000);
  ok(bytes.length < 2 * count);
});

check("a page of more runs than one transfer holds", (gpu, scope) =>
  checkPages(gpu, scope, [indexPage(13, 5000, 2000)], 5000),
);

check("a page of more runs than a batch holds, an empty one, and one whose last group is cut short", (gpu, scope) => {
  const indices = Array.from({ length: 900 }, () => random(200));
  const singles = { page: Uint8Array.of(8, ...indices.flatMap((index) => [2, index])), indices };
  const short = { page: Uint8Array.of(8, 3, 7, 9), indices: [7, 9] };
  return checkPages(gpu, scope, [short, singles, { page: Uint8Array.of(8), indices: [] }, indexPage(5, 20, 1)], 200);
});

check("a packed index past the dictionary is an error", async (gpu, scope) => {
  const vector = packedVector(scope, [{ page: Uint8Array.of(2, 3, 0b11100100, 0), indices: new Array(8) }], 3);
  await rejects(countPacked(gpu, scope, vector), { code: "data" });
  throws(() => vector.indices, { code: "data" });
});

for (const type of KEY_TYPES) {
  check(`histograms are poured into a table of ${type.kind}, which leaves out unused entries`, async (gpu, scope) => {
    const [found, expected] = [new Map(), new Map()];
    const folder = gpu.foldKeys(arena, type, (_, { values, weights }) => tally(found, valuesOf(values), weights));
    for (const size of [1, 300, 20_000, 300, 20_000]) {
      const keys = Array.from({ length: size }, (_, at) => (at === 7 ? null : keyOf(type, at * (size % 7))));
      const indices = Int32Array.from({ length: 15_000 }, () => random(size) & ~8);
      tally(
        expected,
        Array.from(indices, (index) => keys[index]),
      );
      const histogram = gpu.histogram(scope, size);
      await histogram.add(indices);
      ok(await histogram.pour(vectorOf(scope, type, keys), (within, values) => folder.add(within, values)));
    }
    await gpu.confirm();
    await folder.finish();
    deepStrictEqual(found, expected);
  });
}

check(
  "a histogram is poured into sums and a range, and a stray index in another is found later",
  async (gpu, scope) => {
    const [sums, range] = [gpu.accumulateMoments(), gpu.accumulateRange()];
    const entries = vectorOf(scope, { kind: "float64" }, [Number.NEGATIVE_INFINITY, 2, 5, 99]);
    const pour = async (name, indices, consume) => {
      const histogram = gpu.histogram(scope, entries.length);
      await histogram.add(Int32Array.from(indices));
      ok(await histogram.pour(entries, consume, (error) => Object.assign(error, { name })));
    };
    for (const accumulator of [sums, range]) await pour("sound", [1, 2, 2], accumulator.add.bind(accumulator));
    await pour("damaged", [1, 4], () => {});
    const used = vectorOf(scope, entries.type, [2, 5, 5]);
    deepStrictEqual(comparableSums(await sums.finish()), comparableSums(cpu.exactSums(scope, used, null)));
    deepStrictEqual(await range.finish(), { min: 2, max: 5 });
    await rejects(gpu.confirm(), { code: "data", name: "damaged" });
  },
);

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
