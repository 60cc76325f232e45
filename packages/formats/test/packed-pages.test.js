import { readFileSync } from "node:fs";
import { valuesOf } from "@millrace/core";
import { readColumn, readFooter } from "@millrace/formats";
import { cpuDevice, createArena, keepIndicesPacked, packedIndicesOf, takeFew } from "@millrace/kernels";
import { Int32, Table, vectorFromArray } from "apache-arrow";
import fc from "fast-check";
import { expect, test } from "vitest";
import { workspace, writeArrow } from "../../../test/support/files.js";

const column = (value) =>
  vectorFromArray(
    Array.from({ length: 3000 }, (_, row) => value(row)),
    new Int32(),
  );
const TABLE = new Table({
  widening: column((row) => (row * row) % (1 + (row >> 3))),
  runs: column((row) => (row % 7 === 0 || (row > 1000 && row < 2200) ? null : row >> 6)),
  constant: column(() => 5),
  nothing: column(() => null),
});

/** The values from row `start` on, or the code of the error. */
async function read(bytes, start, isPacked, valuesIn = valuesOf) {
  const arena = createArena(8 << 20);
  const packing = isPacked ? keepIndicesPacked(arena) : undefined;
  const reader = {
    info: { uri: "packed.parquet", size: bytes.length, version: "" },
    read: async (target, offset) => target.set(bytes.subarray(offset, offset + target.length)),
  };
  const values = [];
  let packedRows = 0;
  try {
    const footer = await readFooter(reader);
    for (const field of footer.fields) {
      for await (const vector of readColumn(
        arena,
        { reader, footer },
        field,
        { group: 0, start, rows: 3000 - start },
        32_768,
      )) {
        if (packedIndicesOf(vector)) packedRows += vector.length;
        values.push(valuesIn(vector, arena).join());
      }
    }
    return { result: values.join(), packedRows };
  } catch (error) {
    expect(error.message).toContain("packed.parquet");
    return { result: error.code ?? error };
  } finally {
    packing?.[Symbol.dispose]();
    expect(arena.freeBytes).toBe(arena.capacity);
  }
}

test.each([
  ["v1", { compression: "UNCOMPRESSED", pageBytes: 128 }],
  ["snappy v1", { pageBytes: 128 }],
  ["snappy v2", { version: "V2", pageBytes: 128 }],
])("%s pages that stay packed give the same rows, and the same refusals", async (_name, writing) => {
  const original = readFileSync(writeArrow(workspace()("pages.parquet"), TABLE, writing));
  for (const start of [0, 700]) {
    const packed = await read(original, start, true);
    expect(packed.result).toBe((await read(original, start, false)).result);
    expect(packed.packedRows).toBeGreaterThan(2000);
  }
  const mutation = fc.tuple(fc.noBias(fc.nat(original.length - 1)), fc.nat(255));
  let refused = 0;
  for (const [position, value] of fc.sample(mutation, { seed: 5, numRuns: Number(process.env.FUZZ_RUNS ?? 80) })) {
    const bytes = original.with(position, value);
    const { result } = await read(bytes, 0, true);
    expect(result).toBe((await read(bytes, 0, false)).result);
    if (result === "data") refused++;
  }
  expect(refused).toBeGreaterThan(0);
});

test("rows picked from packed pages are those that unpacking gives", async () => {
  const bytes = readFileSync(writeArrow(workspace()("pages.parquet"), TABLE, { pageBytes: 128 }));
  for (const every of [1, 7, 400]) {
    const isPicked = (_value, row) => row % every === every >> 1;
    function pick(vector, arena) {
      const scope = arena.open("the test");
      const rows = Int32Array.from({ length: vector.length }, (_, row) => row).filter(isPicked);
      const values = valuesOf(takeFew(scope, vector, scope.copy(Int32Array, rows)));
      scope[Symbol.dispose]();
      return values;
    }
    const picked = await read(bytes, 0, true, pick);
    expect(picked.packedRows).toBeGreaterThan(2000);
    expect(picked.result).toBe((await read(bytes, 0, true, (vector) => valuesOf(vector).filter(isPicked))).result);
  }
});

test("counting packed pages gives the counts of their rows, or the same refusal", async () => {
  const original = readFileSync(writeArrow(workspace()("pages.parquet"), TABLE, { pageBytes: 512 }));
  const counted = (isPacked) => (vector, arena) => {
    if (vector.layout !== "dictionary") return [];
    const scope = arena.open("the test");
    try {
      const histogram = cpuDevice.histogram(scope, vector.dictionary.entries.length);
      const packed = isPacked && packedIndicesOf(vector);
      if (packed) histogram.addPacked(packed);
      else histogram.add(vector.indices);
      return [...histogram.finish()];
    } finally {
      scope[Symbol.dispose]();
    }
  };
  const mutation = fc.tuple(fc.noBias(fc.nat(original.length - 1)), fc.nat(255));
  const mutated = fc.sample(mutation, { seed: 6, numRuns: 80 }).map((change) => original.with(...change));
  const results = [];
  for (const bytes of [original, ...mutated]) {
    results.push((await read(bytes, 0, true, counted(true))).result);
    expect(results.at(-1)).toBe((await read(bytes, 0, true, counted(false))).result);
  }
  expect(results[0]).not.toBe("data");
  expect(results).toContain("data");
});
