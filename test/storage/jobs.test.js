import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { gzipSync } from "node:zlib";
import { listAll, readBytes, storage, writeObject } from "@millrace/storage";
import { Dataset, Workflow } from "millrace";
import { describe, expect, test, vi } from "vitest";
import { convert, writeFiles } from "../input/support.js";
import { expectCaseOutput, loadCase } from "../support/cases.js";
import { cli } from "../support/cli.js";
import { query, readRows, writeQuery } from "../support/duckdb.js";
import { fixture, workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";
import { GCS, S3, useCloud } from "../support/stores.js";

const criteo = loadCase("pipeline-criteo");

const upload = (file, uri) => writeObject(storage, uri, (writer) => writer.write([readFileSync(file)]));

async function downloadRows(folder) {
  const at = workspace();
  for (const { uri } of await listAll(storage, folder)) {
    const path = at(uri.slice(folder.length));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, await readBytes(storage, uri));
  }
  return readRows(at());
}

for (const kind of [S3, GCS]) {
  describe.skipIf(!kind.isAvailable)(kind.name, () => {
    const cloud = useCloud(kind);
    const at = (path) => `${cloud.root}/${path}`;

    test("the Criteo job, spilling and with faults, equals the local result", async () => {
      const { rows: local } = await runWorkflow(criteo.spec, criteo.fit, criteo.apply);
      await Promise.all([upload(criteo.fit, at("in/day_0.parquet")), upload(criteo.apply, at("in/new.parquet"))]);
      tune({ tableBytes: 8192, taskRows: 1000 });
      vi.stubEnv("MILLRACE_STORAGE_TIMEOUT", "1");
      for (const fault of ["unavailable", "cut", "lose"]) cloud.faults.add(fault, { every: 11, times: 6 });

      const options = { scratch: at("scratch"), threads: 2 };
      const fitted = new Workflow(criteo.spec, options);
      const report = await fitted.fit(await Dataset.open(at("in/day_*.parquet")));
      await fitted.save(at("workflow"));
      await fitted.dispose();
      const workflow = await Workflow.load(at("workflow"), options);
      await workflow.transform(await Dataset.open(at("in/new.parquet"))).toParquet(at("out"));

      expect(report.spilledBytes).toBeGreaterThan(0);
      expect(cloud.faults.injected).toBe(18);
      expect(await downloadRows(at("out"))).toEqual(local);
      expect(await storage.stat(at("out/_SUCCESS"))).toBeDefined();
      expect(await listAll(storage, at("scratch"))).toEqual([]);
    });

    test("the command reads its spec from a bucket, overwrites there, and prints no noise", async () => {
      await upload(fixture("cases/pipeline-criteo/workflow.json"), at("spec.json"));
      await upload(criteo.fit, at("fit.parquet"));
      await upload(criteo.apply, at("apply.parquet"));
      const runs = [
        ["run", at("fit.parquet"), "--workflow", at("spec.json"), "--out", at("out"), "--save", at("saved")],
        ["transform", at("apply.parquet"), "--workflow", at("saved"), "--out", at("out"), "--overwrite"],
      ];
      for (const args of runs)
        expect(await cli([...args, "--threads", "1"])).toMatchObject({
          status: 0,
          stderr: expect.not.stringMatching(/SDK/),
        });
      await expectCaseOutput(criteo, await downloadRows(at("out")));
    });

    test("text, Arrow and PLINK are read as from disk, and doctor checks the bucket", async () => {
      const local = writeFiles({
        "a.csv": 'id,name\n1,"x\ny"\n2,\n',
        "b.tsv.gz": gzipSync("id\tname\n3\tz\n"),
        "c.jsonl": '{"id":4,"tags":["p"]}\n',
        "d.arrow": readFileSync(fixture("arrow/pyarrow-zstd.arrow")),
        "g.bed": Buffer.of(0x6c, 0x1b, 1, 0b1000, 0b0111),
        "g.bim": "1\trs1\t0\t1\tA\tG\n1\trs2\t0\t2\tA\tG\n",
        "g.fam": "f s1 0 0 1 -9\nf s2 0 0 2 -9\n",
      });
      const names = readdirSync(local());
      await Promise.all(names.map((name) => upload(local(name), at(`in/${name}`))));
      for (const name of names.filter((each) => !/\.(bim|fam)$/.test(each)))
        expect((await convert(at(`in/${name}`))).rows, name).toEqual((await convert(local(name))).rows);

      const places = [at("in"), at("in/*.jsonl"), at("absent")];
      const { stdout } = await cli(["doctor", ...places, "--scratch", at("scratch"), "--device", "cpu", "--json"]);
      expect(
        JSON.parse(stdout)
          .slice(2)
          .map(({ status }) => status),
      ).toEqual(["ok", "ok", "ok", "failed"]);
      expect(await listAll(storage, at("scratch"))).toEqual([]);
    });

    test("reading 1 column of 40 fetches little more than that column and the footer", async () => {
      const columns = Array.from({ length: 40 }, (_, n) => `(hash(i, ${n}) % 1000000)::INTEGER AS c${n}`);
      const file = await writeQuery(
        workspace()("wide.parquet"),
        `SELECT ${columns} FROM range(40000) t(i)`,
        "ROW_GROUP_SIZE 10000",
      );
      const { size } = await upload(file, at("wide.parquet"));
      const [{ columnBytes }] = await query(
        `SELECT sum(total_compressed_size)::INTEGER AS columnBytes FROM parquet_metadata('${file}') WHERE path_in_schema = 'c7'`,
      );

      const workflow = new Workflow({ branches: [{ columns: ["c7"], ops: [{ op: "Normalize" }] }] }, { threads: 1 });
      await workflow.fit(await Dataset.open(at("wide.parquet")));

      const reads = cloud.requests.filter(({ headers }) => headers.range);
      const fetched = reads.reduce((sum, { bytes }) => sum + bytes, 0);
      // The planner and the thread each read the footer, which is within the file's last 16 KiB.
      expect(fetched).toBeGreaterThanOrEqual(columnBytes);
      expect(fetched).toBeLessThanOrEqual(columnBytes + 2 * 16 * 1024);
      expect(fetched).toBeLessThan(size / 30);
    });
  });
}
