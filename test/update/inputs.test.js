import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { categorify, Dataset, normalize, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { disposed } from "../serving/helpers.js";
import { cli } from "../support/cli.js";
import { writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

function folderFor(path) {
  mkdirSync(dirname(path), { recursive: true });
  return path;
}

test("an update reads a folder's new CSV files with the types of the fit", async () => {
  const at = workspace();
  writeFileSync(folderFor(at("days/1.csv")), "zip,price\nN1,1\n007,2\n007,3\n");
  const branches = [select("zip").pipe(categorify()), select("price").pipe(normalize())];
  const workflow = disposed(new Workflow(branches, { threads: 1 }));
  await workflow.fit(await Dataset.open(at("days")));

  // By themselves, these would be guessed to be integers.
  writeFileSync(at("days/2.csv"), "zip,price\n7,4\n12,5\n");
  const report = await workflow.update(await Dataset.open(at("days")));
  expect(report).toMatchObject({ rows: 2, warnings: [expect.stringMatching(/1\.csv.*already fitted/)] });
  writeFileSync(at("3.csv"), "price,zip\n,12\n");
  expect((await workflow.update(await Dataset.open(at("3.csv")))).rows).toBe(1);
  expect((await workflow.update(await Dataset.open(at("days")))).rows).toBe(0);

  expect(await workflow.vocabulary("zip")).toMatchObject({ values: ["007", "N1", "12", "7"], counts: [2, 1, 2, 1] });
  await workflow.prepare();
  expect(workflow.transformRow({ zip: "7", price: 4 })).toEqual({ zip: 6, price: 1 / Math.sqrt(2.5) });
});

test.each([
  ["parquet", (path) => writeQuery(path, "SELECT unnest(['a', 'b']) AS user")],
  ["csv", (path) => writeFileSync(path, "user\na\nb\n")],
])("an update adds the new Hive partitions of %s files, with their keys", async (format, write) => {
  const at = workspace();
  const add = (shop) => write(folderFor(at(`sales/shop=${shop}/rows.${format}`)));
  await add("north");
  const workflow = disposed(new Workflow(select("shop", "user").pipe(categorify()), { threads: 1 }));
  await workflow.fit(await Dataset.open(at("sales")));

  await add("east");
  await add("__HIVE_DEFAULT_PARTITION__");
  expect((await workflow.update(await Dataset.open(at("sales")))).rows).toBe(4);
  await add("12");
  expect((await workflow.update(await Dataset.open(at("sales/shop=1*/*")))).rows).toBe(2);
  expect(await workflow.vocabulary("shop")).toMatchObject({ values: ["north", "east", "12"], nullCount: 2 });
  expect((await workflow.vocabulary("user")).counts).toEqual([4, 4]);
});

test("rows that only the vocabularies hold are not taken for nulls by the drift check", async () => {
  const at = workspace();
  for (const day of ["1.csv", "2.csv"]) writeFileSync(at(day), "user,price\na,1\nb,3\n");
  const branches = [select("user").pipe(categorify()), select("price").pipe(normalize())];
  const workflow = disposed(new Workflow(branches, { threads: 1 }));
  await workflow.fit(await Dataset.open(at("1.csv")));
  for (const [only, fitRows] of Object.entries({ vocabularies: 2, statistics: 4 })) {
    await workflow.update(await Dataset.open(at("2.csv")), { only });
    await workflow.save(at("saved"));
    const { stdout } = await cli(["report", at("2.csv"), "--workflow", at("saved"), "--no-baseline", "--json"]);
    expect(JSON.parse(stdout)).toMatchObject({ fitRows, drifted: false });
  }
});
