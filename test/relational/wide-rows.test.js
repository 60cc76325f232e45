import { Dataset } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";
import { branch, draw } from "./support.js";

const TYPES = ["INTEGER", "DOUBLE", "BIGINT", "FLOAT", "BOOLEAN", "TINYINT", "UINTEGER", "DOUBLE", "VARCHAR", "BIGINT"];
const TUNINGS = [{}, { tableBytes: 64 << 10, taskRows: 170, fanIn: 3 }];

/** Enough fixed-width columns to travel as records, with the keys and some strings among them. */
function writeWide(path) {
  const columns = Array.from({ length: 160 }, (_, at) => {
    const value = `${draw(at, 1, 100)}::${TYPES[at % TYPES.length]}`;
    return `${at % 3 ? `CASE WHEN ${draw(at, 2, 50)} > 0 THEN ${value} END` : value} AS c${at}`;
  });
  return writeQuery(path, `SELECT ${columns}, i, i % 3 AS part FROM range(500) t(i)`);
}

test.each(TUNINGS)("wide rows are sorted and grouped as DuckDB does it, with %j", async (tuning) => {
  tune(tuning);
  const data = await writeWide(workspace()("data.parquet"));
  const sort = { op: "Sort", by: ["c41", "c8"], ascending: [false, true] };
  expect((await runWorkflow(branch(["*"], sort), data)).rows).toEqual(
    await query(`FROM ${parquet(data)} ORDER BY c41 DESC NULLS LAST, c8 NULLS LAST, i`),
  );
  const names = Array.from({ length: 40 }, (_, at) => `c${at}`);
  const lists = { op: "Groupby", groupbyCols: ["c90"], aggs: Object.fromEntries(names.map((name) => [name, "list"])) };
  const listed = names.map((name) => `list(${name} ORDER BY i) AS ${name}_list`);
  expect((await runWorkflow(branch(["c90", ...names], lists), data)).rows).toEqual(
    await query(`SELECT c90, ${listed} FROM ${parquet(data)} GROUP BY c90 ORDER BY c90`),
  );
});

test.each(TUNINGS)(
  "wide rows stay whole, and are shuffled and partitioned as narrow ones are, with %j",
  async (tuning) => {
    tune(tuning);
    const at = workspace();
    const data = await writeWide(at("data.parquet"));
    const narrow = await writeQuery(at("narrow.parquet"), `SELECT i FROM ${parquet(data)}`);
    await (await Dataset.open(data)).toParquet(at("wide"), { shuffle: 3 });
    await (await Dataset.open(narrow)).toParquet(at("narrow"), { shuffle: 3 });
    const rows = await query(`FROM ${parquet(data)}`);
    expect(await readRows(at("wide"))).toEqual((await readRows(at("narrow"))).map(({ i }) => rows[i]));
    await (await Dataset.open(data)).toParquet(at("parts"), { partitionBy: ["part"] });
    expect(await query(`FROM '${at("parts")}/*/*.parquet' ORDER BY i`)).toEqual(rows);
  },
);
