import { mkdirSync, readFileSync } from "node:fs";
import { storage, writeObject } from "@millrace/storage";
import { categorify, Dataset, normalize, select, Workflow } from "millrace";
import { describe, expect, test, vi } from "vitest";
import { readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { GCS, S3, useCloud } from "../support/stores.js";

const FILES = 12;
const steps = () => [select("a", "b", "c").pipe(categorify()), select("x").pipe(normalize())];

describe.each([S3, GCS])("many small files in $name", (store) => {
  const cloud = store.isAvailable ? useCloud(store) : undefined;

  async function upload(at) {
    mkdirSync(at("in"));
    for (let file = 0; file < FILES; file++) {
      const name = `in/part-${String(file).padStart(2, "0")}.parquet`;
      const rows = `SELECT i % 7 AS a, 'k' || i % 50 AS b, i // 9 AS c, i / 8 AS x FROM range(${file * 3000}, ${file * 3000 + 3000}) t(i)`;
      const path = await writeQuery(at(name), rows, "ROW_GROUP_SIZE 2048");
      await writeObject(storage, `${cloud.root}/${name}`, (writer) => writer.write([readFileSync(path)]));
    }
  }

  async function run(input, out) {
    const [dataset, workflow] = [await Dataset.open(input), new Workflow(steps(), { threads: 1 })];
    await workflow.fit(dataset);
    await workflow.transform(dataset).toParquet(out);
    await workflow.dispose();
    return readRows(out);
  }

  test.skipIf(!cloud)(
    "give the rows that they do on disk, with at most two requests a file for each pass",
    async () => {
      const at = workspace();
      await upload(at);
      cloud.requests.length = 0;
      expect(await run(`${cloud.root}/in`, at("remote"))).toEqual(await run(at("in"), at("local")));
      expect(cloud.requests.filter(({ headers }) => headers.range).length).toBeLessThanOrEqual(5 * FILES);
    },
  );

  test.skipIf(!cloud)("fail the job by name if one cannot be fetched ahead", async () => {
    const at = workspace();
    await upload(at);
    const dataset = await Dataset.open(`${cloud.root}/in`);
    vi.stubEnv("MILLRACE_STORAGE_ATTEMPTS", "1");
    cloud.faults.add("unavailable", { times: 100, when: ({ url }) => url.includes("part-05") });
    await expect(new Workflow(steps(), { threads: 2 }).fit(dataset)).rejects.toThrow(/Cannot read .*part-05.*503/);
  });
});
