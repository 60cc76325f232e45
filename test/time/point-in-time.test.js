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
  const sql = `SELECT k, s, t, f, ts, day, dec, d, i AS version, x AS price, [n, n] AS pair FROM ${parquet(history)}`;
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
    [{ on: "k", asOf: "dec", tolerance: 0.3 }, "0.3"],
    [{ on: "k", asOf: "t", asOfExt: "d", tolerance: 1.5 }, "1.5"],
    [{ on: "k", asOf: "d", asOfExt: "t", tolerance: 1.5 }, "1.5"],
    [{ on: "k", asOf: "f", asOfExt: "d", tolerance: 0.75 }, "0.75"],
    [{ on: "k", asOf: "d", asOfExt: "f", tolerance: 0.75 }, "0.75"],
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

/** For each of the input's times, the position of the side row that it gets. Both are lists in SQL. */
async function matches(times, sideTimes, options) {
  const at = workspace();
  const input = await writeQuery(at("input.parquet"), `SELECT unnest(${times}) AS t`);
  const table = await writeQuery(
    at("side.parquet"),
    `SELECT t, (row_number() OVER ())::INT AS place FROM unnest(${sideTimes}) u(t)`,
  );
  const { rows } = await runWorkflow(branch(["t"], joinExternal({ table, asOf: "t", ...options })), input);
  return rows.map(({ place }) => place);
}

const INT64_ENDS = "[-9223372036854775808, 9223372036854775807]::BIGINT[]";

test.each([
  ["[0.8, 1.1, 0.45]::DECIMAL(4, 2)[]", "[0.3, 0.7, 1.0]::DECIMAL(4, 1)[]", { tolerance: 0.1 }, [2, 3, null]],
  ["[0.57, 0.5699]::DOUBLE[]", "[0.56, 0.57]::DECIMAL(4, 2)[]", {}, [2, 1]],
  ["[1700000000000000001]::BIGINT[]", "[1700000000000000000, 1700000000000000002]::DECIMAL(38, 0)[]", {}, [1]],
  ["['-inf', -1e30, 1e30]::DOUBLE[]", INT64_ENDS, {}, [null, null, 2]],
  ["[1e30]::DOUBLE[]", INT64_ENDS, { tolerance: 1 }, [null]],
  ["[1700000007.037]::DOUBLE[]", "[1700000000, 1700000007.037]::DECIMAL(19, 9)[]", { tolerance: 0 }, [2]],
  ["[100, 13, 10]", "[8]::DECIMAL(38, 18)[]", { tolerance: 5 }, [null, 1, 1]],
  ["[0]::DECIMAL(38, 18)[]", "[-100]", { tolerance: 20 }, [null]],
  ["[1, 9223372036854775807]::UBIGINT[]", "[0, 5]::UBIGINT[]", {}, [1, 2]],
])("%s is matched exactly with %s, given %j", async (times, sideTimes, options, places) => {
  expect(await matches(times, sideTimes, options)).toEqual(places);
});

test.each([
  ["[9223372036854775808]::UBIGINT[]", "[0]", /asOf names "t", whose value 9223372036854775808 has more digits/],
  ["[0]", "[-922337203685477580.9]::DECIMAL(30, 1)[]", /asOfExt names "t", whose value -922337203685477580\.9 has/],
  ["[0]", "[0]::DECIMAL(38, 20)[]", /decimal places differ by more than 18/],
])("%s cannot be matched with %s", async (times, sideTimes, message) => {
  await expect(matches(times, sideTimes)).rejects.toThrow(message);
});

test("the last of equal times wins, even if it repeats an earlier row and duplicates are to be dropped", async () => {
  const at = workspace();
  const input = await writeQuery(at("input.parquet"), "SELECT 5 AS t");
  const table = await writeQuery(at("side.parquet"), "SELECT 1 AS t, unnest(['a', 'b', 'a']) AS v");
  const { rows } = await runWorkflow(branch(["t"], joinExternal({ table, asOf: "t", dropDuplicatesExt: true })), input);
  expect(rows).toEqual([{ t: 5, v: "a" }]);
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
