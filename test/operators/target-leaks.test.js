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
