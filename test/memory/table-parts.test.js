import { readFileSync } from "node:fs";
import { categorify, joinGroupby, select } from "millrace";
import { expect, test } from "vitest";
import { writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";

// Counts are skewed, so that ties span both ranges and parts.
const ROWS = "SELECT 'key ' || (hash(i) % (1 + hash(i + 1) % 3000)) AS k, i % 13 AS x FROM range(12000) t(i)";

test.each([
  ["a vocabulary", categorify()],
  ["a vocabulary cut by size, at the end of a part", categorify({ maxSize: 1003 })],
  ["a vocabulary cut by count", categorify({ freqThreshold: 4, keepCounts: true })],
  ["sums by key", joinGroupby({ contCols: ["x"], stats: ["sum", "count"] })],
])("tasks that each write some parts of %s save the same bytes as one task", async (_, operator) => {
  const data = await writeQuery(workspace()("data.parquet"), ROWS);
  const fit = async (tuning) => {
    tune({ partRows: 250, ...tuning });
    const { saved, fitReport, rows } = await runWorkflow(select("k").pipe(operator), data);
    const tasks = fitReport.stages.find(({ name }) => name === "fit: finish")?.tasks ?? 0;
    return { tasks, rows, statistics: JSON.parse(readFileSync(`${saved}/workflow.json`, "utf8")).statistics };
  };
  const [alone, shared] = [await fit({}), await fit({ taskRows: 2000 })];
  expect(shared.tasks).toBeGreaterThan(3);
  expect(shared).toEqual({ ...alone, tasks: shared.tasks });
});
