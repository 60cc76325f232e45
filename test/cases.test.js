import { describe, expect, test } from "vitest";
import { CASE_NAMES, expectCaseOutput, loadCase } from "./support/cases.js";
import { parquet, query, writeQuery } from "./support/duckdb.js";
import { workspace } from "./support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "./support/jobs.js";

/** Each row group as a file of its own. */
async function splitIntoFiles(path, at, prefix) {
  const groups = await query(
    `SELECT DISTINCT row_group_id, row_group_num_rows AS size FROM parquet_metadata('${path}') ORDER BY 1`,
  );
  const files = [];
  let offset = 0n;
  for (const { size } of groups) {
    files.push(
      await writeQuery(at(`${prefix}-${files.length}.parquet`), `FROM ${parquet(path)} LIMIT ${size} OFFSET ${offset}`),
    );
    offset += size;
  }
  return files;
}

describe.each(CASE_NAMES)("%s", (name) => {
  const details = loadCase(name);

  test("on one thread", async () => {
    const { rows, workflow } = await runWorkflow(details.spec, details.fit, details.apply, { threads: 1 });
    await expectCaseOutput(details, rows);
    for (const { name: column, tags, properties } of details.nvtabularSchema) {
      if (properties.embedding_sizes) expect(workflow.embeddingSizes()[column]).toEqual(properties.embedding_sizes);
      const found = workflow.outputSchema.find((output) => output.name === column);
      expect(found.tags, `the tags of ${column}`).toEqual(expect.arrayContaining(tags));
    }
  });

  test("with every row group a file", async () => {
    const at = workspace();
    const [fit, apply] = [
      await splitIntoFiles(details.fit, at, "fit"),
      await splitIntoFiles(details.apply, at, "apply"),
    ];
    await expectCaseOutput(details, (await runWorkflow(details.spec, fit, apply)).rows);
  });

  test("with spilling forced", async () => {
    tune({ ...SPILL_EVERYTHING, tableBytes: 256 });
    await expectCaseOutput(details, (await runWorkflow(details.spec, details.fit, details.apply)).rows);
  });
});
