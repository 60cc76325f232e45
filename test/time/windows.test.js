import fc from "fast-check";
import { Dataset, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { literal, parquet, query, readTypes, writeQuery } from "../support/duckdb.js";
import { hasPublicData, publicData, workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { expectColumns, plainRows, windowColumns, windowSpec, writeHistory } from "./support.js";

const EVERY = ["count", "sum", "mean", "min", "max", "std", "first", "last", "list"];
const AGGS = { x: EVERY, n: ["sum", "std", "max"], s: ["count", "min", "max", "last", "list"], d: ["min", "mean"] };

/** How each order column takes a whole number of steps: as an option, and in SQL. `least` is less than one step. */
const ORDERS = {
  t: { option: (steps) => steps, sql: (steps) => `${steps}`, least: 1 },
  f: { option: (steps) => steps / 4, sql: (steps) => `${steps / 4}`, least: 0.5 },
  ts: { option: (steps) => `${steps}h`, sql: (steps) => `INTERVAL ${60 * steps} MINUTE`, least: 0.5 },
  day: { option: (steps) => `${steps}d`, sql: (steps) => `INTERVAL ${steps} DAY`, least: 1 },
  dec: { option: (steps) => steps / 10, sql: (steps) => `${steps / 10}`, least: 1 },
};

/** Windows of each kind of frame. They share a sort, so no two may give their outputs one name. */
function windowsOf({ partitionCols, orderBy, steps, delay, rows, included }) {
  const { option, sql, least } = ORDERS[orderBy];
  const byRange = (length, late, includeCurrent) => ({
    options: { range: option(length), delay: option(late), includeCurrent },
    between: `${sql(length + late)} PRECEDING AND ${sql(late + (includeCurrent ? 0 : least))} PRECEDING`,
  });
  return [
    byRange(steps, 0, included[0]),
    byRange(steps + 40, delay, included[1]),
    { options: { rows, includeCurrent: included[2] } },
    { options: { includeCurrent: included[3] } },
  ].map(({ options, between }) => ({ options: { partitionCols, orderBy, aggs: AGGS, ...options }, between }));
}

const cases = fc.record({
  steps: fc.integer({ min: 1, max: 20 }),
  delay: fc.integer({ min: 1, max: 30 }),
  rows: fc.constantFrom(21, 25, 90),
  included: fc.array(fc.boolean(), { minLength: 4, maxLength: 4 }),
});

describe("equal to DuckDB", () => {
  const keys = [["k"], ["s", "k"], [], ["d"], ["k"]];
  const drawn = fc.sample(cases, { seed: 16, numRuns: 5 }).map((sample, seed) => {
    return { ...sample, seed, orderBy: Object.keys(ORDERS)[seed], partitionCols: keys[seed] };
  });

  test.each(drawn)("by $orderBy within $partitionCols, in memory, spilled and served", async (sample) => {
    const at = workspace();
    const events = await writeHistory(at("events.parquet"), sample.seed, 300);
    const windows = windowsOf(sample);
    const spec = windowSpec(windows.map(({ options }) => options));
    const { out, rows, workflow, report } = await runWorkflow(spec, events);
    const columns = windows.flatMap(({ options, between }) => windowColumns(options, between));
    await expectColumns(out, parquet(events), columns);
    expect(report.stages.filter(({ name }) => name.endsWith(": frames"))).toHaveLength(1);

    await workflow.prepare();
    const [given, batch] = [await plainRows(events), await plainRows(out)];
    expect(workflow.transformRows(given)).toEqual(batch);

    tune({ ...SPILL_EVERYTHING, tableBytes: 8192, taskRows: 61 + 20 * sample.seed });
    expect((await runWorkflow(spec, events, events, { threads: 2 })).rows).toEqual(rows);
  });

  test.skipIf(!hasPublicData)("on MovieLens, whose ratings are full of tied times", async () => {
    const ratings = await writeQuery(
      workspace()("ratings.parquet"),
      `SELECT row_number() OVER () AS i, * FROM read_csv(${literal(publicData("movielens/ratings.csv"))})`,
    );
    const aggs = { rating: ["count", "mean", "std", "max"] };
    const windows = [
      [{ partitionCols: "userId", range: 3600, aggs }, "3600 PRECEDING AND 1 PRECEDING"],
      [{ partitionCols: "userId", rows: 5, aggs: { movieId: ["list", "last"] } }],
      [{ partitionCols: "movieId", aggs }],
      [{ range: 1e7, delay: 60, includeCurrent: true, aggs }, "10000060 PRECEDING AND 60 PRECEDING"],
    ].map(([options, between]) => [{ orderBy: "timestamp", ...options }, between]);
    const { out } = await runWorkflow(windowSpec(windows.map(([options]) => options)), ratings);
    const columns = windows.flatMap((window) => windowColumns(...window));
    await expectColumns(out, parquet(ratings), columns);
  });
});

const byCard = { op: "Window", partitionCols: "k", orderBy: "t" };

describe.each([
  { name: "in memory", tuning: {} },
  { name: "with spilling forced", tuning: SPILL_EVERYTHING },
])("$name", ({ tuning }) => {
  test("windows follow a filter and a sort, read one another, and feed fitted operators", async () => {
    tune(tuning);
    const events = await writeHistory(workspace()("events.parquet"), 5, 300);
    const spec = {
      before: [
        { op: "Sort", by: "n" },
        { op: "Filter", where: "i % 3 > 0" },
      ],
      branches: [
        { columns: ["i"] },
        { name: "lag", columns: ["n"], ops: [{ ...byCard, rows: 1, aggs: "last" }] },
        { from: ["lag"], ops: [{ ...byCard, rows: 3, aggs: "sum" }, { op: "NormalizeMinMax" }] },
      ],
      after: [{ op: "Sort", by: "i" }],
    };
    const over = (rows) =>
      `OVER (PARTITION BY k, t IS NULL ORDER BY t, n, i ROWS BETWEEN ${rows} PRECEDING AND 1 PRECEDING)`;
    const lags = `SELECT *, CASE WHEN t IS NOT NULL THEN max(n) ${over(1)} END lag FROM ${parquet(events)} WHERE i % 3 > 0`;
    const sums = `(SELECT *, CASE WHEN t IS NOT NULL THEN coalesce(sum(lag) ${over(3)}, 0) END total FROM (${lags}))`;
    const scaled = "(total - min(total) OVER ()) / (max(total) OVER () - min(total) OVER ())";
    await expectColumns((await runWorkflow(spec, events)).out, sums, [
      { name: "n_last_1", sql: "lag" },
      { name: "n_last_1_sum_3", sql: scaled, isRounded: true },
    ]);
  });

  test("rows that Explode repeats keep their order", async () => {
    tune(tuning);
    const lists = "SELECT r % 2 AS k, r // 4 AS t, range(3 * r, 3 * r + r % 4) AS i FROM range(120) s(r)";
    const events = await writeQuery(workspace()("events.parquet"), lists);
    const options = { ...byCard, rows: 2, aggs: { i: "list" } };
    const { out } = await runWorkflow(
      { ...windowSpec([options]), before: [{ op: "Explode", columns: ["i"] }] },
      events,
    );
    await expectColumns(out, `(SELECT k, t, unnest(i) AS i FROM ${parquet(events)})`, windowColumns(options));
  });

  test("streams, shards and shuffles have the rows of the files", async () => {
    tune(tuning);
    const events = await writeHistory(workspace()("events.parquet"), 10, 300);
    const { workflow, out } = await runWorkflow(
      windowSpec([{ ...byCard, rows: 3, aggs: { x: ["mean", "list"] } }]),
      events,
    );
    const features = workflow.transform(await Dataset.open(events));
    const expected = await plainRows(out);
    expect(await features.head(7)).toEqual(expected.slice(0, 7));
    for (const shuffle of [undefined, 3]) {
      const means = [];
      for (const index of [0, 1])
        for await (const batch of features.batches({ shuffle, shard: { index, count: 2 } }))
          for (const row of batch) means[Number(row.i)] = row.x_mean_3;
      expect(means).toEqual(expected.map((row) => row.x_mean_3));
    }
  });

  test("changing later rows never changes an earlier row's features", async () => {
    tune(tuning);
    const at = workspace();
    const [events, others] = [await writeHistory(at("a.parquet"), 6, 200), await writeHistory(at("b.parquet"), 7, 200)];
    const changed = await writeQuery(
      at("changed.parquet"),
      `SELECT * FROM (FROM ${parquet(events)} WHERE t < 10 UNION ALL
         SELECT * REPLACE (i + 0.5 AS i, x * 1e200 AS x) FROM ${parquet(others)} WHERE t >= 10) ORDER BY i`,
    );
    const frames = [{ range: 25 }, { range: 9, delay: 3, includeCurrent: true }, { rows: 4 }, { includeCurrent: true }];
    const spec = windowSpec(frames.map((frame) => ({ ...byCard, ...frame, aggs: { x: EVERY } })));
    spec.branches[0].columns = ["t"];
    const earlier = async (path) => (await runWorkflow(spec, path)).rows.filter(({ t }) => t !== null && t < 10);
    expect(await earlier(changed)).toEqual(await earlier(events));
  });
});

async function served(options, rows) {
  const workflow = new Workflow({ branches: [{ columns: ["x"], ops: [{ op: "Window", orderBy: "t", ...options }] }] });
  await workflow.fit(Dataset.fromRows(rows));
  await workflow.prepare();
  return workflow;
}

const series = (values) => values.map((x, t) => ({ t, x }));
const outputs = async (options, rows) =>
  (await served(options, rows)).transformRows(rows).map((row) => Object.values(row)[0]);

test("a value that has left the frame leaves no trace", async () => {
  const rows = series([1e300, 1e-300, Number.POSITIVE_INFINITY, 0.1, 0.2, 0.5]);
  const sums = [0, 1e300, 1e300, Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY, 0.1 + 0.2];
  expect(await outputs({ rows: 2, aggs: "sum" }, rows)).toEqual(sums);
});

test("frames reach the ends of int64, and fractions of a unit", async () => {
  const far = [-(2n ** 63n), 0n, 2n ** 63n - 1n].map((t) => ({ t, x: 1 }));
  expect(await outputs({ range: 1e30, aggs: "count" }, far)).toEqual([0, 1, 2]);
  const sums = await outputs({ range: 1.5, delay: 0.5, aggs: "sum" }, series([0.5, 2, 4, 8]));
  expect(sums).toEqual([0, 0.5, 2.5, 6]);
});

test("the last frame of a key has Groupby's types and bits", async () => {
  const events = await writeHistory(workspace()("events.parquet"), 8);
  const aggs = { x: ["count", "sum", "mean", "std", "min"], n: ["sum", "max"] };
  const run = (op) => runWorkflow({ branches: [{ columns: ["x", "n"], ops: [{ aggs, ...op }] }] }, events);
  const windowed = await run({ ...byCard, orderBy: "i", includeCurrent: true });
  const grouped = await run({ op: "Groupby", groupbyCols: "k" });
  expect(Object.values(await readTypes(windowed.out))).toEqual(Object.values(await readTypes(grouped.out)));
  const lasts = await query(
    `SELECT max(i)::INTEGER i FROM ${parquet(events)} WHERE k IS NOT NULL GROUP BY k ORDER BY k`,
  );
  expect(lasts.map(({ i }) => Object.values(windowed.rows[i]))).toEqual(grouped.rows.map(Object.values));
});

test("an empty input, and one with no times, give what they should", async () => {
  const at = workspace();
  const events = await writeHistory(at("events.parquet"), 9, 20);
  const spec = windowSpec([{ ...byCard, range: 5, aggs: { x: ["count", "list"] } }]);
  const apply = async (name, sql) => (await runWorkflow(spec, events, await writeQuery(at(name), sql))).rows;
  expect(await apply("empty.parquet", `FROM ${parquet(events)} LIMIT 0`)).toEqual([]);
  const untimed = await apply(
    "untimed.parquet",
    `SELECT * REPLACE (NULL::BIGINT AS t) FROM ${parquet(events)} LIMIT 1`,
  );
  expect(untimed).toEqual([{ i: 0n, x_count_5: null, x_list_5: null }]);
});

describe("a key with half of a million rows", () => {
  const write = (at) =>
    writeQuery(
      at("hot.parquet"),
      "SELECT i, if(i % 2 = 0, 8, i) AS k, i // 2 AS t, i::DOUBLE AS x FROM range(1000000) r(i)",
    );
  const limits = { memory: "256MiB", threads: 1 };

  test("has frames longer than a block", async () => {
    const at = workspace();
    const workflow = new Workflow(windowSpec([{ ...byCard, range: 300000, aggs: { x: ["sum", "min"] } }]), limits);
    const dataset = await Dataset.open(await write(at));
    await workflow.fit(dataset);
    await workflow.transform(dataset).toParquet(at("out"));
    const first = "greatest(0, i - 600000)";
    await expectColumns(at("out"), "range(1000000) r(i)", [
      { name: "x_min_300000", sql: `if(i % 2 = 0 AND i > 0, ${first}, NULL)` },
      { name: "x_sum_300000", sql: `if(i % 2 = 0, (${first} + i - 2) * (i - ${first}) // 4, 0)` },
    ]);
  });

  test("is named if its list is too large", async () => {
    const spec = windowSpec([{ ...byCard, aggs: { x: "list" } }]);
    await expect(runWorkflow(spec, await write(workspace()), undefined, limits)).rejects.toThrow(
      /"x_list_all" .* where "k" is 8 has 499,999 rows.* Shorten the frame with rows or range/,
    );
  });
});

test.each([
  [{ orderBy: "l" }, /orderBy names "l", which is list.* cannot be ordered/],
  [{ orderBy: "s", range: 1 }, /orderBy names "s", which is string.* give rows in place of range/],
  [{ range: "7d" }, /range is "7d", but "t" is .* no unit of time/],
  [{ range: "7 days" }, /range is "7 days", which is not a duration/],
  [{ range: -1 }, /range/],
  [{ range: 0 }, /range is 0, so every frame would be empty/],
  [{ range: 1, delay: "1h" }, /delay is "1h"/],
  [{ range: 1, rows: 1 }, /range and rows cannot both be given/],
  [{ rows: 1, delay: 1 }, /delay .* needs range/],
  [{ partitionCols: "l" }, /partitionCols names "l"/],
  [{ aggs: { y: "sum" } }, /aggs names "y", which is not selected/],
])("%j is refused", async (options, message) => {
  await expect(served({ aggs: "sum", ...options }, [{ t: 1, x: 1, s: "a", l: [1] }])).rejects.toThrow(message);
});

test("one row is not served by itself, and a sum that does not fit is an error", async () => {
  const rows = series([2n ** 62n, 2n ** 62n, 0n]);
  const workflow = await served({ aggs: "sum" }, rows);
  expect(() => workflow.transformRow(rows[0])).toThrow(/Window of "x" needs the other rows too/);
  expect(() => workflow.transformRows(rows)).toThrow(/"x_sum_all" .* does not fit int64/);
});
