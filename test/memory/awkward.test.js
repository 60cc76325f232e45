// A quick slice of `npm run bench:awkward`.
import { writeFileSync } from "node:fs";
import { Table, tableToIPC, vectorFromArray } from "apache-arrow";
import { describe, expect, test } from "vitest";
import { checkJob, Inputs, measurer } from "../support/awkward/check.js";
import { sameOutput } from "../support/awkward/digest.js";
import { awkwardJob, describeJob } from "../support/awkward/jobs.js";
import { workspace } from "../support/files.js";
import { canRun } from "../support/programs.js";

const job = (shape, size, workflow, output) => ({ shape, size, workflow, output, limit: 256, threads: 2 });

const FITTING = [
  job("short lists", 30_000, "padded lists", "stream"),
  job("a large dictionary", 50_000, "branches on one text", "files"),
  job("short lists", 30_000, "a join with one long value", "files"),
  job("many columns", 200, "ids and scaling", "shuffled files"),
  awkwardJob("quick", 0),
];

const REFUSED = [
  job("values that grow", [30, 60], "copy", "stream"),
  job("values that grow", [30, 60], "copy", "split files"),
  job("one key with most rows", 1_500_000, "sums and lists by key", "files"),
];

const named = (jobs) => jobs.map((each) => [describeJob(each), each]);

function check(each) {
  const at = workspace();
  return checkJob(each, new Inputs(at("inputs")), at("job"));
}

describe.runIf(canRun(measurer))("an awkward job", () => {
  test.each(named(FITTING))("keeps to its limit and to one answer: %s", async (_name, each) => {
    expect((await check(each)).failures).toEqual([]);
  });

  test.each(named(REFUSED))("is refused once, with a limit that works and holds: %s", async (_name, each) => {
    const { failures, refusals } = await check(each);
    expect(refusals).toHaveLength(1);
    expect(failures).toEqual([]);
  });
});

test("outputs are compared by every bit of their values, and not by where batches end", () => {
  const at = workspace();
  const stream = (name, ...batches) => {
    const tables = batches.map((values) => new Table({ x: vectorFromArray(values) }));
    writeFileSync(at(name), tableToIPC(tables[0].concat(...tables.slice(1)), "stream"));
    return at(name);
  };
  const whole = stream("whole", [0.5, null, 0, 3]);
  expect(sameOutput(whole, stream("cut", [0.5, null], [0, 3]))).toBe(true);
  expect(sameOutput(whole, stream("signed", [0.5, null, -0, 3]))).toBe(false);
  expect(sameOutput(whole, stream("moved", [0.5, 0, null, 3]))).toBe(false);
});
