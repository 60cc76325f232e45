// Run by scripts/check-package.sh, as imported.js is.
const assert = require("node:assert/strict");
const { Dataset, normalize, select, Workflow } = require("millrace");

assert.equal(typeof require("millrace/runtime").Workflow.load, "function");
assert.equal(typeof require("millrace/plugin").defineOperator, "function");

const dataset = Dataset.fromRows([{ x: 1 }, { x: 2 }, { x: 3 }]);
const workflow = new Workflow(select("x").pipe(normalize()));
process.exitCode = 1;
workflow.fit(dataset).then(async () => {
  assert.deepEqual(await workflow.transform(dataset).head(), [{ x: -1 }, { x: 0 }, { x: 1 }]);
  process.exitCode = 0;
});
