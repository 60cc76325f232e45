import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";

const VALUES = {
  scattered: "nullif(hash(i) % 1000, 3) / 7 - 70",
  "mostly one value": "if(hash(i) % 10 < 7, 1, hash(i) % 4)::INT",
  "rising and then falling": "least(i, 150000 - i)",
  "infinite or of any size": "[1e308, '-inf'::DOUBLE, 'inf', 5e-324, NULL, -2][1 + (hash(i) % 6)::INT]",
};

const medianBy = (aggregates) => ({
  branches: [{ columns: ["k", "x"], ops: [{ op: "Groupby", groupbyCols: ["k"], aggs: { x: aggregates } }] }],
});

test.each(
  Object.keys(VALUES).flatMap((shape) => [
    [shape, "selected", ["median"], {}],
    [shape, "sorted for another aggregate", ["median", "nunique"], {}],
    [shape, "spilled", ["median"], { tableBytes: 200_000 }],
  ]),
)("the medians of %s values are DuckDB's, when a large group is %s", async (shape, _way, aggregates, tuning) => {
  tune(tuning);
  // One group of 100,000 rows, then groups of every size from 1 up, and one with no value.
  const rows = `SELECT greatest(0, floor(sqrt(greatest(0, 2 * i - 200000))))::INT AS k, if(k = 9, NULL, ${VALUES[shape]}) AS x`;
  const input = await writeQuery(workspace()("in.parquet"), `${rows} FROM range(150000) t(i)`);
  const middle = (at) => `list_sort(list(x) FILTER (x IS NOT NULL))[(count(x) + ${at}) // 2]::DOUBLE`;
  const expected = await query(
    `SELECT k, ${middle(1)} AS low, ${middle(2)} AS high FROM ${parquet(input)} GROUP BY k ORDER BY k`,
  );
  const between = ({ low, high }) => (low === high ? low : low / 2 + high / 2);
  const output = await runWorkflow(medianBy(aggregates), input);
  expect(output.rows.map(({ x_median }) => x_median)).toEqual(
    expected.map(between).map((median) => (Number.isNaN(median) ? null : median)),
  );
});

test("a median of zeros is 0, whatever their signs and order", async () => {
  const zeros = "SELECT i % 3 AS k, if(i % 4 = 1, '0', '-0')::DOUBLE AS x FROM range(7) t(i)";
  const { rows } = await runWorkflow(medianBy(["median"]), await writeQuery(workspace()("in.parquet"), zeros));
  expect(rows.map(({ x_median }) => x_median)).toEqual([0, 0, 0]);
});
