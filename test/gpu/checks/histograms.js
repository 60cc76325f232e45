// Dictionary indices, from their pages to the kernels that take their counts.
import { deepStrictEqual, ok, rejects, throws } from "node:assert/strict";
import { allocateFixed, Dictionary, sumOf, valuesOf, vectorOf } from "@millrace/core";
import { comparableSums } from "@millrace/gpu";
import * as cpu from "@millrace/kernels";
import { arena, check, FIXED_TYPES, KEY_TYPES, keyOf, random, tally } from "./harness.js";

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
  return batch.take();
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
      const [count, bytes] = [indices.length, Uint8Array.from(indices)];
      const locate = (error) => Object.assign(error, { name });
      await histogram.addPacked({ count, missing: 0, limit: 4, runs: Uint32Array.of(count, 0, 8), bytes, locate });
      ok(await histogram.pour(entries, consume));
    };
    for (const accumulator of [sums, range]) await pour("sound", [1, 2, 2], accumulator.add.bind(accumulator));
    await pour("damaged", [1, 4], () => {});
    const used = vectorOf(scope, entries.type, [2, 5, 5]);
    deepStrictEqual(comparableSums(await sums.finish()), comparableSums(cpu.exactSums(scope, used, null)));
    deepStrictEqual(await range.finish(), { min: 2, max: 5 });
    await rejects(gpu.confirm(), { code: "data", name: "damaged" });
  },
);
