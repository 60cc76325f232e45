import { createHash } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { writeSavedDocument } from "@millrace/ops";
import { categorify, fillMissing, hashBucket, logOp, normalize, normalizeMinMax, select, Workflow } from "millrace";
import { Workflow as PortableWorkflow } from "millrace/runtime";
import { describe, expect, test } from "vitest";
import { readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";
import { column, fileOf, fitted, plain, prepared, savedFiles } from "./helpers.js";

const encoded = (options) => select("x").pipe(categorify(options));
const repeated = (counts) => Object.entries(counts).flatMap(([value, count]) => Array(count).fill(value));

describe("transformRow", () => {
  test("takes 64-bit integers as numbers, bigints or digits, but not once they have been rounded", async () => {
    const workflow = await prepared(
      [encoded(), select("y")],
      "SELECT x, x AS y FROM (SELECT unnest([-5, 9007199254740993, 9007199254740992]) AS x)",
    );
    for (const x of [-5, -5n, "-5"]) expect(workflow.transformRow({ x, y: x })).toEqual({ x: 3, y: -5 });
    for (const x of [9007199254740993n, "9007199254740993"])
      expect(workflow.transformRow({ x, y: x })).toEqual({ x: 5, y: 9007199254740993n });
    expect(() => workflow.transformRow({ x: 2 ** 53, y: 1 })).toThrow(/Field "x".*lost digits/);
  });

  test("names the field that is absent or wrong, and serves the next row as before", async () => {
    const workflow = await prepared(select("*"), "SELECT 1::TINYINT AS n, 'a' AS s, [1.5::DOUBLE] AS l");
    const good = { n: null, s: "é".repeat(300), l: [1, null] };
    for (const [change, message] of [
      [{ n: undefined }, /Field "n" is absent/],
      [{ n: "many" }, /Field "n" is the text "many", but must be/],
      [{ s: 7 }, /Field "s" is 7, but must be string/],
      [{ l: [1, "two"] }, /Field "l\[1\]" is the text "two"/],
    ]) {
      expect(() => workflow.transformRow({ ...good, ...change })).toThrow(message);
      expect(() => workflow.transformRows([good, { ...good, ...change }])).toThrow(/^Row 1: Field/);
      expect(workflow.transformRow({ ...good, extra: 1 })).toEqual(good);
    }
    for (const n of [128, 1.5]) expect(workflow.transformRow({ ...good, n })).toEqual({ ...good, n });
    expect(() => workflow.transformRow([good])).toThrow(/must be an object/);
    expect(workflow.transformRows([])).toEqual([]);
  });

  test("keeps every digit of times and decimals, with and without Node", async () => {
    const sql = `SELECT TIMESTAMP '1969-12-31 23:59:59.000007' AS t, DATE '2024-02-29' AS d, -0.05::DECIMAL(30, 2) AS m,
      1.5::DECIMAL(4, 1) AS small, 4294967295::UINTEGER AS u, 18446744073709551615::UBIGINT AS big`;
    const row = {
      t: "1969-12-31T23:59:59.000007Z",
      d: new Date("2024-02-29"),
      m: "-0.05",
      small: "1.5",
      u: 2 ** 32 - 1,
      big: 2n ** 64n - 1n,
    };
    const workflow = await fitted(select("*").pipe(categorify()), sql);
    const saved = workspace()("saved");
    await workflow.save(saved);
    for (const server of [workflow, await PortableWorkflow.load(savedFiles(saved))]) {
      await server.prepare();
      for (const [name, id] of Object.entries(server.transformRow(row)))
        expect([id, server.inverse(name, id)]).toEqual([3, row[name]]);
    }
  });

  test.each([
    {},
    { numBuckets: 5, maxSize: 9 },
    { singleTable: true, numBuckets: 3 },
    { singleTable: true, freqThreshold: 4, dtype: "int16" },
    { encodeType: "combo", numBuckets: 4 },
    { vocabs: { a_b: ["k2", "k0"] }, singleTable: true },
  ])("agrees with batch on null and unseen values under %j", async (options) => {
    const rows = (keys) =>
      `SELECT 'k' || nullif(i % ${keys}, 3) AS a, 'k' || nullif(i * i % ${keys}, 1) AS b, nullif(i % ${keys}, 2) AS c FROM range(30) t(i)`;
    const apply = await fileOf(rows(13));
    const branch = select(["a", "b"], "c").pipe(categorify(options));
    const batch = await runWorkflow(branch, await fileOf(rows(8)), apply, { threads: 1 });
    await batch.workflow.prepare();
    expect((await readRows(apply)).map((row) => batch.workflow.transformRow(row))).toEqual(plain(batch.rows));
  });

  test("needs no input that the workflow does without", async () => {
    const workflow = (await fitted([encoded(), select("label")], "SELECT 'a' AS x, 1 AS label")).without("label");
    expect(() => workflow.transformRow({ x: "a" })).toThrow(/await workflow.prepare\(\)/);
    await workflow.prepare();
    expect(workflow.transformRow({ x: "a" })).toEqual({ x: 3 });
  });
});

describe("prepare", () => {
  test("reads a vocabulary of a million entries once", async () => {
    const saved = workspace()("saved");
    await (await fitted(encoded(), "SELECT range * 7 AS x FROM range(1000000)")).save(saved);
    const workflow = await Workflow.load(saved);
    await workflow.prepare();
    rmSync(saved, { recursive: true });
    await workflow.prepare();
    for (let rank = 0; rank < 1e6; rank += 1000) expect(workflow.transformRow({ x: rank * 7 }).x).toBe(3 + rank);
  });

  test("refuses tables beyond the limit before it reads them, and says what would do", async () => {
    const at = workspace();
    await (await fitted(encoded(), column(["a"]))).save(at());
    const { checksum: _stale, ...document } = JSON.parse(readFileSync(at("workflow.json"), "utf8"));
    Object.values(document.statistics)[0].table.rows = 20e6;
    const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
    writeFileSync(at("workflow.json"), writeSavedDocument(document, sha256));
    const workflow = await Workflow.load(at(), { memory: "256MiB" });
    await expect(workflow.prepare()).rejects.toMatchObject({ code: "memory", message: /--memory \d+MiB/ });
    await expect(workflow.vocabulary("x")).rejects.toThrow(/limit: \d+/);
  });
});

describe("vocabulary and inverse", () => {
  test("count nulls only where there are some", async () => {
    const numbers = await fitted(encoded(), column(Array(10).fill([9, 4, 7, 4, 2]).flat()));
    expect(await numbers.vocabulary("x", { limit: 2 })).toEqual({
      size: 4,
      values: [4, 2],
      counts: [20, 10],
      ids: [3, 4],
      nullCount: 0,
      outOfVocabularyCount: 0,
    });
    const trees = await fitted(
      encoded(),
      column([...repeated({ elm: 5, oak: 3, "red pine": 2 }), ...Array(5).fill(null)]),
    );
    expect(await trees.vocabulary("x")).toMatchObject({
      values: ["elm", "oak", "red pine"],
      ids: [3, 4, 5],
      nullCount: 5,
    });
  });

  test("give the entries of vocabs in their own order", async () => {
    const workflow = await prepared(encoded({ vocabs: { x: ["z", "a"] } }), column(["a"]));
    expect(await workflow.vocabulary("x")).toMatchObject({ values: ["z", "a"], counts: [0, 0], ids: [3, 4] });
    expect(workflow.inverse("x", 3)).toBe("z");
  });

  test("agree with the encoded data under a size cap", async () => {
    const workflow = await prepared(encoded({ maxSize: 5 }), column(repeated({ A: 5, B: 4, C: 2, D: 1, E: 1 })));
    expect(await workflow.vocabulary("x")).toMatchObject({
      values: ["A", "B"],
      counts: [5, 4],
      outOfVocabularyCount: 4,
    });
    expect(workflow.transformRows([..."ABCDE"].map((x) => ({ x }))).map(({ x }) => x)).toEqual([3, 4, 2, 2, 2]);
    expect(workflow.inverse("x", [3, 4n, 2, 1, 0, null])).toEqual(["A", "B", null, null, null, null]);
    expect(() => workflow.inverse("x", 5)).toThrow(/5 is not an id of "x"/);
    expect(() => workflow.inverse("y", 3)).toThrow(/no output "y"/);
  });

  test("undo scaling, give tuples their parts, and refuse a hash", async () => {
    const workflow = await prepared(
      [
        select("x").pipe(fillMissing(), logOp(), normalize()),
        select("y").pipe(normalizeMinMax()),
        select(["x", "s"]).pipe(categorify({ encodeType: "combo" })),
        select("s").pipe(hashBucket({ numBuckets: 4 })),
      ],
      "SELECT range AS x, range * 10 AS y, 'k' || range AS s FROM range(9)",
    );
    const row = workflow.transformRow({ x: 7, y: 25, s: "k7" });
    expect(workflow.inverse("x", row.x)).toBeCloseTo(7, 4);
    expect(workflow.inverse("y", row.y)).toBe(25);
    expect(workflow.inverse("x_s", row.x_s)).toEqual([7, "k7"]);
    expect(() => workflow.inverse("s", row.s)).toThrow(/HashBucket.*cannot be undone/);
    await expect(workflow.vocabulary("y")).rejects.toThrow(/"y" has no vocabulary/);
  });
});
