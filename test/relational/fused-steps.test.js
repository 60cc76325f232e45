import { expect, test } from "vitest";
import { workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { branch, expectRows, writeEvents } from "./support.js";

const GROUPBY = { op: "Groupby", groupbyCols: ["k"], sortCols: ["i"], aggs: { i: ["list", "count"] } };
const GROUPS = "SELECT k, list(i ORDER BY i) AS i_list, count(i) AS i_count FROM events WHERE k IS NOT NULL GROUP BY k";

async function run(...ops) {
  const data = await writeEvents(workspace()("events.parquet"), 5);
  const { rows, report } = await runWorkflow(branch(["k", "i"], ...ops), data);
  return { data, rows, last: report.stages.at(-1).name.split(": ")[1] };
}

test.each([{}, SPILL_EVERYTHING])("a filter after a Groupby runs in its merge (tuning %j)", async (tuning) => {
  tune(tuning);
  const { data, rows, last } = await run(GROUPBY, { op: "Filter", where: "i_count >= 5 AND k <> 20" });
  expect(last).toBe("merge");
  await expectRows(rows, data, `FROM (${GROUPS}) WHERE i_count >= 5 AND k <> 20 ORDER BY k`);
});

test("a filter that keeps nothing leaves an output with no rows", async () => {
  expect(await run(GROUPBY, { op: "Filter", where: "i_count < 0" })).toMatchObject({ rows: [], last: "merge" });
});

test("a step that needs the rows around its own waits for the sorted table", async () => {
  tune(SPILL_EVERYTHING);
  const sort = { op: "Sort", by: ["k", "i"] };
  const { data, rows, last } = await run(sort, { op: "DifferenceLag", partitionCols: ["k"], shift: 1 });
  expect(last).toBe("write");
  await expectRows(
    rows.map(({ i_difference_lag_1: lag }) => ({ lag })).slice(0, 400),
    data,
    "SELECT (i - lag(i) OVER (PARTITION BY k ORDER BY i))::FLOAT AS lag FROM events ORDER BY k, i LIMIT 400",
  );
});
