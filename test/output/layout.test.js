import { existsSync, readdirSync, readFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { literal, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";

const numbered = (path, rows, more = "") =>
  writeQuery(path, `SELECT i::INT AS id ${more} FROM range(${rows}) t(i)`, "ROW_GROUP_SIZE 2048");
const ids = async (folder) => (await readRows(folder)).map(({ id }) => id);
const ascending = (values) => values.toSorted((a, b) => a - b);
const upTo = (count) => Array.from({ length: count }, (_, at) => at);
const visible = (folder) =>
  readdirSync(folder)
    .filter((name) => !/^[._]/.test(name))
    .sort();
const hive = (folder) => `read_parquet(${literal(`${folder}/**/*.parquet`)}, hive_partitioning = true)`;

describe("shuffle", () => {
  test("is global, seeded, and the same on 1 and 4 workers and out of core", async () => {
    const at = workspace();
    const dataset = await Dataset.open(await numbered(at("in.parquet"), 100_000));
    await dataset.toParquet(at("one"), { shuffle: 7, files: 4, threads: 1 });
    await dataset.toParquet(at("other"), { shuffle: 8, files: 4, threads: 1 });
    tune({ tableBytes: 100_000, taskRows: 30_000, fanIn: 3 });
    await dataset.toParquet(at("four"), { shuffle: 7, files: 4, threads: 4 });
    const order = await ids(at("one"));
    expect(ascending(order)).toEqual(upTo(100_000));
    expect(await ids(at("four"))).toEqual(order);
    expect(await ids(at("other"))).not.toEqual(order);
    const files = await query(
      `SELECT count(*) AS n, avg(id) AS mean FROM read_parquet(${literal(at("four/*.parquet"))}, filename = true) GROUP BY filename`,
    );
    expect(files.map(({ n }) => n)).toEqual([25_000n, 25_000n, 25_000n, 25_000n]);
    for (const { mean } of files) expect(Math.abs(mean - 50_000)).toBeLessThan(700);
    // In a uniform order, half of the neighbours ascend, with a standard deviation of 91.
    expect(Math.abs(order.filter((id, row) => id > order[row - 1]).length - 50_000)).toBeLessThan(400);
  });

  test("keeps rows whole, after a filter too", async () => {
    const at = workspace();
    const more = ", 'v' || i AS text, CASE WHEN i % 5 > 0 THEN range(i % 4) END AS list, {a: i} AS record";
    const dataset = await Dataset.open(await numbered(at("in.parquet"), 3000, more));
    const workflow = Workflow.fromSpec({
      before: [{ op: "Dropna", columns: ["list"] }],
      branches: [{ columns: ["*"] }],
    });
    await workflow.fit(dataset);
    await workflow.transform(dataset).toParquet(at("out"), { shuffle: 1 });
    const expected = (await readRows(at("in.parquet"))).filter(({ list }) => list);
    const rows = await readRows(at("out"));
    expect(rows).not.toEqual(expected);
    expect(rows.toSorted((a, b) => a.id - b.id)).toEqual(expected);
  });
});

describe("files", () => {
  test.each([
    [5000, 3, undefined],
    [2, 5, undefined],
    [2, 5, 1],
    [0, 2, 1],
  ])("cuts %i rows into %i files (seed %s)", async (rows, files, shuffle) => {
    const at = workspace();
    await (await Dataset.open(await numbered(at("in.parquet"), rows))).toParquet(at("out"), { files, shuffle });
    expect(visible(at("out"))).toHaveLength(files);
    const written = await ids(at("out"));
    expect(shuffle ? ascending(written) : written).toEqual(upTo(rows));
  });

  test("hold the same rows whether a task writes one of them, or those of many ranges and splits", async () => {
    const at = workspace();
    const dataset = await Dataset.open(await numbered(at("in.parquet"), 20_000, ", range(i % 3) AS list"));
    const shares = Object.fromEntries(upTo(20).map((part) => [`part${part}`, 0.05]));
    async function written(name, taskRows) {
      tune({ taskRows });
      const { stages } = await dataset.toParquet(at(name), { files: 7, split: shares, threads: 2 });
      const rows = await query(`SELECT parse_path(filename)[-2:] AS path, id, list
        FROM read_parquet(${literal(at(name, "*/*.parquet"))}, filename = true)`);
      return { rows, tasks: stages[0].tasks };
    }
    const [apart, together] = [await written("apart", 1), await written("together", 10_000)];
    expect([apart.tasks, together.tasks]).toEqual([14, 6]);
    expect(together.rows).toEqual(apart.rows);
    expect(ascending(together.rows.map(({ id }) => id))).toEqual(upTo(20_000));
    for (const { path, id, list } of together.rows)
      expect([path[1], list.length]).toEqual([`part-0000${Math.floor((id * 7) / 20_000)}.parquet`, id % 3]);
  });

  test("that are fewer than the threads have their splits written by separate tasks", async () => {
    const at = workspace();
    const dataset = await Dataset.open(await numbered(at("in.parquet"), 1000));
    tune({ parallelism: 2 });
    const { stages } = await dataset.toParquet(at("out"), { files: 1, split: { a: 0.5, b: 0.5 } });
    expect(stages[0].tasks).toBe(2);
  });
});

describe("partitionBy", () => {
  test("writes a folder for each value and for null, which read back as the rows", async () => {
    const at = workspace();
    const rows = [1, 1, 2, null].map((day, id) => ({ id, day }));
    await Dataset.fromRows(rows).toParquet(at("out"), { partitionBy: "day" });
    expect(visible(at("out"))).toEqual(["day=1", "day=2", "day=__HIVE_DEFAULT_PARTITION__"]);
    const stored = [1n, 1n, 2n, null].map((day, id) => ({ id: BigInt(id), day }));
    expect(await query(`SELECT * FROM ${hive(at("out"))} ORDER BY id`)).toEqual(stored);
  });

  test("escapes values and names", async () => {
    const at = workspace();
    const values = ["../../up", "a/b=c", "50%", "é *", "..", "a\\b\n"];
    await Dataset.fromRows(values.map((key, id) => ({ id, key }))).toParquet(at("out"), { partitionBy: "key" });
    expect(readdirSync(at())).toEqual(["out"]);
    expect((await query(`SELECT key FROM ${hive(at("out"))} ORDER BY id`)).map(({ key }) => key)).toEqual(values);
    await Dataset.fromRows([{ id: 1, "_a/": "__HIVE_DEFAULT_PARTITION__" }]).toParquet(at("odd"), {
      partitionBy: "_a/",
    });
    expect(visible(at("odd"))).toEqual(["%5Fa%2F=%5F_HIVE_DEFAULT_PARTITION__"]);
  });

  test("spells dates, times, decimals and floats as people do", async () => {
    const at = workspace();
    const more =
      ", DATE '2024-02-29' AS d, TIMESTAMP '1969-12-31 23:59:59.25' AS t, 0.1::FLOAT AS f, true AS b, -0.05::DECIMAL(4,2) AS m";
    await (await Dataset.open(await numbered(at("in.parquet"), 1, more))).toParquet(at("out"), {
      partitionBy: ["d", "t", "f", "b", "m"],
    });
    expect(visible(at("out/d=2024-02-29/t=1969-12-31%2023%3A59%3A59.250000/f=0.1/b=true/m=-0.05"))).toHaveLength(1);
  });

  test("writes many partitions out of core, each in row order", async () => {
    const at = workspace();
    tune({ tableBytes: 4096, taskRows: 2000, fanIn: 3 });
    const dataset = await Dataset.open(await numbered(at("in.parquet"), 6000, ", i % 2 AS a, 'k' || i % 151 AS b"));
    await dataset.toParquet(at("out"), { partitionBy: ["a", "b"], memory: "256MiB" });
    const groups = await query(`SELECT a, b, list(id) AS ids FROM ${hive(at("out"))} GROUP BY ALL`);
    expect(groups).toHaveLength(302);
    for (const { a, b, ids } of groups)
      expect(ids).toEqual(upTo(6000).filter((id) => id % 2 === Number(a) && `k${id % 151}` === b));
  });

  test("overwrites only the partitions that it writes", async () => {
    const at = workspace();
    const write = (days, options) =>
      Dataset.fromRows(days.map((day) => ({ day, of: days.length }))).toParquet(at("out"), {
        overwrite: true,
        ...options,
      });
    await write([9]);
    await write([1, 2, 2], { partitionBy: "day", files: 3 });
    await write([2, 3], { partitionBy: "day" });
    const rows = await query(`SELECT day::INT AS day, "of"::INT AS "of" FROM ${hive(at("out"))} ORDER BY day`);
    expect(rows).toEqual([
      { day: 1, of: 3 },
      { day: 2, of: 2 },
      { day: 3, of: 2 },
    ]);
    expect(JSON.parse(readFileSync(at("out/_SUCCESS"))).files).toContain("day=1/part-00000.parquet");
  });
});

describe("split", () => {
  const split = { train: 0.9, valid: 0.1 };

  test("gives exact shares, whatever the shuffle, and the same rows as Dataset.split", async () => {
    const at = workspace();
    const dataset = await Dataset.open(await numbered(at("in.parquet"), 5000));
    await dataset.toParquet(at("out"), { split, seed: 3 });
    await dataset.toParquet(at("shuffled"), { split, seed: 3, shuffle: 1, files: 2 });
    const [train, valid] = [await ids(at("out/train")), await ids(at("out/valid"))];
    expect([train.length, valid.length]).toEqual([4500, 500]);
    expect(ascending([...train, ...valid])).toEqual(upTo(5000));
    expect(ascending(await ids(at("shuffled/valid")))).toEqual(valid);
    expect(existsSync(at("out/valid/.merlin/schema.json"))).toBe(true);
    const validOf = async (seed) => [...(await dataset.split({ ...split, seed }).valid.toArrow()).getChild("id")];
    expect(await validOf(3)).toEqual(valid);
    expect(await validOf(4)).not.toEqual(valid);
  });

  test("keeps a key's rows together, from the command line", async () => {
    const at = workspace();
    await numbered(at("in.parquet"), 6000, ", 'u' || i % 2000 AS who");
    const workflow = Workflow.fromSpec({ branches: [{ columns: ["*"] }] });
    await workflow.fit(await Dataset.open(at("in.parquet")));
    await workflow.save(at("saved"));
    const flags = ["--split", "train=0.9,valid=0.1", "--split-by", "who", "--shuffle", "0", "--files", "2"];
    expect(
      await cli(["transform", at("in.parquet"), "--workflow", at("saved"), "--out", at("out"), ...flags]),
    ).toMatchObject({ status: 0 });
    const [train, valid] = [await readRows(at("out/train")), await readRows(at("out/valid"))];
    const held = new Set(valid.map(({ who }) => who));
    expect(train.filter(({ who }) => held.has(who))).toEqual([]);
    expect(train.length + valid.length).toBe(6000);
    expect(Math.abs(held.size - 200)).toBeLessThan(50);
  });
});

test.each([
  [{ partitionBy: "dya" }, /no column "dya".*"day"/],
  [{ partitionBy: "tags" }, /Cannot partition by "tags"/],
  [{ split: { train: 0.9, valid: 0.2 } }, /add up to 1.1/],
  [{ split: { "../up": 1 } }, /cannot name a split/],
  [{ splitBy: "day" }, /splitBy needs split/],
  [{ seed: 1 }, /seed has no effect/],
  [{ files: 0 }, /files/],
])("refuses %j before any work", async (options, message) => {
  const at = workspace();
  const writing = Dataset.fromRows([{ day: 1, tags: [1] }]).toParquet(at("out"), options);
  await expect(writing).rejects.toMatchObject({ code: "usage", message: expect.stringMatching(message) });
  expect(existsSync(at("out"))).toBe(false);
});
