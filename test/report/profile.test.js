import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { expect, onTestFinished, test } from "vitest";
import { cli } from "../support/cli.js";
import { literal, parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";
import { checkOf, fitted, save, savedIn } from "./support.js";

const SPEC = {
  branches: [
    { columns: ["price", "count"], ops: [{ op: "FillMissing" }, { op: "Normalize" }] },
    { columns: ["job", "tag"], ops: [{ op: "HashBucket", numBuckets: 8 }] },
    { columns: ["city"], ops: [{ op: "Categorify" }] },
    { columns: ["big", "cost", "scores", "paid", "day"] },
  ],
};
const rowsOf = (
  from,
  to,
) => `SELECT i, CASE i % 11 WHEN 0 THEN NULL WHEN 1 THEN 'NaN' ELSE sin(i) * i END::DOUBLE AS price,
  nullif(i * i % 1000, 1)::INTEGER AS count, nullif('job ' || i * i % 23, 'job 4') AS job, 'tag ' || i % 700 AS tag,
  'c' || i % 9 AS city, 9007199254740993 + i AS big, (i % 500 / 4)::DECIMAL(9, 2) AS cost,
  [i % 7, NULL, -i][:i % 4] AS scores, i % 3 = 0 AS paid, DATE '2024-01-01' + (i % 30)::INTEGER AS day
  FROM range(${from}, ${to}) t(i)`;

const columnOf = (profile, name) => profile.columns.find((column) => column.name === name);

test("has the nulls and ranges of all the rows, and is the same for any files, row groups, tasks and threads", async () => {
  const at = workspace();
  const whole = await writeQuery(at("whole.parquet"), rowsOf(0, 70_000));
  const profile = await save(SPEC, whole, at("one"));
  const table = `(SELECT * REPLACE (nullif(price, 'NaN') AS price, cost::DOUBLE AS cost) FROM ${parquet(whole)})`;
  for (const name of ["price", "count", "big", "cost", "scores"]) {
    const [{ count, present, min, max }] = await query(`SELECT count(*) AS count, count(x) AS present, min(x) AS min,
      max(x) AS max FROM (SELECT ${name === "scores" ? "unnest(scores)" : name} AS x FROM ${table})`);
    const column = columnOf(profile, name);
    expect([column.count, column.missing, column.range.min, column.range.max].map(String)).toEqual(
      [count, count - present, min, max].map(String),
    );
    expect(column.sample.rows).toBeLessThanOrEqual(32_768);
  }
  expect(columnOf(profile, "city")).toBeUndefined();
  expect(columnOf(profile, "paid").top.values.map(([, text]) => text)).toEqual(["false", "true"]);

  const cuts = [0, 1, 30_011, 70_000];
  const options = ["", "ROW_GROUP_SIZE 4096, DICTIONARY_SIZE_LIMIT 1", "ROW_GROUP_SIZE 10000, PARQUET_VERSION v2"];
  const parts = [];
  for (const [part, option] of options.entries())
    parts.push(await writeQuery(at(`${part}.parquet`), rowsOf(cuts[part], cuts[part + 1]), option));
  tune({ taskRows: 9001 });
  expect(await save(SPEC, parts, at("many"), { threads: 2 })).toEqual(profile);
});

test("after an update it is that of one fit, and it lasts through loading, saving and copying", async () => {
  const at = workspace();
  const days = [
    await writeQuery(at("1.parquet"), rowsOf(0, 1400)),
    await writeQuery(at("2.parquet"), rowsOf(1400, 2000)),
  ];
  const withoutTags = ({ columns }) => columns.filter(({ name }) => name !== "tag");
  const first = await save(SPEC, days[0], at("first"));
  cpSync(at("first"), at("copy"), { recursive: true });
  const workflow = await Workflow.load(at("copy"), { threads: 1 });
  onTestFinished(() => workflow.dispose());
  await workflow.update(await Dataset.open(days[1]), { only: "vocabularies" });
  await workflow.save(at("ids"));
  expect(savedIn(at("ids")).fit.profile).toEqual(first);
  await workflow.update(await Dataset.open(days[1]), { only: "statistics" });
  await workflow.save(at("updated"));
  // Tags have more values than a profile keeps, so their counts are only those of the values that each fit kept.
  expect(withoutTags(savedIn(at("updated")).fit.profile)).toEqual(withoutTags(await save(SPEC, days, at("both"))));
});

test("can be saved without top values or not at all, and is no part of the workflow's identity", async () => {
  const at = workspace();
  const days = [await writeQuery(at("1.parquet"), rowsOf(0, 300)), await writeQuery(at("2.parquet"), rowsOf(300, 600))];
  writeFileSync(at("spec.json"), JSON.stringify(SPEC));
  const fit = (...args) => cli(["fit", "--threads", "1", ...args]);
  await save(SPEC, days[0], at("full"));
  expect(await save(SPEC, days[0], at("none"), { profile: "none" })).toBeUndefined();
  await fit(days[0], "--workflow", at("spec.json"), "--profile", "no-top-values", "--save", at("quiet"));
  for (const name of ["none", "quiet"]) expect(savedIn(at(name)).lineage).toEqual(savedIn(at("full")).lineage);

  const update = [days[1], "--update", "--workflow", at("quiet"), "--save", at("quiet")];
  expect(await fit(...update, "--profile", "none")).toMatchObject({ status: 2 });
  expect(await fit(...update)).toMatchObject({ status: 0 });
  expect(columnOf(savedIn(at("quiet")).fit.profile, "job").count).toBe(600);
  const texts = ["full", "quiet"].map((name) => readFileSync(at(name, "workflow.json"), "utf8"));
  expect(texts.map((text) => text.includes("job 1"))).toEqual([true, false]);
});

test("is of the rows and nulls that the fit read, whatever flags the report is given", async () => {
  const at = workspace();
  const rows = `SELECT i, if(i % 5 = 0 OR i >= 600, '?', 'job ' || i % 3) AS job, if(i % 4 = 0, '?', i::VARCHAR) AS age FROM range(1000) t(i)`;
  await query(`COPY (${rows}) TO ${literal(at("all.csv"))}`);
  await query(`COPY (${rows} WHERE i < 600) TO ${literal(at("new.csv"))}`);
  const branches = [{ columns: ["job"], ops: [{ op: "FillMode" }] }, { columns: ["age"] }];
  writeFileSync(at("spec.json"), JSON.stringify({ branches }));
  const common = [at("all.csv"), "--null", "?", "--workflow", at("spec.json"), "--threads", "1", "--save"];
  await cli(["fit", ...common, at("where"), "--where", "i < 600"]);
  const parts = ["--split-where", "train=i < 600", "--split-where", "test=i >= 600", "--fit-on", "train"];
  await cli(["run", ...common, at("split"), ...parts, "--out", at("out")]);
  rmSync(at("all.csv"));
  expect(savedIn(at("split")).fit.profile).toEqual(savedIn(at("where")).fit.profile);

  const result = await cli(["report", at("new.csv"), "--workflow", at("where"), "--threads", "1", "--json"]);
  expect(checkOf(result, "job", "nullShare")).toMatchObject({ expected: 0.2, found: 0.2 });
  expect(checkOf(result, "age", "nullShare")).toMatchObject({ expected: 0.25, found: 0.25 });
  expect(JSON.parse(result.stdout).drifted).toBe(false);
});

test("its samples stand for data that is sorted, clustered or periodic, in columns that the fit reads or not", async () => {
  const shapes = {
    sorted: "i",
    clustered: "nullif(hash(i // 20000) % 5, 0)::INTEGER",
    periodic: "i % 35",
    text: "'p' || i // 300000",
  };
  const columns = ["read", "unread", "spare"].flatMap((use) =>
    Object.entries(shapes).map(([name, sql]) => `${sql} AS ${use}_${name}`),
  );
  const { at, report } = await fitted(
    { branches: [{ columns: ["read_*"], ops: [{ op: "FillMode" }] }, { columns: [{ rest: true }] }] },
    `SELECT ${columns} FROM range(1120000) t(i)`,
  );
  const { profile } = savedIn(at("saved")).fit;
  expect(columnOf(profile, "read_sorted")).toMatchObject({ range: { max: 1_119_999 }, sample: { draws: 8176 } });
  expect(columnOf(profile, "unread_sorted").sample).toMatchObject({ draws: 32, isAllRead: true });

  const result = await report(at("train.parquet"), "--json", "--out", at("report.html"));
  expect(JSON.parse(result.stdout).drifted).toBe(false);
  for (const name of Object.keys(shapes)) {
    expect(checkOf(result, `read_${name}`, "distance").found).toBeLessThan(0.01);
    expect(checkOf(result, `unread_${name}`, "distance").found).toBeLessThan(name === "clustered" ? 0.15 : 1 / 32);
  }
  expect(readFileSync(at("report.html"), "utf8")).toContain("comes from a sample of 32,000 rows");
});

test("leaves out columns that would cost too much, unless it is asked for all", async () => {
  const at = workspace();
  const table = (columns, rows) =>
    writeQuery(
      at(`${columns}.parquet`),
      `SELECT ${Array.from({ length: columns }, (_, x) => `i % 3 AS x${x}`)} FROM range(${rows}) t(i)`,
    );
  const spec = { branches: [{ columns: ["x0"], ops: [{ op: "Normalize" }] }, { columns: [{ rest: true }] }] };
  for (const [columns, rows, kept] of [
    [310, 10, 300],
    [30, 20_000, 1],
  ]) {
    const input = await table(columns, rows);
    expect((await save(spec, input, at("all"), { profile: "all-columns" })).columns).toHaveLength(columns);
    expect((await save(spec, input, at("some"))).columns).toHaveLength(kept);
  }
  const report = (input) => cli(["report", input, "--workflow", at("some"), "--threads", "1", "--json"]);
  expect(checkOf(await report(at("30.parquet")), "x29", "distance")).toMatchObject({ found: 0 });
  rmSync(at("30.parquet"));
  const partial = await report(at("310.parquet"));
  expect(checkOf(partial, "x29", "distance")).toMatchObject({ found: null });
  expect(partial.stderr).toContain("--profile all-columns");
});

test("a fit that has no statistics profiles a small table, and does not read a large one", async () => {
  const at = workspace();
  const spec = { branches: [{ columns: ["x"], ops: [{ op: "LogOp" }] }] };
  const [small, large] = await Promise.all(
    [1000, 600_000].map((rows) => writeQuery(at(`${rows}.parquet`), `SELECT i AS x FROM range(${rows}) t(i)`)),
  );
  expect((await save(spec, small, at("small"))).columns).toHaveLength(1);
  expect((await save(spec, large, at("large"))).columns).toEqual([]);
  expect((await save(spec, large, at("all"), { profile: "all-columns" })).columns).toHaveLength(1);
  const report = await cli(["report", large, "--workflow", at("large"), "--threads", "1", "--json"]);
  expect(checkOf(report, "x", "distance")).toMatchObject({ found: 0 });
});

test("leaves out long text that no statistic reads, once there is much of it", async () => {
  const at = workspace();
  const spec = { branches: [{ columns: ["x"], ops: [{ op: "Normalize" }] }, { columns: ["body"] }] };
  const profiled = async (rows) => {
    const sql = `SELECT i AS x, repeat(md5(i::TEXT), 320) AS body FROM range(${rows}) t(i)`;
    const input = await writeQuery(at(`${rows}.parquet`), sql, "COMPRESSION uncompressed");
    return (await save(spec, input, at(`saved-${rows}`))).columns.map(({ name }) => name);
  };
  expect(await profiled(100)).toEqual(["x", "body"]);
  expect(await profiled(7000)).toEqual(["x"]);
});

test("is left out if a Filter made the fit skip row groups, since the rest would not be like new data", async () => {
  const at = workspace();
  const input = await writeQuery(
    at("all.parquet"),
    "SELECT i, i AS price FROM range(8192) t(i)",
    "ROW_GROUP_SIZE 2048",
  );
  const filtered = (where) => ({
    before: [{ op: "Filter", where }],
    branches: [{ columns: ["price"], ops: [{ op: "Normalize" }] }],
  });
  expect(columnOf(await save(filtered("i % 2 = 0"), input, at("kept")), "price").count).toBe(8192);
  expect(await save(filtered("i < 100"), input, at("skipped"))).toBeUndefined();
  const result = await cli(["report", input, "--workflow", at("skipped"), "--threads", "1", "--json"]);
  expect(JSON.parse(result.stdout)).toMatchObject({ baseline: "data", drifted: false });
});
