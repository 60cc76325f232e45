import { readdirSync, readFileSync } from "node:fs";
import { Float64, Int32, Int64, Table, Utf8, vectorFromArray } from "apache-arrow";
import fc from "fast-check";
import { categorify, clip, fillMissing, normalize, select } from "millrace";
import { expect, test } from "vitest";
import { workspace, writeArrow } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";

const branches = [
  select("small", "text").pipe(categorify({ maxSize: 40, numBuckets: 3 })),
  select("wide").pipe(categorify({ freqThreshold: 2, dtype: "int16" })),
  select("number").pipe(fillMissing({ addBinaryCols: true }), normalize()),
  select("count").pipe(clip({ maxValue: 1000 }), normalize({ outDtype: "float32" })),
];

function randomTable(seed) {
  const column = (arbitrary, type, offset) =>
    vectorFromArray(fc.sample(fc.option(arbitrary), { seed: seed + offset, numRuns: 900 }), type);
  return new Table({
    small: column(fc.integer({ min: -60, max: 60 }), new Int32(), 1),
    text: column(fc.string({ unit: fc.constantFrom("a", "é", "ten bytes."), maxLength: 5 }), new Utf8(), 2),
    wide: column(fc.bigInt(2n ** 60n, 2n ** 60n + 500n), new Int64(), 3),
    number: column(fc.double({ min: -1e30, max: 1e30 }), new Float64(), 4),
    count: column(fc.nat(5000), new Int32(), 5),
  });
}

const layout = fc.record({
  cuts: fc.array(fc.nat(900), { maxLength: 4 }),
  threads: fc.integer({ min: 1, max: 3 }),
  writing: fc.record({
    groupRows: fc.constantFrom(50, 333, 1000),
    pageBytes: fc.constantFrom(64, 1 << 20),
    dictionaryBytes: fc.constantFrom(0, 100, 1 << 20),
    compression: fc.constantFrom("SNAPPY", "ZSTD", "GZIP", "UNCOMPRESSED"),
    version: fc.constantFrom("V1", "V2"),
  }),
  tuning: fc.record(
    {
      tableBytes: fc.constantFrom(512, 4096),
      taskRows: fc.constantFrom(120, 500),
      fanIn: fc.constant(2),
      byColumns: fc.boolean(),
    },
    { requiredKeys: [] },
  ),
});

async function outcome(files, options) {
  const { rows, saved } = await runWorkflow(branches, files, files, options);
  const { statistics, outputSchema } = JSON.parse(readFileSync(`${saved}/workflow.json`, "utf8"));
  // A vocabulary's name ends in its checksum, so equal names mean equal bytes.
  return { rows, statistics, outputSchema, vocabularies: readdirSync(`${saved}/vocabularies`) };
}

test.each([1, 2])(
  "results are the same for any files, row groups, pages, threads and memory (seed %i)",
  async (seed) => {
    const at = workspace();
    const table = randomTable(100 * seed);
    const expected = await outcome(writeArrow(at("whole.parquet"), table), { threads: 1 });
    const property = fc.asyncProperty(layout, async ({ cuts, threads, writing, tuning }) => {
      const ends = [0, ...cuts.sort((a, b) => a - b), table.numRows];
      const files = ends
        .slice(1)
        .map((end, part) => writeArrow(at(`${part}.parquet`), table.slice(ends[part], end), writing));
      tune(tuning);
      expect(await outcome(files, { threads })).toEqual(expected);
    });
    await fc.assert(property, { seed, numRuns: 8, endOnFailure: true });
  },
);
