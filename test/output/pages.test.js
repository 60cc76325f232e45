// The writer cuts large batches into steps, and takes a shorter way for lists of scalars.
import { statSync } from "node:fs";
import { expect, test } from "vitest";
import { layOutField } from "../../packages/formats/dist/parquet/schema.js";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";

const list = (length, element) => `list_transform(range((${length})::INT), lambda j: ${element})`;

test.each([
  ["short lists, some empty or missing", `if(hash(i) % 9 = 0, NULL, ${list("hash(i) % 4", "i + j")})`],
  ["missing elements", `if(i % 50 = 0, NULL, ${list("hash(i) % 37", "nullif((i + j) % 5, 0)")})`],
  ["only empty lists", list("0", "j")],
  ["one list of a million among short ones", list("if(i = 77, 1000000, i % 2)", "j % 3 = 0")],
  ["more strings than a step takes", list("hash(i) % 20", "nullif('tag ' || (i + j) % 900, 'tag 1')")],
  ["a list in a struct", `if(i % 7 = 0, NULL, {a: i, b: if(i % 5 = 0, NULL, ${list("i % 3", "j")})})`],
  ["structs in a list", list("i % 4", "if(j = 1, NULL, {a: i, b: 'x' || j})")],
  ["lists in a list", list("i % 3", "if(i % 11 = 0, NULL, range(j + i % 2))")],
])("a column with %s is copied as DuckDB wrote it", async (_case, sql) => {
  const input = await writeQuery(workspace()("in.parquet"), `SELECT i, ${sql} AS x FROM range(40000) t(i)`);
  // The sort hands the writer its largest batches.
  const spec = { branches: [{ columns: ["i", "x"], ops: [{ op: "Sort", by: ["i"] }] }] };
  const { out } = await runWorkflow(spec, input);
  const same = `SELECT count(*)::INT AS n FROM ${parquet(input)} a JOIN ${parquet(out)} b USING (i)
    WHERE a.x IS NOT DISTINCT FROM b.x`;
  expect(await query(same)).toEqual([{ n: 40_000 }]);
});

test("strings that repeat keep their dictionary, however many come in one batch", async () => {
  const sql = "SELECT (hash(i) % 7)::INT AS a, (hash(i + 1) % 7)::INT AS b FROM range(300000) t(i)";
  const ops = [{ op: "Derive", name: "pair", expr: "concat('the first is ', a, ' and the second ', b)" }];
  const input = await writeQuery(workspace()("in.parquet"), sql, "ROW_GROUP_SIZE 300000");
  const { out } = await runWorkflow({ branches: [{ columns: ["a"], ops }] }, input);
  const [{ file }] = await query(`SELECT filename AS file FROM ${parquet(out)} LIMIT 1`);
  expect(statSync(file).size).toBeLessThan(300_000);
});

test.each([3000, 7000, 30_000])("in %i rows of wide floats, only those that repeat get a dictionary", async (rows) => {
  // In a small row group, even values of which half are distinct keep it.
  const drawnFrom = rows < 8192 ? 0.7 * rows : 0.1 * rows;
  const columns = { distinct: "hash(i) / 7", repeated: `hash(i) % ${Math.round(drawnFrom)} / 7`, runs: "i // 20 / 7" };
  const others = Array.from({ length: 130 }, (_, at) => `i % 3 AS c${at}`);
  const sql = `SELECT ${Object.entries(columns).map(([name, value]) => `${value} AS "${name}"`)}, ${others} FROM range(${rows}) t(i)`;
  const input = await writeQuery(workspace()("in.parquet"), sql, "DICTIONARY_SIZE_LIMIT 0");
  const { out } = await runWorkflow({ branches: [{ columns: ["*"] }] }, input);
  const chunks = await query(
    `SELECT path_in_schema AS name FROM parquet_metadata('${out}/*.parquet')
     WHERE encodings LIKE '%DICTIONARY%' AND column_id < 3 GROUP BY name ORDER BY name`,
  );
  expect(chunks.map(({ name }) => name)).toEqual(["repeated", "runs"]);
});

test("a column too deep for its levels is refused by name", () => {
  const nested = (depth) => (depth === 0 ? { kind: "int32" } : { kind: "list", element: nested(depth - 1) });
  expect(layOutField({ name: "deep", type: nested(127) }).leaves[0].maxDefinition).toBe(255);
  expect(() => layOutField({ name: "deep", type: nested(128) })).toThrow(/"deep" is nested too deeply/);
});
