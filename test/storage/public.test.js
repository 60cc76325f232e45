import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { Dataset } from "millrace";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { cli } from "../support/cli.js";
import { readRows, writeQuery } from "../support/duckdb.js";
import { serveWithFaults } from "../support/faults.js";
import { workspace } from "../support/files.js";
import { S3, useCloud } from "../support/stores.js";
import { IcebergWriter } from "../tables/iceberg-writer.js";
import { idsOf, upload, writeFile } from "../tables/support.js";

const ROWS = "SELECT i AS id, md5(i::TEXT) AS hash FROM range(30000) t(i)";

/** Serves a folder by ranges. `change` may alter each answer. */
async function serveFolder(folder, change = (answer) => answer) {
  const server = await serveWithFaults(({ url, headers }) => {
    const path = url.replace(/\?.*/, "");
    if (path.startsWith("/moved/")) return { status: 302, headers: { location: path.slice("/moved".length) } };
    let bytes;
    try {
      bytes = readFileSync(folder + path);
    } catch {
      return { status: 404 };
    }
    const [first, last] = /(\d+)-(\d+)/.exec(headers.range).slice(1).map(Number);
    const range = { "content-range": `bytes ${first}-${last}/${bytes.length}`, etag: '"1"' };
    return change({ status: 206, headers: range, body: bytes.subarray(first, last + 1) }, bytes);
  });
  onTestFinished(server.close);
  return server;
}

describe("a web server's", () => {
  test("Parquet file is read by ranges, through a redirect and a dropped connection", async () => {
    const at = workspace();
    await writeQuery(at("a.parquet"), ROWS);
    const server = await serveFolder(at());
    server.faults.add("cut", { when: ({ headers }) => headers.range !== "bytes=0-0" });
    const ids = (await Dataset.open(`${server.endpoint}/moved/a.parquet?download=true`)).select("id");
    expect((await ids.toParquet(at("out"))).rows).toBe(30_000);
    expect(await readRows(at("out"))).toEqual((await readRows(at("a.parquet"))).map(({ id }) => ({ id })));
    expect(server.requests.reduce((sum, { bytes }) => sum + bytes, 0)).toBeLessThan(
      readFileSync(at("a.parquet")).length / 2,
    );
    expect(new Set(server.requests.map(({ url }) => url))).toEqual(
      new Set(["/moved/a.parquet?download=true", "/a.parquet"]),
    );
  });

  test("signed addresses are sent whole, and their queries name no partitions", async () => {
    const at = workspace();
    await writeQuery(at("a.parquet"), "SELECT 1 AS id");
    await writeQuery(at("b.parquet"), "SELECT 2 AS id");
    const server = await serveFolder(at());
    const paths = ["a", "b"].map((name) => `/${name}.parquet?credential=key/2024/s3&scope=/*&signature=${name}=/`);
    const dataset = await Dataset.open(paths.map((path) => server.endpoint + path));
    expect(await dataset.head()).toEqual([{ id: 1 }, { id: 2 }]);
    expect(new Set(server.requests.map(({ url }) => url))).toEqual(new Set(paths));
  });

  test("a redirect out of --allow is not followed", async () => {
    const at = workspace();
    writeFile(at("a.csv"), "id\n1\n");
    const server = await serveFolder(at());
    const code = `import { confineStorage } from "@millrace/engine"; import { storage } from "@millrace/storage";
      confineStorage([process.argv[1]]); await storage.stat(process.argv[1] + "/a.csv");`;
    const args = ["--input-type=module", "-e", code, `${server.endpoint}/moved`];
    await expect(promisify(execFile)(process.execPath, args)).rejects.toThrow("is outside the --allow prefixes");
    expect(server.requests.map(({ url }) => url)).toEqual(["/moved/a.csv"]);
  });

  test("text file and Iceberg table are read", async () => {
    const at = workspace();
    writeFile(at("a.csv"), "id,name\n1,a\n2,b\n");
    const table = new IcebergWriter(at("t"));
    await table.commit("append", [await table.file("SELECT 7 AS id", 1, { columns: ["id"] })]);
    const { endpoint } = await serveFolder(at());
    expect(await idsOf(`${endpoint}/a.csv`)).toEqual([1, 2]);
    expect(await idsOf(`${endpoint}/t/metadata/v1.metadata.json`)).toEqual([7]);
    await expect(idsOf(`${endpoint}/b.csv`)).rejects.toThrow("No file was found");
    await expect(idsOf(`${endpoint}/t`, { format: "delta" })).rejects.toThrow("cannot be listed");
    await expect(Dataset.fromRows([{ id: 1 }]).toParquet(`${endpoint}/out`)).rejects.toThrow("can only be read");
  });

  test.each([
    ["whole", (_, bytes) => ({ status: 200, body: bytes }), "does not send parts"],
    [
      "changed",
      (answer) => ({ ...answer, headers: { ...answer.headers, etag: `"${answer.body.length}"` } }),
      "changed after it was opened",
    ],
    ["forbidden", () => ({ status: 403 }), "answered 403. Millrace sends no credentials"],
  ])("answer is refused if the file comes %s", async (_, change, message) => {
    const at = workspace();
    await writeQuery(at("a.parquet"), ROWS);
    await expect(idsOf(`${(await serveFolder(at(), change)).endpoint}/a.parquet`)).rejects.toThrow(message);
  });
});

/** Opens the keys that match to everyone, and takes this process's credentials away. */
async function letAnyone({ root }, keys, actions = ["s3:GetObject"]) {
  const { PutBucketPolicyCommand, S3Client } = await import("@aws-sdk/client-s3");
  const Bucket = root.slice("s3://".length);
  const allow = (Action, path, more) => ({
    Effect: "Allow",
    Principal: "*",
    Action,
    Resource: `arn:aws:s3:::${Bucket}${path}`,
    ...more,
  });
  const Statement = [
    allow(actions, `/${keys}`),
    allow("s3:ListBucket", "", keys === "*" ? {} : { Condition: { StringLike: { "s3:prefix": keys } } }),
  ];
  const client = new S3Client({ forcePathStyle: true });
  await client.send(
    new PutBucketPolicyCommand({ Bucket, Policy: JSON.stringify({ Version: "2012-10-17", Statement }) }),
  );
  client.destroy();
  for (const name of ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]) vi.stubEnv(name, undefined);
}

describe.skipIf(!S3.isAvailable)("a public bucket", () => {
  const cloud = useCloud(S3);

  test("needs rights on nothing but the folder that is read or written", async () => {
    const at = workspace();
    writeFile(at("in", "a.csv"), "id\n1\n2\n");
    for (const folder of ["clicks", "private"]) await upload(at("in"), `${cloud.root}/${folder}`);
    await letAnyone(cloud, "clicks/*", ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]);
    vi.stubEnv("MILLRACE_S3_ANONYMOUS", "1");
    expect(await idsOf(`${cloud.root}/clicks/`)).toEqual([1, 2]);
    await expect(idsOf(`${cloud.root}/private/a.csv`)).rejects.toThrow("403");
    const { status, stderr } = await cli(["convert", at("in"), "--out", `${cloud.root}/clicks/out`]);
    expect(status, stderr).toBe(0);
  });

  test("is read with no credentials", async () => {
    const at = workspace();
    writeFile(at("in", "a.csv"), "id\n1\n2\n");
    await upload(at("in"), `${cloud.root}/in`);
    await letAnyone(cloud, "*");
    const args = ["convert", `${cloud.root}/in`, "--out", at("out")];
    expect((await cli(args)).stderr).toContain("set MILLRACE_S3_ANONYMOUS=1");
    cloud.requests.length = 0;
    expect((await cli(args, { env: { MILLRACE_S3_ANONYMOUS: "1" } })).status).toBe(0);
    expect(await readRows(at("out"))).toHaveLength(2);
    expect(cloud.requests.filter(({ headers }) => headers.authorization)).toEqual([]);
  });
});
