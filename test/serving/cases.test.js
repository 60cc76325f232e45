import { copyFileSync } from "node:fs";
import { Workflow as PortableWorkflow } from "millrace/runtime";
import { expect, test } from "vitest";
import { CASE_NAMES, loadCase } from "../support/cases.js";
import { readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";
import { plain, savedFiles } from "./helpers.js";

test.each(CASE_NAMES)("%s is served exactly as it is transformed", async (name) => {
  const { spec, fit, apply } = loadCase(name);
  // A copy is new data, which TargetEncoding treats as serving does.
  const copy = workspace()("apply.parquet");
  copyFileSync(apply, copy);
  const { workflow, rows, saved } = await runWorkflow(spec, fit, copy, { threads: 1 });
  const given = await readRows(apply);
  const portable = await PortableWorkflow.load(savedFiles(saved));
  for (const server of [workflow, portable]) {
    await server.prepare();
    expect(server.transformRows(given)).toEqual(plain(rows));
  }
  if (/"(Groupby|DifferenceLag)"/.test(JSON.stringify(spec))) {
    expect(() => workflow.transformRow(given[0])).toThrow(/needs the other rows.*transformRows/);
  } else {
    const serve = (row) => {
      const all = workflow.transformRows([row]);
      return all.length > 1 ? all : (workflow.transformRow(row) ?? []);
    };
    expect(plain(given).flatMap(serve)).toEqual(plain(rows));
  }
});
