import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import * as arrow from "apache-arrow";
import { categorify, Dataset, normalize, select, toTensors, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { readRows, writeQuery } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";
import { SPILL_EVERYTHING, tune } from "../support/jobs.js";

const numbered = async (path, rows) =>
  Dataset.open(
    await writeQuery(
      path,
      `SELECT i::INT AS id, 'k' || i % 13 AS key, i / 7 AS x FROM range(${rows}) t(i)`,
      "ROW_GROUP_SIZE 2048",
    ),
  );

async function collect(batches) {
  const all = [];
  for await (const batch of batches) all.push(batch);
  return all;
}
const idsOf = async (batches) => (await collect(batches)).flatMap((batch) => [...batch.getChild("id")]);

async function fitted(dataset, options) {
  const workflow = new Workflow(
    [select("id"), select("key").pipe(categorify()), select("x").pipe(normalize())],
    options,
  );
  await workflow.fit(dataset);
  return workflow;
}

describe("batches", () => {
  test.each([{}, { ...SPILL_EVERYTHING, tableBytes: 64, taskRows: 700 }])(
    "have the given size and the rows of toParquet (%j)",
    async (tuning) => {
      const at = workspace();
      tune(tuning);
      const dataset = await numbered(at("in.parquet"), 2500);
      const output = (await fitted(dataset)).transform(dataset);
      await output.toParquet(at("out"));
      const batches = await collect(output.batches({ size: 1000 }));
      expect(batches.map(({ numRows }) => numRows)).toEqual([1000, 1000, 500]);
      expect(batches.flatMap((batch) => batch.toArray().map((row) => row.toJSON()))).toEqual(await readRows(at("out")));
      expect(await collect(output.batches({ size: 1000, dropLast: true }))).toHaveLength(2);
      expect(() => output.batches({ memory: "1GiB" })).toThrow(/does not take "memory"/);
    },
  );

  test("follow a Groupby, shuffled or not", async () => {
    const dataset = await numbered(workspace()("in.parquet"), 2600);
    const workflow = Workflow.fromSpec({
      branches: [{ columns: ["key", "id"], ops: [{ op: "Groupby", groupbyCols: ["key"], aggs: { id: ["count"] } }] }],
    });
    await workflow.fit(dataset);
    for (const shuffle of [false, true]) {
      const [batch] = await collect(workflow.transform(dataset).batches({ shuffle }));
      expect([...batch.getChild("id_count")].map(Number)).toEqual(Array(13).fill(200));
    }
  });

  test("come in shards that add up to the whole order, which is that of shuffled files", async () => {
    const at = workspace();
    const dataset = await numbered(at("in.parquet"), 5003);
    for (const shuffle of [undefined, 7]) {
      await dataset.toParquet(at("out"), { shuffle, overwrite: true });
      const shards = [];
      for (const index of [0, 1, 2])
        shards.push(await idsOf(dataset.batches({ shuffle, shard: { index, count: 3 }, prefetch: "40KiB" })));
      expect(shards.map(({ length }) => length)).toEqual([1668, 1668, 1667]);
      expect(shards.flat()).toEqual((await readRows(at("out"))).map(({ id }) => id));
    }
    expect(() => dataset.batches({ shard: { index: 3, count: 3 } })).toThrow(/less than count/);
  });

  test("compute only as far ahead as prefetch, and free their scratch when the loop is left", async () => {
    const at = workspace();
    mkdirSync(at("scratch"));
    const dataset = await numbered(at("in.parquet"), 60_000);
    const held = () =>
      readdirSync(at("scratch"), { recursive: true })
        .filter((path) => path.includes("spill/"))
        .reduce((sum, path) => sum + (statSync(at("scratch", path), { throwIfNoEntry: false })?.size ?? 0), 0);
    let seen = 0;
    for await (const _ of dataset.batches({ size: 1000, prefetch: "200KiB", scratch: at("scratch") })) {
      expect(held()).toBeLessThan(200 * 1024);
      if (++seen === 20) break;
    }
    expect(readdirSync(at("scratch"))).toEqual([]);
    const controller = new AbortController();
    const batches = dataset.batches({ size: 10, signal: controller.signal, scratch: at("scratch") });
    await batches.next();
    controller.abort();
    await expect(batches.next()).rejects.toMatchObject({ name: "AbortError" });
    expect(readdirSync(at("scratch"))).toEqual([]);
  });

  test("carry rows of very long lists in 256 MiB", async () => {
    const [rows, size] = [24, 161_240];
    const values = Float32Array.from({ length: rows * size }, (_, at) => at % 3);
    const type = new arrow.FixedSizeList(size, new arrow.Field("item", new arrow.Float32(), true));
    const child = arrow.makeData({ type: new arrow.Float32(), data: values });
    const dataset = Dataset.fromArrow(
      new arrow.Table({ calls: arrow.makeVector(arrow.makeData({ type, length: rows, child })) }),
    );
    const tensors = (await collect(dataset.batches({ size: 16, memory: "256MiB" }))).map(
      (batch) => toTensors(batch).calls,
    );
    expect(tensors.map(({ shape }) => shape)).toEqual([
      [16, size],
      [8, size],
    ]);
    expect(
      Buffer.concat(tensors.map(({ values }) => Buffer.from(values.buffer, 0, values.byteLength))).equals(
        Buffer.from(values.buffer),
      ),
    ).toBe(true);
  });
});

describe("toTensors", () => {
  test("gives values, shapes, offsets and validity", async () => {
    const rows = [
      { id: 1, x: 0.5, tags: [7], on: true, big: 2 ** 40, text: "a" },
      { id: null, x: null, tags: null, on: false, big: 0, text: "b" },
      { id: -3, x: 2, tags: [8, 9], on: true, big: 0, text: "c" },
    ];
    const [batch] = await collect(Dataset.fromRows(rows).batches());
    expect(toTensors(batch.slice(1), { columns: ["id", "x", "tags", "on"], narrow: true })).toEqual({
      id: { values: Int32Array.of(0, -3), shape: [2], valid: Uint8Array.of(0, 1) },
      x: { values: Float32Array.of(Number.NaN, 2), shape: [2], valid: Uint8Array.of(0, 1) },
      tags: { values: Int32Array.of(8, 9), shape: [2], offsets: Int32Array.of(0, 0, 2) },
      on: { values: Uint8Array.of(0, 1), shape: [2] },
    });
    expect(() => toTensors(batch, { columns: ["big"], narrow: true })).toThrow(
      /1099511627776, which does not fit int32/,
    );
    expect(() => toTensors(batch)).toThrow(/"text" holds Utf8/);
  });
});

describe("--out -", () => {
  async function command(at, rows) {
    await (await fitted(await numbered(at("in.parquet"), rows))).save(at("saved"));
    return ["transform", at("in.parquet"), "--workflow", at("saved"), "--out", "-"];
  }
  const start = (args) =>
    spawn(process.execPath, [join(repository, "bin/millrace.js"), ...args], { stdio: ["ignore", "pipe", "ignore"] });

  test("streams Arrow with the schema, and ends cleanly if the pipe is closed", async () => {
    const at = workspace();
    const args = await command(at, 50_000);
    const table = arrow.tableFromIPC(Buffer.concat(await start([...args, "--shuffle", "1"]).stdout.toArray()));
    expect(new Set(table.getChild("id")).size).toBe(50_000);
    expect(JSON.parse(table.schema.metadata.get("merlin.schema")).feature[1].intDomain.max).toBe("15");

    const child = start([...args, "--scratch", at("scratch")]);
    child.stdout.once("data", () => child.stdout.destroy());
    expect(await once(child, "exit")).toEqual([0, null]);
    expect(readdirSync(at("scratch"))).toEqual([]);
    expect(await cli([...args, "--files", "2"])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("cannot take --files"),
    });
  });
});
