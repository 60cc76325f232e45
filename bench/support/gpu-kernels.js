// The work that bench/gpu.js times: Criteo-shaped columns, given to a device in batches as the engine gives them.
// Each case is made in a scope, and has `arrays` (what must reach the card) and `run(device, scope)`. That resolves
// to a function for the result, so that putting it in a form to compare is not timed.
import { createHash } from "node:crypto";
import { allocateFixed, Dictionary, FLOAT32, FLOAT64, fixedVector, INT32, INT64, MiB } from "@millrace/core";
import * as cpu from "@millrace/kernels";
import { moments, range } from "@millrace/ops";
import { criteoColumns } from "../../packages/tools/dist/generate/criteo-columns.js";

/** As the Parquet reader makes them. */
const BATCH_ROWS = 65_536;
/** As pyarrow writes them: the rows that share a dictionary, those of a page, and those of a packed run. */
const GROUP_ROWS = 2 ** 20;
const PAGE_ROWS = 20_000;
const RUN_ROWS = 504;
const BATCH_PAGES = 26;
const BATCHES_IN_FLIGHT = 3;

function batchesOf(scope, name, rows, { keys = "int", batchRows = BATCH_ROWS } = {}) {
  const column = criteoColumns(keys).find((each) => each.name === name);
  return Array.from({ length: Math.ceil(rows / batchRows) }, (_, batch) =>
    column.generate(scope, 0, batch * batchRows, batchRows),
  );
}

function converted(scope, { values, valid }, type, convert) {
  const vector = allocateFixed(scope, type, values.length, valid);
  for (let row = 0; row < values.length; row++) vector.values[row] = convert(values[row]);
  return vector;
}

const TYPES = {
  int32: (scope, name, rows) => batchesOf(scope, name, rows),
  string: (scope, name, rows) => batchesOf(scope, name, rows, { keys: "string" }),
  int64: (scope, ...column) => batchesOf(scope, ...column).map((each) => converted(scope, each, INT64, BigInt)),
  float32: (scope, ...column) => batchesOf(scope, ...column).map((each) => converted(scope, each, FLOAT32, Math.asinh)),
  float64: (scope, ...column) => batchesOf(scope, ...column).map((each) => converted(scope, each, FLOAT64, Math.asinh)),
};

/** Calls `work` on every batch with a scope that is then reset, and returns its last answer. */
async function eachBatch(scope, batches, work) {
  const batchScope = scope.fork();
  let answer;
  for (const batch of batches) {
    batchScope.reset();
    answer = await work(batchScope, batch);
  }
  return answer;
}

/** A case on the vectors of one column. `prepare` returns its `run`. */
const onColumn = (prepare) => (type, name) => (scope, rows) => {
  const batches = TYPES[type](scope, name, rows);
  const arrays = batches.flatMap(({ values, bytes, offsets, valid }) => [values, bytes, offsets, valid]);
  return { arrays: arrays.filter(Boolean), run: prepare(batches, scope) };
};

function indexPage(scope, indices, width) {
  const page = scope.zeros(Uint8Array, 1 + Math.ceil(indices.length / RUN_ROWS) + (indices.length * width) / 8);
  page[0] = width;
  for (let row = 0, bit = 8; row < indices.length; row++) {
    if (row % RUN_ROWS === 0) {
      page[bit / 8] = Math.min(RUN_ROWS, indices.length - row) / 4 + 1;
      bit += 8;
    }
    for (let at = 0; at < width; at++, bit++) page[bit >> 3] |= ((indices[row] >> at) & 1) << (bit & 7);
  }
  return page;
}

/** From a page's packed indices to the counts of a row group. One group stands for all. */
const histogram = (name) => (scope, rows) => {
  const table = new cpu.KeyTable(scope.arena, "a dictionary", INT32);
  const numbered = batchesOf(scope, name, Math.min(rows, GROUP_ROWS), { batchRows: PAGE_ROWS }).map(({ values }) =>
    table.intern(scope, fixedVector(INT32, values)),
  );
  const { size } = table;
  table[Symbol.dispose]();
  const dictionary = new Dictionary(allocateFixed(scope, INT32, size), scope);
  const pages = numbered.map((indices) => indexPage(scope, indices, Math.ceil(Math.log2(size))));
  const groups = Array.from({ length: Math.ceil(rows / GROUP_ROWS) }, () => pages);
  async function run(device, outer) {
    const last = await eachBatch(outer, groups, async (groupScope) => {
      const counts = device.histogram(groupScope, size);
      const packed = new cpu.PackedBatch(groupScope, dictionary, BATCH_PAGES * PAGE_ROWS);
      const { addPackedPage } = cpu.kernelsOf(groupScope);
      await eachBatch(groupScope, [...pages.entries()], (_within, [at, page]) => {
        addPackedPage(packed.state.byteOffset, page.byteOffset, page.length, PAGE_ROWS, size);
        const isLast = (at + 1) % BATCH_PAGES === 0 || at === pages.length - 1;
        return isLast && counts.addPacked(cpu.packedIndicesOf(packed.take()));
      });
      return counts.finish();
    });
    return () => last.slice();
  }
  return { arrays: groups.flat(), run };
};

/** Ends with every key and its count on the host, in a vocabulary's order. */
const hashCount = onColumn((batches, scope) => {
  const [{ type }] = batches;
  const counts = scope.zeros(BigInt64Array, batches.length * BATCH_ROWS);
  return async (device, outer) => {
    const table = new cpu.KeyTable(scope.arena, "counts", type);
    const folder = device.foldKeys(scope.arena, type, (within, { values, weights }) => {
      cpu.addWeights(within, counts, table.intern(within, values), weights, values.valid);
    });
    await eachBatch(outer, batches, (within, values) => folder.add(within, { values, weights: null }));
    const ranked = [];
    const sorted = await folder.finishSorted?.("count");
    if (sorted) {
      // Into the round's own scope, where they last until they are compared.
      const kept = { size: sorted.size, read: (_, first, bytes) => sorted.read(outer, first, bytes) };
      for await (const stretch of cpu.readSorted(outer, kept, 2 * MiB)) ranked.push(stretch);
      sorted[Symbol.dispose]();
    } else {
      await folder.finish();
      const totals = cpu.intoFloatCounts(outer, counts.subarray(0, table.size)).values;
      const order = cpu.rankOrder(outer, table.keys(), totals);
      ranked.push({ values: cpu.take(outer, table.keys(), order), weights: cpu.gather(outer, totals, order) });
    }
    return () => {
      counts.fill(0n, 0, table.size);
      table[Symbol.dispose]();
      const keys = cpu.concat(
        outer,
        ranked.map(({ values }) => values),
      );
      const arrays = keys.values ? [keys.values] : [keys.offsets, keys.bytes];
      return [...arrays, ...ranked.map(({ weights }) => Float64Array.from(weights))]
        .reduce((hash, array) => hash.update(array), createHash("sha256"))
        .digest("hex");
    };
  };
});

const summary = (statistic, accumulate) =>
  onColumn((batches) => async (device, outer) => {
    const accumulator = device[accumulate]?.();
    let state = statistic.empty();
    await eachBatch(outer, batches, async (scope, values) => {
      if (accumulator) await accumulator.add(scope, { values, weights: null });
      else state = await statistic.add(state, { values, weights: null }, { scope, device });
    });
    if (accumulator) state = await accumulator.finish();
    return () => statistic.save(state);
  });

const momentsOf = summary(moments, "accumulateMoments");
const rangeOf = summary(range, "accumulateRange");

/** As a transform does: it starts on each batch, and takes its answer some batches later. Returns the last. */
async function inFlight(scope, batches, start) {
  const scopes = Array.from({ length: BATCHES_IN_FLIGHT }, () => scope.fork());
  const pending = [];
  for (const [at, batch] of batches.entries()) {
    if (pending.length === scopes.length) await pending.shift().get();
    scopes[at % scopes.length].reset();
    pending.push(await start(scopes[at % scopes.length], batch));
  }
  let answer;
  for (const each of pending) answer = await each.get();
  return answer;
}

const lookup = onColumn((batches, scope) => {
  const table = new cpu.KeyTable(scope.arena, "a vocabulary", batches[0].type);
  for (const keys of batches) table.intern(scope, keys);
  const host = { keys: table.keys(), find: (within, keys) => table.find(within, keys) };
  return async (device, outer) => {
    const last = device.find
      ? await inFlight(outer, batches, (within, keys) => device.find(within, host, keys))
      : await eachBatch(outer, batches, host.find);
    await device.dropTables?.();
    return () => last.slice();
  };
});

const chain = onColumn((batches) => async (device, outer) => {
  const steps = [
    { kind: "fill", value: 0 },
    { kind: "clip", low: 0, high: 100 },
  ];
  const last = device.chain
    ? await inFlight(outer, batches, (within, values) => device.chain(within, values, steps))
    : await eachBatch(outer, batches, (within, values) =>
        cpu.clipValues(within, cpu.fillValues(within, values, 0), 0, 100),
      );
  return () => last.values.slice();
});

/** The numbers in the names are the columns' cardinalities in the whole of Criteo. */
export const STATISTICS = {
  "Histogram, 3 keys": histogram("C6"),
  "Histogram, 39K keys": histogram("C2"),
  "Histogram, 3M keys": histogram("C11"),
  "Hash count, int32, 3 keys": hashCount("int32", "C6"),
  "Hash count, int32, 39K keys": hashCount("int32", "C2"),
  "Hash count, int32, 3M keys": hashCount("int32", "C11"),
  "Hash count, int32, 228M keys": hashCount("int32", "C1"),
  "Hash count, int64, 39K keys": hashCount("int64", "C2"),
  "Hash count, int64, 3M keys": hashCount("int64", "C11"),
  "Hash count, string, 39K keys": hashCount("string", "C2"),
  "Hash count, string, 3M keys": hashCount("string", "C11"),
  "Hash count, string, 228M keys": hashCount("string", "C1"),
  "Moments, int32": momentsOf("int32", "I2"),
  "Moments, int32, no nulls": momentsOf("int32", "I8"),
  "Moments, float32": momentsOf("float32", "I2"),
  "Moments, float64": momentsOf("float64", "I2"),
  "Range, int32": rangeOf("int32", "I2"),
  "Range, int32, no nulls": rangeOf("int32", "I8"),
  "Range, float64": rangeOf("float64", "I2"),
};

export const TRANSFORMS = {
  "Lookup, string, 3M keys": lookup("string", "C11"),
  "Fill and clip, int32": chain("int32", "I2"),
};
