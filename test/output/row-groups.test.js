// How the output's columns are divided among row groups and stages.
import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { literal, parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

const differences = (ours, theirs) =>
  query(`(FROM ${ours} EXCEPT ALL FROM ${theirs}) UNION ALL (FROM ${theirs} EXCEPT ALL FROM ${ours})`);
const piecesIn = ({ stages }) => stages.find(({ name }) => name.endsWith("encode columns"))?.tasks ?? 0;

test("small input row groups are joined into large ones, even under a tight limit", async () => {
  const at = workspace();
  const columns = Array.from({ length: 12 }, (_, column) => `hash(i, ${column}) AS c${column}`);
  const input = await writeQuery(at("in.parquet"), `SELECT ${columns} FROM range(262144) t(i)`, "ROW_GROUP_SIZE 8192");
  const report = await (await Dataset.open(input)).toParquet(at("out"), { memory: "256MiB", threads: 2 });
  const sizes = await query(
    `SELECT DISTINCT row_group_num_rows::INT AS rows FROM parquet_metadata(${literal(at("out/*.parquet"))})`,
  );
  expect(sizes).toEqual([{ rows: 131072 }]);
  expect(piecesIn(report)).toBe(0);
  expect(await differences(parquet(at("out")), parquet(input))).toEqual([]);
});

test("whole rows of many columns fill their row groups, however many dictionaries that would take", async () => {
  const at = workspace();
  const kinds = [
    (column) => `hash(i, ${column}) / 7`,
    (column) => `nullif(hash(i, ${column}) % 9, 4)::INT`,
    (column) =>
      `CASE WHEN i = 5000 AND ${column} = 2 THEN repeat('x', 300000) ELSE 'w' || hash(i, ${column}) % 2000 END`,
    (column) => `range((hash(i, ${column}) % 3)::INT)`,
  ];
  const columns = Array.from({ length: 200 }, (_, column) => `${kinds[column % 4](column)} AS c${column}`);
  const input = await writeQuery(at("in.parquet"), `SELECT ${columns} FROM range(8000) t(i)`);
  await (await Dataset.open(input)).toParquet(at("out"), { shuffle: 1, memory: "256MiB", threads: 1 });
  const [{ groups }] = await query(
    `SELECT sum(num_row_groups)::INT AS groups FROM parquet_file_metadata(${literal(at("out/*.parquet"))})`,
  );
  expect(groups).toBeLessThan(6);
  expect(await differences(parquet(at("out")), parquet(input))).toEqual([]);
});

test("the row groups that DuckDB writes are joined, into the same files on any number of threads", async () => {
  const at = workspace();
  const input = await writeQuery(at("in.parquet"), "SELECT (i % 1000)::INT AS x FROM range(32 * 122880) t(i)");
  for (const threads of [1, 4]) {
    await (await Dataset.open(input)).toParquet(at(`${threads}`), { threads });
    const files = literal(at(`${threads}/*.parquet`));
    const sizes = await query(`SELECT row_group_num_rows::INT AS rows FROM parquet_metadata(${files})`);
    expect(sizes).toEqual(Array(8).fill({ rows: 4 * 122880 }));
  }
});

test("a column that lies among those of a join is written with them, and not through scratch", async () => {
  const at = workspace();
  const input = await writeQuery(
    at("in.parquet"),
    "SELECT i % 100 AS k, i AS t, (i % 7)::INT AS x FROM range(50000) t(i)",
  );
  const table = await writeQuery(at("side.parquet"), "SELECT i % 100 AS k, 7 * i AS t, i AS v FROM range(5000) t(i)");
  const workflow = Workflow.fromSpec({
    branches: [{ columns: ["*"], ops: [{ op: "JoinExternal", table, on: "k", asOf: "t" }] }],
  });
  const dataset = await Dataset.open(input);
  await workflow.fit(dataset);
  expect(piecesIn(await workflow.transform(dataset).toParquet(at("out")))).toBe(0);
  const expected = `(SELECT a.*, v FROM ${parquet(input)} a ASOF LEFT JOIN ${parquet(table)} b USING (k, t))`;
  expect(await differences(parquet(at("out")), expected)).toEqual([]);
});

test("a column with a long tail of single values keeps its dictionary", async () => {
  const at = workspace();
  const key = "CASE WHEN hash(i) % 100 < 55 THEN i ELSE hash(i, 1) % 200 END";
  const sql = `SELECT md5((${key})::VARCHAR) AS name, hash(${key}) AS id FROM range(30000) t(i)`;
  const input = await writeQuery(at("in.parquet"), sql, "DICTIONARY_SIZE_LIMIT 30000");
  const dataset = await Dataset.open(input);
  await dataset.toParquet(at("out"));
  const chunks = await query(`SELECT encodings FROM parquet_metadata(${literal(at("out/*.parquet"))})`);
  expect(chunks).toEqual(Array(2).fill({ encodings: expect.stringContaining("DICTIONARY") }));
});
