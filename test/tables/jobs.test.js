import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { clusterForTest, shutGate, WITH_GATE } from "../cluster/support.js";
import { cli, startCli } from "../support/cli.js";
import { until } from "../support/cluster.js";
import { readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { hasRedis } from "../support/servers.js";
import { GCS, S3, useCloud } from "../support/stores.js";
import { DeltaWriter, remove } from "./delta-writer.js";
import { IcebergWriter } from "./iceberg-writer.js";
import { idsOf, upload, writeData } from "./support.js";

const rows = (first, end) => `SELECT i AS id, 'n' || i % 5 AS name, 0 AS part FROM range(${first}, ${end}) t(i)`;
const COLUMNS = { id: "long", name: "string", part: "integer" };
const SPEC = {
  branches: [
    { columns: ["name"], ops: [{ op: "Categorify" }] },
    { columns: ["id"], ops: [{ op: "Normalize" }] },
  ],
};

/** The same changes to a table of either format. */
const TABLES = {
  delta(folder) {
    const table = new DeltaWriter(folder).create(COLUMNS);
    let files = [];
    return {
      async append(first, end) {
        files.push(await table.add(rows(first, end)));
        table.commit(files.at(-1));
      },
      async compact(end) {
        const whole = await table.add(rows(0, end), { dataChange: false });
        table.commit(whole, ...files.map((file) => remove(file, false)));
        files = [whole];
      },
      deleteFirst: async () => table.commit(...table.deleteRows(files[0], [0])),
    };
  },
  iceberg(folder) {
    const table = new IcebergWriter(folder);
    return {
      append: async (first, end) => table.commit("append", [await table.file(rows(first, end), end - first)]),
      compact: async (end) => table.commit("replace", [await table.file(rows(0, end), end)]),
      deleteFirst: async () =>
        table.commit("delete", [await table.file("SELECT 0 AS id", 1, { content: 2, columns: ["id"] })]),
    };
  },
};

async function json(args, options) {
  const { status, stdout, stderr } = await cli([...args, "--json"], options);
  expect(status, stderr).toBe(0);
  return JSON.parse(stdout);
}

describe.each(Object.keys(TABLES))("with a %s table", (format) => {
  async function start(at = workspace()) {
    const table = TABLES[format](at("t"));
    await table.append(0, 10);
    writeFileSync(at("spec.json"), JSON.stringify(SPEC));
    return { at, table };
  }

  test("an update takes each appended row once, through a compaction, and refuses after a delete", async () => {
    const { at, table } = await start();
    await json(["fit", at("t"), "--workflow", at("spec.json"), "--save", at("w")]);
    await table.append(10, 25);
    await table.compact(25);
    await table.append(25, 31);
    const updated = await Workflow.load(at("w"));
    expect((await updated.update(await Dataset.open(at("t")))).rows).toBe(21);
    const again = await updated.update(await Dataset.open(at("t")));
    expect([again.rows, again.warnings]).toEqual([0, [expect.stringContaining("no new rows")]]);
    const refitted = Workflow.fromSpec(SPEC);
    await refitted.fit(await Dataset.open(at("t")));
    await Promise.all([updated.prepare(), refitted.prepare()]);
    const probe = { id: 3, name: "n0" };
    expect(updated.transformRow(probe).id).toBe(refitted.transformRow(probe).id);
    await updated.save(at("w"));
    const { fit } = await json(["inspect", at("w")]);
    expect([fit.rows, fit.inputs.map(({ version, table }) => [version, table.format])]).toEqual([
      31,
      [
        ["1", format],
        ["4", format],
      ],
    ]);
    await expect(updated.update(await Dataset.open(at("t"), { tableVersion: 2 }))).rejects.toThrow("cannot be updated");
    await table.deleteFirst();
    await expect(updated.update(await Dataset.open(at("t")))).rejects.toThrow(
      /5 deleted or changed rows. Fit it again/,
    );
  });

  async function appender(at, spec) {
    const workflow = Workflow.fromSpec(spec);
    await workflow.fit(await Dataset.open(at("t")));
    return async ({ where, ...options } = {}, location = at("t")) => {
      const dataset = await Dataset.open(location, options);
      return (await workflow.transform(where ? dataset.filter(where) : dataset).toParquet(at("out"), { append: true }))
        .rows;
    };
  }

  test("--append adds each row once, through a compaction, and refuses after a delete", async () => {
    const { at, table } = await start();
    const append = await appender(at, { branches: [{ columns: ["id"] }] });
    expect(await append()).toBe(10);
    await table.append(10, 25);
    await table.compact(25);
    await table.append(25, 31);
    expect([await append(), await append()]).toEqual([21, 0]);
    await table.compact(31);
    expect(await append()).toBe(0);
    expect((await readRows(at("out"))).map(({ id }) => Number(id))).toEqual([...Array(31).keys()]);
    await expect(append({ tableVersion: 2 })).rejects.toThrow("holds version 4 of");
    const file = at("t", format === "delta" ? "part-00000.parquet" : "data/00000.parquet");
    await expect(append({}, file)).rejects.toThrow("and files of it");
    await table.append(31, 35);
    expect([await append({ where: "id < 33" }), await append({ where: "id < 33" })]).toEqual([2, 0]);
    await expect(append()).rejects.toThrow("already holds some rows");
    await table.deleteFirst();
    await expect(append({ where: "id < 33" })).rejects.toThrow(/7 deleted or changed rows. Write the whole output/);
  });

  test("--append gives windows the earlier rows as history", async () => {
    const { at, table } = await start();
    const append = await appender(at, {
      before: [{ op: "Filter", where: "id >= 10" }],
      branches: [
        { columns: ["id"], ops: [{ op: "Window", partitionCols: "part", orderBy: "id", rows: 2, aggs: "sum" }] },
      ],
    });
    await table.append(10, 12);
    await append();
    await table.append(12, 14);
    await table.compact(14);
    await table.append(14, 15);
    await expect(append()).rejects.toThrow("with --table-version");
    expect([await append({ tableVersion: 3 }), await append()]).toEqual([2, 1]);
    expect((await readRows(at("out"))).map(({ id_sum_2 }) => Number(id_sum_2))).toEqual([0, 10, 21, 23, 25]);
  });

  test("TargetEncoding knows the fit's rows after an append, and warns once they cannot be told", async () => {
    const { at, table } = await start();
    const spec = { branches: [{ columns: ["name"], ops: [{ op: "TargetEncoding", target: "id", kfold: 2 }] }] };
    const [whole, chosen] = [Workflow.fromSpec(spec), Workflow.fromSpec(spec)];
    const open = async (where) => {
      const dataset = await Dataset.open(at("t"));
      return where ? dataset.filter(where) : dataset;
    };
    async function outcome(workflow, where) {
      const report = await workflow.transform(await open(where)).toParquet(workspace()("out"));
      return [report.targetEncoding.outOfFoldRows, report.warnings];
    }
    const warned = [0, [expect.stringContaining("--table-version")]];
    await whole.fit(await open());
    await chosen.fit(await open("id > 2"));
    expect(await outcome(chosen, "id > 2")).toEqual([7, []]);
    await table.append(10, 15);
    expect([await outcome(whole), await outcome(chosen, "id > 2")]).toEqual([[10, []], warned]);
    await table.compact(15);
    expect(await outcome(whole)).toEqual(warned);
  });

  test("no output is written in or above it", async () => {
    const { at } = await start();
    const options = { overwrite: true };
    const dataset = await Dataset.open(at("t"));
    await expect(dataset.toParquet(at("t", "new", "features"))).rejects.toThrow("overlaps the table");
    for (const out of [at(), at("t"), at("t", format === "delta" ? "_delta_log" : "metadata")])
      await expect(Dataset.fromRows([{ id: 1 }]).toParquet(out, options)).rejects.toThrow(`the table ${at("t")},`);
  });

  test("a Dataset keeps its version, and inspect shows which", async () => {
    const { at, table } = await start();
    const dataset = await Dataset.open(at("t"));
    await table.append(10, 20);
    expect([dataset.tableVersion, (await dataset.head(99)).length]).toEqual(["1", 10]);
    expect(await json(["inspect", at("t")])).toMatchObject({ table: { format, version: "2" }, files: 2 });
    expect((await cli(["inspect", at("t"), "--table-version", "1"])).stdout).toMatch(/(version|snapshot) 1 of the/);
  });

  test("a job that was killed resumes on its version, and the next one takes the latest", async () => {
    const { at, table } = await start();
    const gate = shutGate(at("gate"));
    writeFileSync(
      at("spec.json"),
      JSON.stringify({ branches: [SPEC.branches[0], { columns: ["id"], ops: [gate.op] }] }),
    );
    const args = [
      "run",
      at("t"),
      "--workflow",
      at("spec.json"),
      "--out",
      at("out"),
      "--overwrite",
      "--scratch",
      at("s"),
      ...WITH_GATE,
    ];
    const killed = startCli(args);
    await until(() => existsSync(at("gate", `held-${killed.child.pid}`)));
    killed.child.kill("SIGKILL");
    await killed.finished;
    rmSync(at("gate", "shut"));
    await table.append(10, 20);
    const { stdout, stderr } = await cli([...args, "--json"]);
    expect(stderr).toContain("cut short on version 1");
    expect(JSON.parse(stdout).tasks.reused).toBeGreaterThan(0);
    expect(await readRows(at("out"))).toHaveLength(10);
    expect((await json(args)).rows).toBe(20);
    expect(readdirSync(at("s"))).toEqual([]);
  });

  test("a join reads it as its side table", async () => {
    const { at, table } = await start();
    await table.deleteFirst();
    const join = { op: "JoinExternal", table: at("t"), on: "id", columnsExt: ["id", "name"] };
    const workflow = Workflow.fromSpec({ branches: [{ columns: ["id"], ops: [join] }] });
    const keys = Dataset.fromRows([{ id: 0 }, { id: 1 }]);
    await workflow.fit(keys);
    expect((await workflow.transform(keys).head()).map(({ name }) => name)).toEqual([null, "n1"]);
  });

  test.skipIf(!hasRedis)("workers apply its deletes", async () => {
    const cluster = await clusterForTest();
    const { at, table } = await start(cluster.at);
    await table.deleteFirst();
    await cluster.addWorker("a");
    await json(["convert", at("t"), "--out", at("out"), ...cluster.flags]);
    expect((await readRows(at("out"))).map(({ id }) => Number(id))).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9]);
  });
});

test.skipIf(!hasRedis)("a worker refuses a path in the log that leads outside --allow", async () => {
  const cluster = await clusterForTest();
  const outside = workspace()("secret.parquet");
  const size = await writeData(outside, rows(0, 3));
  new DeltaWriter(cluster.at("t")).create(COLUMNS).commit({ add: { path: outside, size } });
  await cluster.addWorker("a", [], { allow: [cluster.at()] });
  const { status, stderr } = await cli(["convert", cluster.at("t"), "--out", cluster.at("out"), ...cluster.flags]);
  expect([status === 0, stderr]).toEqual([
    false,
    expect.stringContaining("secret.parquet is outside the --allow prefixes"),
  ]);
});

async function tenDays(folder) {
  const table = new DeltaWriter(folder).create(
    { id: "long", hash: "string", day: "integer" },
    { partitionColumns: ["day"] },
  );
  for (let day = 0; day < 10; day++) {
    const [first, last] = [day * 6144, day * 6144 + 6143];
    const stats = { numRecords: 6144, minValues: { id: first }, maxValues: { id: last }, nullCount: { id: 0 } };
    const sql = `SELECT i AS id, md5(i::TEXT) AS hash FROM range(${first}, ${last + 1}) t(i)`;
    table.commit(await table.add(sql, { stats, partitionValues: { day: String(day) }, copy: "ROW_GROUP_SIZE 2048" }));
  }
}

test("a Filter that the workflow begins with skips files and row groups, and changes no result", async () => {
  const at = workspace();
  await tenDays(at("t"));
  const filter = { op: "Filter", where: "day >= 8 AND id < 50000" };
  const branch = { columns: ["id"], ops: [{ op: "Normalize" }] };
  const skipping = { before: [filter], branches: [branch] };
  const reading = { ...skipping, before: [{ op: "Derive", expr: "id", name: "copy" }, filter] };
  const table = await Dataset.open(at("t"));
  const skippedBy = async (spec, dataset = table) => (await Workflow.fromSpec(spec).explain(dataset)).skipped;
  expect(await skippedBy(skipping)).toEqual({ files: 9, rowGroups: 2 });
  expect(await skippedBy({ branches: [{ ...branch, ops: [filter, ...branch.ops] }] })).toEqual({
    files: 9,
    rowGroups: 2,
  });
  expect(await skippedBy(reading)).toBeUndefined();
  const plain = await Dataset.open(at("t", "part-00008.parquet"));
  expect(await skippedBy({ ...skipping, before: [{ op: "Filter", where: "id < 50000" }] }, plain)).toEqual({
    files: 0,
    rowGroups: 2,
  });

  const results = [];
  for (const spec of [reading, skipping]) {
    const workflow = Workflow.fromSpec(spec);
    const out = workspace()("out");
    const fitted = await workflow.fit(table);
    await workflow.transform(table).toParquet(out, { shuffle: true, seed: 1 });
    results.push([fitted.rows, await workflow.transform(table).head(1e4), await readRows(out)]);
  }
  expect(results[1]).toEqual(results[0]);
  expect(results[0][1]).toHaveLength(848);
  rmSync(at("t", "part-00000.parquet"));
  const workflow = Workflow.fromSpec(skipping);
  expect((await workflow.fit(await Dataset.open(at("t")))).rows).toBe(61_440);
});

describe.each([S3, GCS])("on $name", (store) => {
  describe.skipIf(!store.isAvailable)("a table", () => {
    const cloud = useCloud(store);

    test("is read for one day in ten at no more than 15% of its bytes", async () => {
      const at = workspace();
      await tenDays(at("t"));
      const bytes = await upload(at("t"), `${cloud.root}/t`);
      cloud.requests.length = 0;
      expect((await json(["convert", `${cloud.root}/t`, "--where", "day = 3", "--out", at("out")])).rows).toBe(6144);
      expect(cloud.requests.reduce((sum, request) => sum + request.bytes, 0)).toBeLessThan(0.15 * bytes);
    });

    test("of Iceberg is read where it was copied to", async () => {
      const at = workspace();
      const table = TABLES.iceberg(at("t"));
      await table.append(0, 3);
      await table.deleteFirst();
      await upload(at("t"), `${cloud.root}/t`);
      expect(await idsOf(`${cloud.root}/t`)).toEqual([1, 2]);
    });
  });
});
