import { readFileSync, writeFileSync } from "node:fs";
import { Float64, Int32, Table, tableToIPC, Utf8, vectorFromArray } from "apache-arrow";
import fc from "fast-check";
import { Dataset, Workflow } from "millrace";
import { EnabledStatistics, Table as WasmTable, WriterPropertiesBuilder, writeParquet } from "parquet-wasm/node";
import { describe, expect, onTestFinished, test } from "vitest";
import { cli } from "../support/cli.js";
import { literal, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { SPILL_EVERYTHING, tune } from "../support/jobs.js";

const ALL = 1_000_000;
const idsOf = async (dataset) => (await dataset.select("id").head(ALL)).map(({ id }) => Number(id));
const COPY = { branches: [{ columns: ["*"] }] };
const skippedOf = async (dataset) => (await Workflow.fromSpec(COPY).explain(dataset)).skipped;

const EVENTS = `SELECT i::INT AS id, i // 10 AS ts, TIMESTAMP '2024-01-01' + to_hours(i) AS time, (i * 7 % 5)::INT AS card,
  (i * 37 % 101)::DOUBLE AS amount, (i * 13 % 3 = 0)::INT AS label, [i, i + 1] AS pair FROM range(10000) t(i)`;
const writeEvents = (at) => writeQuery(at("events.parquet"), EVENTS, "ROW_GROUP_SIZE 2048");

/** Twelve row groups, among them some of nothing but nulls, of NaN, and of text too long for whole bounds. */
function writeAwkward(path, statistics) {
  const ids = [...Array(120).keys()];
  const group = (id) => Math.floor(id / 10);
  const column = (type, value) => vectorFromArray(ids.map(value), type);
  const table = new Table({
    id: column(new Int32(), (id) => id),
    n: column(new Int32(), (id) => (group(id) === 3 || id % 17 === 0 ? null : group(id) === 5 ? 7 : id - 40)),
    x: column(new Float64(), (id) => (group(id) === 2 || id % 23 === 0 ? Number.NaN : id === 50 ? -0 : id / 4 - 12.5)),
    s: column(new Utf8(), (id) => (id % 29 === 0 ? null : `${"aéz"[group(id) % 3].repeat(100)}${group(id)}`)),
  });
  const properties = new WriterPropertiesBuilder().setMaxRowGroupSize(10).setStatisticsEnabled(statistics);
  writeFileSync(path, writeParquet(WasmTable.fromIPCStream(tableToIPC(table, "stream")), properties.build()));
  return path;
}

describe("pruning", () => {
  test("never changes which rows are kept", async () => {
    const at = workspace();
    const described = await Dataset.open(writeAwkward(at("described.parquet"), EnabledStatistics.Chunk));
    const bare = await Dataset.open(writeAwkward(at("bare.parquet"), EnabledStatistics.None));
    const pick = fc.constantFrom;
    const sign = pick("<", "<=", ">", ">=", "=", "<>");
    const number = pick("-40", "-1", "0", "7", "7.5", "19", "79", "NULL");
    const text = pick("a", "é".repeat(100), `${"é".repeat(100)}4`, `${"z".repeat(100)}8`, "zz").map(literal);
    const joined = (...parts) => fc.tuple(...parts).map((words) => `(${words.join(" ")})`);
    const { condition } = fc.letrec((tie) => ({
      condition: fc.oneof(
        { maxDepth: 2 },
        fc.oneof(
          joined(pick("n", "x", "id"), sign, number),
          joined(number, sign, pick("n", "x")),
          joined(pick("s"), sign, text),
          joined(pick("n", "x", "s"), pick("IS NULL", "IS NOT NULL")),
          joined(pick("n", "x"), pick("IN (7, 0)", "NOT IN (7, NULL)", "BETWEEN 0 AND 9", "NOT BETWEEN -50 AND 5")),
        ),
        joined(tie("condition"), pick("AND", "OR", "AND NOT", "IS NOT TRUE OR"), tie("condition")),
      ),
    }));
    // Millrace reads NaN as missing.
    const rows = `SELECT * REPLACE (nullif(x, 'nan') AS x) FROM ${literal(at("bare.parquet"))}`;
    let skipped = 0;
    await fc.assert(
      fc.asyncProperty(condition, async (where) => {
        const expected = (await query(`SELECT id FROM (${rows}) WHERE ${where} ORDER BY id`)).map(({ id }) => id);
        expect(await idsOf(described.filter(where))).toEqual(expected);
        expect(await bare.filter(where).count()).toBe(expected.length);
        skipped += (await skippedOf(described.filter(where))).rowGroups;
      }),
      { seed: 4, numRuns: 40 },
    );
    expect(skipped).toBeGreaterThan(60);
  });

  test("leaves row groups unread, and plan says how many", async () => {
    const at = workspace();
    const bytes = readFileSync(await writeEvents(at));
    writeFileSync(at("events.parquet"), bytes.fill(255, 4, 200));
    const events = await Dataset.open(at("events.parquet"));
    await expect(idsOf(events)).rejects.toThrow(/events\.parquet/);
    expect((await idsOf(events.filter("ts >= 500"))).length).toBe(5000);
    expect(await skippedOf(events.filter("year(time) = 2025"))).toEqual({ files: 0, rowGroups: 4 });
    writeFileSync(at("spec.json"), JSON.stringify(COPY));
    const { stdout } = await cli([
      "plan",
      at("events.parquet"),
      "--workflow",
      at("spec.json"),
      "--where",
      "ts >= 500",
      "--split-where",
      "last=ts > 990",
    ]);
    expect(stdout).toContain("skipped by the condition: 0 files, 2 row groups");
    expect(stdout).toContain("skipped by the transform of last: 0 files, 4 row groups");
  });

  test.each(["parquet", "csv"])("leaves folders of %s unread", async (format) => {
    const at = workspace();
    const rows =
      "SELECT i AS id, CASE WHEN i < 30 THEN DATE '2024-01-30' + i::INT // 10 END AS day FROM range(40) t(i)";
    await query(`COPY (${rows}) TO ${literal(at("days"))} (FORMAT ${format}, PARTITION_BY day)`);
    const days = await Dataset.open(at("days"));
    const february = days.filter("month(day) = 2 AND id <> 21");
    expect(await idsOf(february)).toEqual([20, 22, 23, 24, 25, 26, 27, 28, 29]);
    expect((await skippedOf(february)).files).toBe(3);
    expect(await days.filter("day IS NULL OR id = 0").count()).toBe(11);
    await days.filter("day > '2030-01-01'").toParquet(at("none"));
    expect(await readRows(at("none"))).toEqual([]);
    expect(await (await Dataset.open(at("days/day=2024-01-31"))).filter("day = '2024-01-31'").count()).toBe(10);
  });
});

describe("chosen rows", () => {
  const SPEC = {
    branches: [
      { columns: ["card"], ops: [{ op: "TargetEncoding", target: "label", kfold: 3 }] },
      { columns: ["amount"], ops: [{ op: "DifferenceLag", partitionCols: ["card"] }] },
      { columns: ["amount"], ops: [{ op: "Window", partitionCols: ["card"], orderBy: "ts", range: 9, aggs: ["sum"] }] },
      { columns: ["amount"], ops: [{ op: "Normalize" }] },
      { columns: ["id", "pair"] },
    ],
  };
  async function features(dataset, options) {
    const workflow = Workflow.fromSpec(SPEC);
    onTestFinished(() => workflow.dispose());
    await workflow.fit(dataset);
    await workflow.transform(dataset).toParquet(options.out, { shuffle: 3, files: 1 });
    return readRows(options.out);
  }

  test("behave as a copy of them does, however they are cut into tasks", async () => {
    const at = workspace();
    const events = await Dataset.open(await writeEvents(at));
    const choose = (dataset) => dataset.split({ a: 0.7, b: 0.3, seed: 1 }).a.filter("ts BETWEEN 300 AND 700");
    const where = "amount > 30 OR id BETWEEN 4000 AND 6200";
    await writeQuery(at("copy.parquet"), `FROM (${EVENTS}) WHERE ${where}`);
    await choose(await Dataset.open(at("copy.parquet"))).toParquet(at("copied"));
    const expected = await features(await Dataset.open(at("copied")), { out: at("expected") });
    expect(await features(choose(events.filter(where)), { out: at("whole") })).toEqual(expected);
    tune({ taskRows: 700 });
    expect(await features(choose(events.filter(where)), { out: at("cut") })).toEqual(expected);
  });

  test("cost a bit for each row in scratch", async () => {
    const at = workspace();
    const { train } = (await Dataset.open(await writeEvents(at))).split({ train: 0.9, valid: 0.1 });
    expect((await train.toParquet(at("out"))).spilledBytes).toBe(10_000 / 8);
  });

  test("are counted, and their columns selected", async () => {
    const events = await Dataset.open(await writeEvents(workspace()));
    expect(await events.count()).toBe(10_000);
    const few = events.filter("card = 2").select("amount", { type: "numeric", except: ["ts", "label", "card"] });
    expect(await few.head(2)).toEqual([
      { amount: 37, id: 1 },
      { amount: 20, id: 6 },
    ]);
    const workflow = Workflow.fromSpec({ ...COPY, before: [{ op: "Filter", where: "id < 50" }] });
    onTestFinished(() => workflow.dispose());
    await workflow.fit(few);
    expect(await workflow.transform(few).count()).toBe(10);
    expect(await workflow.transform(few).filter("id > 40").count()).toBe(2);
    expect(await idsOf(Dataset.fromRows([{ id: 1 }, { id: 2 }]).filter("ID > 1"))).toEqual([2]);
  });

  test("can be added to a fit one condition at a time", async () => {
    const at = workspace();
    const events = await Dataset.open(await writeEvents(at));
    const first = Workflow.fromSpec({ branches: [{ columns: ["card"], ops: [{ op: "Categorify" }] }] });
    await first.fit(events.filter("ts < 100"));
    await first.save(at("saved"));
    await first.dispose();
    const workflow = await Workflow.load(at("saved"));
    onTestFinished(() => workflow.dispose());
    expect((await workflow.update(events.filter("ts < 100"))).rows).toBe(0);
    expect((await workflow.update(events.filter("ts >= 100"))).rows).toBe(9000);
  });

  test("stay out of fold if they are the fit's, and otherwise get a warning", async () => {
    const at = workspace();
    await query(`COPY (SELECT card, label, ts FROM (${EVENTS})) TO ${literal(at("events.csv"))}`);
    const events = await Dataset.open(at("events.csv"));
    const workflow = Workflow.fromSpec({ branches: [SPEC.branches[0]] });
    onTestFinished(() => workflow.dispose());
    const outcomeOf = async (dataset) => {
      const { targetEncoding, warnings } = await workflow.transform(dataset).toParquet(at("out"), { overwrite: true });
      return [targetEncoding.rule, warnings.length];
    };
    await workflow.fit(events.filter("ts < 800"));
    expect(await outcomeOf(events.filter("ts < 800"))).toEqual(["out of fold", 0]);
    expect(await outcomeOf(events.filter("ts >= 800"))).toEqual(["all folds", 0]);
    expect(await outcomeOf(events)).toEqual(["all folds", 1]);
    for (const overlapping of ["ts < 300", "ts >= 799", "card = 2", "800 > ts"])
      expect(await outcomeOf(events.filter(overlapping)), overlapping).toEqual(["all folds", 1]);
    const parts = await workflow
      .transform(events)
      .toParquet(at("parts"), { split: { train: "ts < 700", valid: "true" } });
    expect(parts.warnings).toEqual([expect.stringContaining("chosen differently")]);
    const halves = (seed) => events.split({ a: 0.5, b: 0.5, seed });
    await workflow.fit(halves(1).a);
    expect(await outcomeOf(halves(1).b)).toEqual(["all folds", 0]);
    expect(await outcomeOf(halves(2).b)).toEqual(["all folds", 1]);
    await workflow.fit(events.filter("card = 0"));
    await workflow.update(events.filter("card = 1"));
    for (const card of [0, 1]) expect(await outcomeOf(events.filter(`card = ${card}`))).toEqual(["out of fold", 0]);
    expect(await outcomeOf(events.filter("card = 2"))).toEqual(["all folds", 0]);
    expect(await outcomeOf(events.filter("card IN (1, 2)"))).toEqual(["all folds", 1]);
    await workflow.fit(events);
    expect(await outcomeOf(events.filter("ts < 800"))).toEqual(["all folds", 1]);
  });

  test("go to the first part whose condition is true, or to none", async () => {
    const at = workspace();
    const events = await Dataset.open(await writeEvents(at));
    const split = { low: "CASE WHEN id <> 1 THEN id END < 3 -- but not 1", high: "id < 5" };
    const { low, high } = events.split(split);
    expect([await idsOf(low), await idsOf(high)]).toEqual([
      [0, 2],
      [1, 3, 4],
    ]);
    await events.toParquet(at("out"), { split, partitionBy: "label" });
    expect(await idsOf(await Dataset.open(at("out/high")))).toEqual([1, 4, 3]);
  });

  describe("run --fit-on", () => {
    async function run(at, spec, ...flags) {
      writeFileSync(at("spec.json"), JSON.stringify(spec));
      const input = await writeEvents(at);
      return cli(["run", input, "--workflow", at("spec.json"), "--out", at("out"), "--save", at("saved"), ...flags]);
    }
    const BY_TIME = ["--split-where", "train=ts < 800", "--split-where", "valid=ts >= 800"];

    test("fits on one part, whose targets stay out of fold, and lets the next look back at it", async () => {
      const at = workspace();
      const spec = { ...SPEC, before: [{ op: "Filter", where: "card = 1" }] };
      const { status, stderr } = await run(at, spec, ...BY_TIME, "--fit-on", "train");
      expect([status, stderr]).toEqual([0, expect.not.stringContaining("warning")]);
      const workflow = Workflow.fromSpec(spec);
      onTestFinished(() => workflow.dispose());
      const events = await Dataset.open(at("events.parquet"));
      await workflow.fit(events.filter("ts < 800"));
      await workflow.transform(events.filter("ts < 800")).toParquet(at("train"));
      await workflow.transform(events).filter("id >= 8000").toParquet(at("valid"));
      for (const part of ["train", "valid"]) expect(await readRows(at("out", part))).toEqual(await readRows(at(part)));
    });

    test("gives the fitted part its own folds and the history of all parts", async () => {
      const at = workspace();
      const train = "ts >= 300 AND id % 3 > 0";
      const [encoding, lag, window, , ids] = SPEC.branches;
      const before = [{ op: "Filter", where: "id % 11 > 0" }];
      const flags = ["--split-where", `train=${train}`, "--split-where", "valid=ts >= 300", "--fit-on", "train"];
      const { stdout } = await run(at, { before, branches: [encoding, lag, window, ids] }, ...flags, "--json");
      const events = await Dataset.open(at("events.parquet"));
      const outOfFoldRows = await events.filter(train).count();
      expect(JSON.parse(stdout)).toMatchObject({
        warnings: [],
        targetEncoding: { rule: "both", outOfFoldRows, allFoldsRows: 7000 - outOfFoldRows },
      });
      async function outputOf(branches, dataset) {
        const workflow = Workflow.fromSpec({ before, branches });
        onTestFinished(() => workflow.dispose());
        await workflow.fit(dataset);
        await workflow
          .transform(dataset)
          .filter("id >= 3000 AND id % 3 > 0")
          .toParquet(at("some"), { overwrite: true });
        return readRows(at("some"));
      }
      const encoded = await outputOf([encoding, ids], events.filter(train));
      const expected = (await outputOf([lag, window, ids], events)).map((row, place) => ({
        ...row,
        ...encoded[place],
      }));
      expect(await readRows(at("out/train"))).toEqual(expected);

      tune(SPILL_EVERYTHING);
      const saved = await Workflow.load(at("saved"));
      onTestFinished(() => saved.dispose());
      await saved.transform(events).toParquet(at("spilled"), { split: { train } });
      expect(await readRows(at("spilled/train"))).toEqual(expected);
    });

    test.each([
      [[], 1],
      [["--split-by", "label"], 1],
      [["--split-by", "card"], 0],
    ])("warns of a random split %j that cuts windows", async (flags, count) => {
      const spec = { branches: [SPEC.branches[2]] };
      const { stdout } = await run(workspace(), spec, "--split", "a=0.6,b=0.4", "--fit-on", "a", "--json", ...flags);
      expect(JSON.parse(stdout).warnings).toEqual(Array(count).fill(expect.stringContaining("transformed alone")));
    });

    test("lets a window see rows that are in no part", async () => {
      const at = workspace();
      const spec = { branches: [{ columns: ["id"], ops: [{ op: "Window", orderBy: "id", aggs: ["count"] }] }] };
      await run(at, spec, "--split-where", "late=id >= 9999");
      expect((await readRows(at("out/late"))).map((row) => Number(row.id_count_all))).toEqual([9999]);
    });

    test("draws shares from the input's rows", async () => {
      const at = workspace();
      const spec = { before: [{ op: "Filter", where: "card = 1" }], branches: [{ columns: ["id"] }] };
      await run(at, spec, "--split", "a=0.5,b=0.5", "--fit-on", "a");
      const { a } = (await Dataset.open(at("events.parquet"))).split({ a: 0.5, b: 0.5 });
      expect(await idsOf(await Dataset.open(at("out/a")))).toEqual(await idsOf(a.filter("card = 1")));
    });

    test.each([
      [["--split-where", "train=ts < 0", "--fit-on", "train"], /--fit-on: the part "train" has no rows/],
      [[...BY_TIME, "--fit-on", "trian"], /--fit-on: .*Did you mean "train"/],
      [["--fit-on", "train"], /--fit-on names a part of a split/],
      [["--split-where", "ts <= 5"], /--split-where.*a name of its own/],
      [["--split-where", "a=tz < 5"], /split "a".*no column "tz"/],
      [["--where", "ts + 1"], /--where: It must be a condition/],
    ])("refuses %j", async (flags, message) => {
      const { status, stderr } = await run(workspace(), COPY, ...flags);
      expect([status, stderr]).toEqual([2, expect.stringMatching(message)]);
    });
  });
});
