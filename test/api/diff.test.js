import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

const branch = (column, ...ops) => ({ columns: [column], ops });
const rowsOf = (users, price = 1) => Dataset.fromRows([...users].map((user, at) => ({ user, price: price * at })));

async function saved(folder, branches, dataset) {
  const workflow = Workflow.fromSpec({ branches });
  await workflow.fit(dataset);
  await workflow.save(folder);
  return workflow;
}

async function diff(at, ...flags) {
  const { status, stdout, stderr } = await cli(["diff", at("old"), at("new"), "--json", ...flags]);
  expect(stderr).toBe("");
  return { status, ...JSON.parse(stdout) };
}

const USUAL = [branch("user", { op: "Categorify" }), branch("price", { op: "Normalize" })];

test("an update keeps ids, and a refit moves them", async () => {
  const at = workspace();
  const workflow = await saved(at("old"), USUAL, rowsOf("aaabbc"));
  expect(await cli(["diff", at("old"), at("old")])).toMatchObject({
    status: 0,
    stdout: expect.stringContaining("the same"),
  });

  await workflow.update(rowsOf("ddbb"));
  await workflow.save(at("new"));
  expect(await diff(at)).toMatchObject({
    status: 0,
    ids: [{ column: "user", kept: 3, added: { count: 1, examples: [{ value: "d", after: 6 }] } }],
    statistics: [{ statistic: 'Normalize of "price"', before: { mean: 2.5 }, after: { mean: 2.1 } }],
    outputs: [{ column: "user", after: expect.stringContaining("embedding 7 x 16") }],
    specChanged: false,
  });

  await saved(at("refit"), USUAL, rowsOf("bbbaad", 2));
  const { status, stdout } = await cli(["diff", at("old"), at("refit")]);
  expect(status).toBe(1);
  expect(stdout).toContain(`
  user: 2 moved, 1 added, 1 went, 0 kept
    moved: "b" 4 → 3, "a" 3 → 4
    added: "d" 5
    went: "c" 5`);
  expect(stdout).toContain("mean 2.5 → 5");
});

test.each([
  ["places", [{ op: "OneHot" }], [{ op: "OneHot" }], { kind: "places", kept: 0, moved: { count: 2 } }],
  ["hashes", [{ op: "HashBucket", numBuckets: 4 }], [{ op: "HashBucket", numBuckets: 5 }], { moved: { count: 4 } }],
  [
    "hashes that feed a step",
    ...[4, 5].map((numBuckets) => [{ op: "HashBucket", numBuckets }, { op: "LogOp" }]),
    { column: 'HashBucket of "user"', moved: { count: 4 } },
  ],
  ["ids that are gone", [{ op: "LabelEncode" }], [], { removed: { count: 2 } }],
  ["shifted ids", [{ op: "LabelEncode" }], [{ op: "Categorify" }], { moved: { count: 2 } }],
  [
    "ids that feed a step",
    ...Array(2).fill([{ op: "Categorify" }, { op: "LogOp" }]),
    { column: 'Categorify of "user"', moved: { count: 2 } },
  ],
])("it notices %s", async (_, before, after, found) => {
  const at = workspace();
  await saved(at("old"), [branch("user", ...before)], rowsOf("aab"));
  await saved(at("new"), [branch("user", ...after)], rowsOf("abb"));
  expect(await diff(at)).toMatchObject({ status: 1, ids: [found] });
});

test("Bucketize's ids go when its boundaries move, and an update leaves them", async () => {
  const at = workspace();
  const numbers = (...all) => Dataset.fromRows(all.map((x) => ({ x })));
  const buckets = { op: "Bucketize", quantiles: 3 };
  const branches = [branch("x", buckets), branch("x", buckets, { op: "LogOp" }, { op: "Rename", name: "log" })];
  const workflow = await saved(at("old"), branches, numbers(0, 1, 2, 9));
  await saved(at("new"), branches, numbers(0, 1, 5, 9));
  const changes = {
    kind: "ranges",
    kept: 1,
    removed: { count: 2, examples: [{ value: "[1, 2)", before: 1 }, { value: "[2, ∞)" }] },
    added: { count: 2 },
  };
  const ids = ["x", 'Bucketize of "x"'].map((column) => ({ column, ...changes }));
  expect(await diff(at)).toMatchObject({ status: 1, ids });

  await workflow.update(numbers(100, 200));
  await workflow.save(at("old2"));
  expect(await cli(["diff", at("old"), at("old2")])).toMatchObject({ status: 0 });
});

test("a quantile is compared by its value, though the values around it are the same", async () => {
  const at = workspace();
  const clipped = [branch("x", { op: "Clip", quantiles: [0, 0.25] })];
  await saved(at("old"), clipped, Dataset.fromRows([0, 8].map((x) => ({ x }))));
  await saved(at("new"), clipped, Dataset.fromRows([0, 8, 8].map((x) => ({ x }))));
  expect(await diff(at)).toMatchObject({ status: 0, statistics: [{ before: [0, 2], after: [0, 4] }] });
});

test("branches are matched by their columns, wherever they stand", async () => {
  const at = workspace();
  await saved(at("old"), USUAL, rowsOf("aab"));
  await saved(at("new"), USUAL.toReversed(), rowsOf("aab"));
  expect(await diff(at)).toMatchObject({ status: 0, statistics: [], outputs: [], reordered: true, specChanged: true });
  expect(await cli(["diff", at("old"), at("none")])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("none"),
  });
});

test.each([
  ["keys of two widths", 3000, ["::INT", "::BIGINT"], []],
  ["a vocabulary that is held in parts", 70_000, Array(2).fill(" || repeat('x', 1000)"), ["--memory", "256MiB"]],
])("its counts are DuckDB's for %s", async (_, size, suffixes, flags) => {
  const at = workspace();
  const keys = [
    `FROM range(${size}) t(i)`,
    `FROM range(${size + 50}) t(i) WHERE i NOT BETWEEN ${size - 900} AND ${size - 800}`,
  ];
  const ranked = [];
  for (const [side, name] of ["old", "new"].entries()) {
    const sql = `SELECT (1000000 + i)${suffixes[side]} AS key ${keys[side]}`;
    await saved(
      at(name),
      [branch("key", { op: "Categorify" })],
      await Dataset.open(await writeQuery(at(`${name}.parquet`), sql)),
    );
    ranked.push(`(SELECT i, row_number() OVER (ORDER BY i) AS id ${keys[side]})`);
  }
  const [expected] = await query(`SELECT count_if(a.id = b.id)::INT AS kept, count_if(a.id <> b.id)::INT AS moved,
    count_if(a.id IS NULL)::INT AS added, count_if(b.id IS NULL)::INT AS removed FROM ${ranked[0]} a FULL JOIN ${ranked[1]} b USING (i)`);
  const [{ kept, moved, added, removed }] = (await diff(at, ...flags)).ids;
  expect({ kept, moved: moved.count, added: added.count, removed: removed.count }).toEqual(expected);
});
