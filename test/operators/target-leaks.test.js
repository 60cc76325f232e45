import { expect, test } from "vitest";
import { writeFiles } from "../input/support.js";
import { cli } from "../support/cli.js";

const ROWS = "k,y\na,1\nb,0\nc,1\nd,0\n";

function project() {
  const at = writeFiles({
    "train.csv": ROWS,
    "copy.csv": ROWS,
    "other.csv": "k,y\na,0\n",
    "spec.yaml": "branches: [{ columns: [k], ops: [{ op: TargetEncoding, target: y }] }, { columns: [y] }]",
    "unfitted.yaml": "branches: [{ columns: [y], ops: [{ op: LogOp }] }]",
  });
  return async (command) => JSON.parse((await cli([...command.split(" "), "--json"], { cwd: at() })).stdout).warnings;
}

test("run --split warns that the fit saw every part, unless nothing is fitted", async () => {
  const warningsOf = project();
  const flags = "--split train=0.5,valid=0.5";
  expect((await warningsOf(`run train.csv --workflow spec.yaml --out a ${flags}`)).join()).toMatch(/valid/);
  expect(await warningsOf(`run train.csv --workflow unfitted.yaml --out b ${flags}`)).toEqual([]);
});

test("TargetEncoding warns of a copy of the training file, and of no other", async () => {
  const warningsOf = project();
  await warningsOf("fit train.csv --workflow spec.yaml --save saved");
  expect((await warningsOf("transform copy.csv --workflow saved --out copy")).join()).toMatch(/copy\.csv.*fold/s);
  expect(await warningsOf("transform train.csv --workflow saved --out own")).toEqual([]);
  expect(await warningsOf("transform other.csv --workflow saved --out other")).toEqual([]);
});

const rowsOf = (count) => `k,y\n${Array.from({ length: count }, (_, at) => `k${at % 7},${at % 2}\n`).join("")}`;
const COPY = [expect.stringMatching(/If it is a copy/)];

/** `copy` has the files of `train`, `recut` its rows in three others, and `even` other rows in files of 13. */
async function copiesAfterFit(fitFlags) {
  const at = writeFiles({
    "train/0.csv": rowsOf(40),
    "train/1.csv": rowsOf(25),
    "copy/0.csv": rowsOf(40),
    "copy/1.csv": rowsOf(25),
    "other.csv": rowsOf(130),
    "spec.yaml": "branches: [{ columns: [k], ops: [{ op: TargetEncoding, target: y }] }]",
  });
  const run = async (command) =>
    JSON.parse((await cli([...command.trim().split(" "), "--json"], { cwd: at() })).stdout).warnings;
  await run(`fit train --workflow spec.yaml --save saved ${fitFlags}`);
  await run("convert train --out recut --files 3");
  await run("convert other.csv --out even --files 10");
  return (input) => run(`transform ${input} --workflow saved --out out --overwrite`);
}

test("TargetEncoding warns of some rows of a copy, and of a copy among other files", async () => {
  const warningsOf = await copiesAfterFit("");
  for (const input of ["copy --where y=1", "copy/1.csv --where y=1", "recut --where y=1", "recut even"])
    expect(await warningsOf(input), input).toEqual(COPY);
  // Five of the files of `even` have as many rows as the fit.
  for (const input of ["even", "even --where k='k1'", "copy --where y=2"])
    expect(await warningsOf(input), input).toEqual([]);
});

test("after a fit on chosen rows, TargetEncoding warns of a copy only if it has some of them", async () => {
  const warningsOf = await copiesAfterFit("--where y=1");
  for (const input of ["copy", "copy --where y=1", "copy --where k='k1'", "recut", "recut even"])
    expect(await warningsOf(input), input).toEqual(COPY);
  for (const input of ["copy --where y=0", "recut --where y=0", "train --where y=0", "train --where y=1", "even"])
    expect(await warningsOf(input), input).toEqual([]);
});
