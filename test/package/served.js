// Bundled by scripts/check-package.sh from the installed package, and run beside the Criteo workflow that it saved.
import assert from "node:assert/strict";
import { Workflow } from "millrace";

Workflow.load("workflow").then(async (workflow) => {
  await workflow.prepare();
  const row = Object.fromEntries(workflow.outputSchema.map(({ name }) => [name, null]));
  assert.equal(workflow.transformRow(row).C1, 1);
});
