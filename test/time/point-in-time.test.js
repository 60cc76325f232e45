import { Dataset, joinExternal, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { branch } from "../relational/support.js";
import { literal, parquet, query, writeQuery } from "../support/duckdb.js";
import { hasPublicData, publicData, workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { plainRows, writeHistory } from "./support.js";

/** A side table with the history's keys and times, and the rest under other names. `version` is each row's position. */
async function writeSide(at, seed, rows) {
  const history = await writeHistory(at("history.parquet"), seed, rows);
  const sql = `SELECT k, s, t, f, ts, day, i AS version, x AS price, [n, n] AS pair FROM ${parquet(history)}`;
  return writeQuery(at("side.parquet"), sql);
}

/** The rule, as a subquery for each row. DuckDB's ASOF JOIN leaves ties open, and drops missing keys. */
function expected(events, side, { on = [], asOf, asOfExt = asOf, how }, tolerance) {
  const conditions = [
    ...[on].flat().map((key) => `a.${key} IS NOT DISTINCT FROM b.${key}`),
    `b.${asOfExt} <= a.${asOf}`,
    ...(tolerance ? [`b.${asOfExt} >= a.${asOf} - ${tolerance}`] : []),
  ];
  return query(
    `SELECT a.i, b.version, b.price, b.pair FROM ${parquet(events)} a ${how === "inner" ? "" : "LEFT"} JOIN ${parquet(side)} b
     ON ${conditions.join(" AND ")} QUALIFY row_number() OVER (PARTITION BY a.i ORDER BY b.${asOfExt} DESC, b.version DESC) = 1
     ORDER BY a.i`,
  );
}

const specOf = (table, options) => {
  const columnsExt = [options.on ?? [], "version", "price", "pair"].flat();
  return branch(["i"], joinExternal({ table, columnsExt, ...options }));
};

describe.each([
  { name: "in memory", seed: 1, tuning: {} },
  { name: "with spilling forced", seed: 2, tuning: SPILL_EVERYTHING },
])("$name", ({ seed, tuning }) => {
  test.each([
    [{ on: "k", asOf: "t" }],
    [{ on: ["s", "k"], asOf: "t", tolerance: 9.5, how: "inner" }, "9.5"],
    [{ asOf: "f", tolerance: 0, dropDuplicatesExt: true }, "0"],
    [{ on: "k", asOf: "f", asOfExt: "t", tolerance: 1.25 }, "1.25"],
    [{ on: "s", asOf: "t", asOfExt: "f", tolerance: 2 }, "2"],
    [{ on: "k", asOf: "ts", tolerance: "150m" }, "INTERVAL 150 MINUTE"],
    [{ on: "k", asOf: "ts", asOfExt: "day", tolerance: "30h" }, "INTERVAL 30 HOUR"],
    [{ on: "k", asOf: "day", asOfExt: "ts", tolerance: "5h" }, "INTERVAL 5 HOUR"],
  ])("%j is equal to DuckDB, and is served row by row", async (options, tolerance) => {
    tune(tuning);
    const at = workspace();
    const [events, side] = [await writeHistory(at("events.parquet"), seed, 200), await writeSide(at, seed + 10, 250)];
    const { rows, out, workflow } = await runWorkflow(specOf(side, options), events);
    expect(rows.some(({ version }) => version !== null)).toBe(true);
    expect(rows).toEqual(await expected(events, side, options, tolerance));
    await workflow.prepare();
    const served = (await plainRows(events)).flatMap((row) => workflow.transformRow(row) ?? []);
    expect(served).toEqual(await plainRows(out));
  });
});

test("later data may have finer times than the fit's, and the side table may have no rows", async () => {
  const at = workspace();
  const [events, side] = [await writeHistory(at("events.parquet"), 3, 100), await writeSide(at, 4, 100)];
  const finer = await writeQuery(at("finer.parquet"), `SELECT * REPLACE (t - i % 2 / 4 AS t) FROM ${parquet(events)}`);
  const options = { on: "k", asOf: "t" };
  expect((await runWorkflow(specOf(side, options), events, finer)).rows).toEqual(await expected(finer, side, options));
  const empty = await writeQuery(at("empty.parquet"), `FROM ${parquet(side)} LIMIT 0`);
  expect((await runWorkflow(specOf(empty, options), events)).rows).toEqual(await expected(events, empty, options));
});

test("changing later side rows never changes an earlier row's features", async () => {
  const at = workspace();
  const [events, side] = [await writeHistory(at("events.parquet"), 5, 200), await writeSide(at, 6, 200)];
  const changed = await writeQuery(
    at("changed.parquet"),
    `SELECT * REPLACE (if(t > 0, -1, price) AS price, if(t > 0, 1 + version % 5, t) AS t) FROM ${parquet(side)}`,
  );
  async function earlier(table) {
    const spec = { ...specOf(table, { on: "k", asOf: "t" }), before: [{ op: "Filter", where: "t <= 0" }] };
    return (await runWorkflow(spec, events)).rows;
  }
  expect(await earlier(changed)).toEqual(await earlier(side));
});

test.skipIf(!hasPublicData)("MovieLens ratings get their user's latest tag", async () => {
  const at = workspace();
  const numbered = (name) =>
    `(SELECT row_number() OVER () AS i, * FROM read_csv(${literal(publicData("movielens", name))}))`;
  const ratings = await writeQuery(at("ratings.parquet"), numbered("ratings.csv"));
  const tags = await writeQuery(
    at("tags.parquet"),
    `SELECT userId, timestamp, i AS version, tag AS price, movieId AS pair FROM ${numbered("tags.csv")}`,
  );
  const options = { on: "userId", asOf: "timestamp", tolerance: 86400, how: "inner" };
  expect((await runWorkflow(specOf(tags, options), ratings)).rows).toEqual(
    await expected(ratings, tags, options, "86400"),
  );
});

test.each([
  [{ asOf: "s" }, /asOf names "s", which is string/],
  [{ asOf: "t", asOfExt: "s" }, /asOfExt names "s", which is string/],
  [{ asOf: "t", asOfExt: "ts" }, /asOf names "t", which is int64, but "ts" in the table is timestamp/],
  [{ asOf: "i" }, /asOfExt: .*"i"/],
  [{ asOf: "nothing", asOfExt: "t" }, /asOf: .*"nothing"/],
  [{ asOf: "t", tolerance: "1h" }, /tolerance is "1h", but "t" is int64/],
  [{ asOf: "ts", tolerance: "soon" }, /tolerance is "soon", which is not a duration/],
  [{ tolerance: 1 }, /tolerance is for a point-in-time join/],
  [{ on: undefined }, /on is required/],
])("%j is refused", async (options, message) => {
  const at = workspace();
  const [events, side] = [await writeHistory(at("events.parquet"), 1, 5), await writeSide(at, 1, 5)];
  const workflow = new Workflow(specOf(side, { on: "k", ...options }));
  await expect(workflow.fit(await Dataset.open(events))).rejects.toThrow(message);
});
