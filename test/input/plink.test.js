import { readFileSync } from "node:fs";
import { Dataset, fillMean, select } from "millrace";
import { expect, test } from "vitest";
import { hasPublicData, publicData } from "../support/files.js";
import { tune } from "../support/jobs.js";
import { convert, workflowOf, writeFiles } from "./support.js";

/** The format as PLINK documents it, a call at a time. */
function decode(bed, samples, variants) {
  const call = (sample, variant) =>
    (bed[3 + variant * Math.ceil(samples / 4) + (sample >> 2)] >> (2 * (sample % 4))) & 3;
  return Array.from({ length: samples }, (_, sample) =>
    Array.from({ length: variants }, (_, variant) => [2, null, 1, 0][call(sample, variant)]),
  );
}

function fileset(samples, variants) {
  const calls = Array.from(
    { length: variants * Math.ceil(samples / 4) },
    (_, at) => Math.imul(at + 1, 2654435761) >>> 24,
  );
  return {
    "g.bed": Buffer.from([0x6c, 0x1b, 0x01, ...calls]),
    "g.bim": Array.from({ length: variants }, (_, at) => `1\trs${at}\t0\t${at}\tA\tG\r\n`).join(""),
    "g.fam": Array.from({ length: samples }, (_, at) => `00${at}  s${at} 0 0 1 -9\n`).join(""),
  };
}

test.each([
  ["in place", {}],
  ["in place, by slices", { taskRows: 15 }],
  ["from a transposed copy", { taskRows: 7, tableBytes: 200 }],
])("genotypes are read %s", async (_, tuning) => {
  tune(tuning);
  const files = fileset(41, 131);
  const expected = decode(files["g.bed"], 41, 131).map((genotypes, at) => ({
    fid: `00${at}`,
    iid: `s${at}`,
    genotypes,
  }));
  expect((await convert(writeFiles(files)("g.bed"))).rows).toEqual(expected);
});

test.each([
  [{ "g.bed": fileset(5, 3)["g.bed"].subarray(0, 8) }, /has 8 bytes.*make 9/],
  [{ "g.bed": "chr1\t10\t20\n" }, /not a PLINK 1 \.bed file/],
  [{ "g.fam": "a b 0 0 1 -9\nc\n" }, /g\.fam, line 2:/],
])("a broken fileset is refused: %#", async (change, message) => {
  await expect(Dataset.open(writeFiles({ ...fileset(5, 3), ...change })("g.bed"))).rejects.toThrow(message);
});

test.skipIf(!hasPublicData)("hapmap3 is imputed with each variant's mean", async () => {
  const path = publicData("plink/hapmap3.bed");
  const dataset = await Dataset.open(path);
  const calls = decode(readFileSync(path), 324, dataset.schema[2].type.size);
  const means = calls[0].map((_, variant) => {
    const present = calls.map((row) => row[variant]).filter((count) => count !== null);
    return present.reduce((sum, count) => sum + count, 0) / present.length;
  });
  const workflow = workflowOf([select("genotypes").pipe(fillMean({ perPosition: true }))]);
  await workflow.fit(dataset);
  let sample = 0;
  for await (const batch of workflow.transform(dataset).batches({ size: 100 })) {
    for (const row of batch.getChild("genotypes")) {
      const expected = calls[sample++];
      expect(row.toArray().findIndex((value, at) => value !== (expected[at] ?? means[at]))).toBe(-1);
    }
  }
  expect(sample).toBe(324);
});
