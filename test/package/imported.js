// Run by scripts/check-package.sh in a project that has installed the package, after `millrace run`.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { categorify, Dataset, select, Workflow } from "millrace";
import { Workflow as PortableWorkflow } from "millrace/runtime";
import { maxAbsScale } from "./operators.js";

const clicks = await Dataset.open("clicks");
const [rows, features] = [await clicks.head(50), await (await Dataset.open("features")).head(50)];

const paths = ["workflow.json", ...readdirSync("workflow/vocabularies").map((name) => `vocabularies/${name}`)];
const portable = await PortableWorkflow.load(
  Object.fromEntries(paths.map((path) => [path, readFileSync(`workflow/${path}`)])),
);
await portable.prepare();
assert.deepEqual(portable.transformRows(rows), features);

// Each thread loads the plugin, and through it millrace/plugin.
const workflow = new Workflow([select("C1..C26").pipe(categorify()), select("I1").pipe(maxAbsScale())], {
  plugins: ["operators.js"],
  threads: 2,
  memory: "1GiB",
});
assert.equal((await workflow.explain(clicks)).threads, 2);
await workflow.fit(clicks);
const table = await workflow.transform(clicks).toArrow();
assert.equal(table.numRows, 20_000);
assert.equal(Number(table.get(0).C1), features[0].C1);
assert.equal(Math.max(...table.getChild("I1")), 1);
