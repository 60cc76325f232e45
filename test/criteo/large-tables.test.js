import { readdirSync } from "node:fs";
import { categorify, Dataset, normalize, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

const ROWS = `SELECT (i * 7 % 11)::INT AS few, (hash(i) % 400000)::INT AS many, i / 7 AS number FROM range(400000) t(i)`;
const branches = [select("few", "many").pipe(categorify()), select("number").pipe(normalize())];

test("a column with a large vocabulary is encoded apart and joined to the others, with the same result", async () => {
  const at = workspace();
  const source = await writeQuery(at("rows.parquet"), ROWS, "ROW_GROUP_SIZE 100000");
  const dataset = await Dataset.open(source);
  const run = async (name, options) => {
    const stages = new Set();
    const workflow = new Workflow(branches, options);
    await workflow.fit(dataset);
    await workflow.save(at(name, "workflow"));
    await workflow.transform(dataset).toParquet(at(name, "out"), { onProgress: ({ stage }) => stages.add(stage) });
    await workflow.dispose();
    const rows = `(SELECT row_number() OVER (), * FROM ${parquet(at(name, "out"))})`;
    const digest = await query(`SELECT count(*), sum(hash(t)) FROM ${rows} t`);
    return { stages: [...stages], digest, vocabularies: readdirSync(at(name, "workflow/vocabularies")) };
  };
  const together = await run("together", { threads: 1, memory: "4GiB" });
  expect(together.stages).toEqual(["transform"]);
  // A vocabulary's name ends in its checksum, so its bytes do not depend on the memory either.
  expect(await run("apart", { threads: 2, memory: "256MiB" })).toEqual({
    ...together,
    stages: ["transform, large tables", "transform"],
  });
});
