// What real clouds ask for and refuse, as far as MinIO and the double of GCS can show it.
import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:tls";
import { listAll, readBytes, storage, writeObject } from "@millrace/storage";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { readSettings } from "../../packages/storage/dist/s3/settings.js";
import { makeCertificate } from "../support/certificates.js";
import { cli } from "../support/cli.js";
import { writeQuery } from "../support/duckdb.js";
import { serveWithFaults } from "../support/faults.js";
import { workspace } from "../support/files.js";
import { forward } from "../support/managed-redis.js";
import { GCS, S3, useCloud } from "../support/stores.js";

const MiB = 2 ** 20;
const write = (uri, bytes) => writeObject(storage, uri, (sink) => sink.write([bytes]));
const stubEnv = (values) => Object.entries(values).map(([name, value]) => vi.stubEnv(name, value));

describe.skipIf(!S3.isAvailable)("S3", () => {
  const cloud = useCloud(S3);
  const sent = (method) => cloud.requests.filter((request) => request.method === method);

  /** Makes an object in each way that there is: in one request, in parts, and by a copy. */
  async function writeEachWay(root = cloud.root) {
    const large = randomBytes(13 * MiB);
    await write(`${root}/f/small`, Uint8Array.of(1));
    await write(`${root}/f/draft`, large);
    await storage.move(`${root}/f/draft`, `${root}/f/large`);
    expect(large.equals(await readBytes(storage, `${root}/f/large`))).toBe(true);
  }

  test.each([
    [{ AWS_ACCESS_KEY_ID: "hunter2" }, /403 InvalidAccessKeyId: .* Check the credentials: AWS_ACCESS_KEY_ID/],
    [
      { AWS_SECRET_ACCESS_KEY: "hunter2" },
      /403 SignatureDoesNotMatch: .* Check the credentials: AWS_SECRET_ACCESS_KEY/,
    ],
    [{ AWS_SESSION_TOKEN: "hunter2" }, /InvalidToken\w*: .* Sign in again/],
    [{ MILLRACE_S3_ANONYMOUS: "1" }, /403 AccessDenied: .* what they allow/],
    [{ MILLRACE_S3_ENCRYPTION: "rot13" }, /Give AES256, aws:kms/],
    [{ MILLRACE_S3_PART_SIZE: "1MiB" }, /from 5MiB to 5GiB/],
  ])("with %j gives its reason and the setting to change", async (settings, message) => {
    stubEnv(settings);
    const error = await storage.stat(`${cloud.root}/a.parquet`).catch((thrown) => thrown);
    expect(error.message).toMatch(message);
    expect(error.message).not.toMatch(/hunter2|tried \d/);
  });

  test("says that a sign-in has expired", async () => {
    const at = workspace();
    const start = "http://127.0.0.1:1/start";
    const profile = { sso_start_url: start, sso_region: "us-east-1", sso_account_id: "1", sso_role_name: "reader" };
    writeFileSync(
      at("config"),
      ["[profile work]", ...Object.entries(profile).map((pair) => pair.join("="))].join("\n"),
    );
    mkdirSync(at(".aws/sso/cache"), { recursive: true });
    const token = { accessToken: "hunter2", expiresAt: "2020-01-01T00:00:00Z" };
    writeFileSync(at(`.aws/sso/cache/${createHash("sha1").update(start).digest("hex")}.json`), JSON.stringify(token));
    const keys = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
    stubEnv({ ...keys, HOME: at(), AWS_CONFIG_FILE: at("config"), AWS_PROFILE: "work" });
    await expect(storage.stat(`${cloud.root}/a`)).rejects.toThrow(/SSO session .* has expired.*aws sso login/);
  });

  test("does not try again when a certificate is refused, nor does a web address", async () => {
    const { key, cert } = makeCertificate(workspace());
    const { port, close } = await forward(createServer({ key, cert }), "secureConnection", () => 1);
    onTestFinished(close);
    vi.stubEnv("AWS_ENDPOINT_URL", `https://localhost:${port}`);
    for (const root of [cloud.root, `https://localhost:${port}`])
      await expect(storage.stat(`${root}/a`)).rejects.toThrow(/self.signed certificate[^(]*\. Set NODE_EXTRA_CA_CERTS/);
  });

  test("does not try again with a token that no header can hold, or with TLS that the server lacks", async () => {
    vi.stubEnv("AWS_SESSION_TOKEN", "hunter2\n");
    await expect(storage.stat(`${cloud.root}/a`)).rejects.toThrow(/"\]\. Look for a line break .* AWS_SESSION_TOKEN/);
    stubEnv({ AWS_SESSION_TOKEN: "", AWS_ENDPOINT_URL: cloud.endpoint.replace("http:", "https:") });
    await expect(storage.stat(`${cloud.root}/a`)).rejects.toThrow(/does not speak TLS\. If .* with http:\/\//);
  });

  test("refuses a second conditional write, with nothing between it and MinIO", async () => {
    vi.stubEnv("AWS_ENDPOINT_URL", cloud.directEndpoint);
    const uri = `${cloud.root}/once`;
    const outcomes = [];
    for (const byte of [1, 2, 3]) outcomes.push(await storage.createIfAbsent(uri, Uint8Array.of(byte)));
    expect([outcomes, [...(await readBytes(storage, uri))]]).toEqual([[true, false, false], [1]]);
  });

  test("removes a folder's objects together, whatever their names, and one subfolder last", async () => {
    const names = ["a", "b & <c>", "d/é 語", "leases/1", "leases/2"];
    for (const name of [...names.map((each) => `f/${each}`), "fine"])
      await write(`${cloud.root}/${name}`, Uint8Array.of(1));
    cloud.requests.length = 0;
    await storage.removeFolder(`${cloud.root}/f`, "leases");
    expect(cloud.requests.map(({ method }) => method)).toEqual(["GET", "POST", "POST"]);
    expect((await listAll(storage, cloud.root)).map(({ uri }) => uri)).toEqual([`${cloud.root}/fine`]);
  });

  test("removes them one by one where the server cannot do that", async () => {
    const removed = [];
    const listing = ["f/leases/1", "f/a", "f/b"].map((key) => `<Contents><Key>${key}</Key><Size>1</Size></Contents>`);
    const server = await serveWithFaults(({ method, url }) => {
      if (method === "GET") return { status: 200, body: `<ListBucketResult>${listing.join("")}</ListBucketResult>` };
      if (method === "DELETE") removed.push(url.replace(/\?.*/, ""));
      return { status: method === "DELETE" ? 204 : 501 };
    });
    onTestFinished(server.close);
    vi.stubEnv("AWS_ENDPOINT_URL", server.endpoint);
    await storage.removeFolder("s3://bucket/f", "leases");
    expect([removed.slice(0, 2).sort(), removed[2]]).toEqual([["/bucket/f/a", "/bucket/f/b"], "/bucket/f/leases/1"]);
  });

  test("runs a job of three rows, with its scratch there, in a bounded number of requests", async () => {
    const at = workspace();
    writeFileSync(at("spec.yaml"), "branches: [{ columns: [a], ops: [{ op: Categorify }] }]");
    const input = await writeQuery(at("in.parquet"), "SELECT unnest(['x', 'y', 'z']) AS a");
    await write(`${cloud.root}/in.parquet`, readFileSync(input));
    cloud.requests.length = 0;
    const places = ["--out", `${cloud.root}/out`, "--scratch", `${cloud.root}/scratch`];
    expect((await cli(["run", `${cloud.root}/in.parquet`, "--workflow", at("spec.yaml"), ...places])).status).toBe(0);
    // A job that stalls renews its leases, and that is not counted.
    const renewals = sent("PUT").filter(({ url }) => /leases\/1\?/.test(url)).length - 3;
    expect(cloud.requests.length - 2 * renewals).toBeLessThanOrEqual(60);
  });

  test("knows R2 by its endpoint, and keeps its parts equal", () => {
    expect(readSettings().partBytes).toBeUndefined();
    vi.stubEnv("AWS_ENDPOINT_URL", "https://account.r2.cloudflarestorage.com");
    expect(readSettings().partBytes).toBe(64 * MiB);
  });

  test("encrypts every object, pays for every request, and keeps parts equal, if asked", async () => {
    stubEnv({ MILLRACE_S3_KMS_KEY: "key", MILLRACE_S3_REQUESTER_PAYS: "1", MILLRACE_S3_PART_SIZE: "6MiB" });
    await writeEachWay();
    expect(await listAll(storage, cloud.root)).toHaveLength(2);
    expect(cloud.requests.filter(({ headers }) => headers["x-amz-request-payer"] !== "requester")).toEqual([]);
    const parts = sent("PUT").filter(({ url }) => url.includes("partNumber"));
    expect(parts.map(({ headers }) => headers["content-length"] / MiB)).toEqual([6, 6, 1]);
    const { HeadObjectCommand, S3Client } = await import("@aws-sdk/client-s3");
    const client = new S3Client({ forcePathStyle: true });
    onTestFinished(() => client.destroy());
    for (const Key of ["f/small", "f/large"]) {
      const head = await client.send(new HeadObjectCommand({ Bucket: cloud.root.slice("s3://".length), Key }));
      expect(head.ServerSideEncryption).toBe("aws:kms");
    }
  });

  test("sends a directory bucket CRC32 in place of MD5", async () => {
    // MinIO knows neither the sessions nor the signatures of S3 Express, so the bucket is open and nothing is signed.
    const { CreateBucketCommand, PutBucketPolicyCommand, S3Client } = await import("@aws-sdk/client-s3");
    const Bucket = "fast--use1-az4--x-s3";
    const client = new S3Client({ endpointProvider: () => ({ url: new URL(`${cloud.endpoint}/${Bucket}`) }) });
    onTestFinished(() => client.destroy());
    const Resource = [`arn:aws:s3:::${Bucket}`, `arn:aws:s3:::${Bucket}/*`];
    const Statement = [{ Effect: "Allow", Principal: "*", Action: "s3:*", Resource }];
    await client.send(new CreateBucketCommand({ Bucket: "in-the-url" }));
    await client.send(
      new PutBucketPolicyCommand({
        Bucket: "in-the-url",
        Policy: JSON.stringify({ Version: "2012-10-17", Statement }),
      }),
    );
    cloud.requests.length = 0;
    stubEnv({ AWS_S3_DISABLE_EXPRESS_SESSION_AUTH: "true", MILLRACE_S3_ANONYMOUS: "1", MILLRACE_S3_PART_SIZE: "7MiB" });
    await writeEachWay(`s3://${Bucket}`);
    const uploads = sent("PUT").filter(({ headers }) => !headers["x-amz-copy-source"]);
    expect(uploads.map(({ headers }) => [headers["content-md5"], "x-amz-checksum-crc32" in headers])).toEqual(
      Array(3).fill([undefined, true]),
    );
  });

  test("lists a directory bucket by whole folders", async () => {
    const contents = ["f/large", "f/small"].map((key) => `<Contents><Key>${key}</Key></Contents>`).join("");
    const server = await serveWithFaults(() => ({
      status: 200,
      body: `<ListBucketResult>${contents}</ListBucketResult>`,
    }));
    onTestFinished(server.close);
    stubEnv({ AWS_S3_DISABLE_EXPRESS_SESSION_AUTH: "true", AWS_ENDPOINT_URL: server.endpoint });
    const folder = "s3://fast--use1-az4--x-s3/f";
    expect((await listAll(storage, folder, "sm")).map(({ uri }) => uri)).toEqual([`${folder}/small`]);
    expect(server.requests[0].url).toMatch(/prefix=f%2F(&|$)/);
  });
});

describe("GCS", () => {
  const cloud = useCloud(GCS);

  test.each([
    [400, /refused the sign-in: invalid_grant.*gcloud auth application-default login/],
    [403, /GCS answered 403: invalid_grant.*Check the credentials/],
  ])("takes status %i with invalid_grant for what it is", async (code, message) => {
    const body = JSON.stringify({ error: { code, message: "invalid_grant" } });
    const server = await serveWithFaults(() => ({
      status: code,
      headers: { "content-type": "application/json" },
      body,
    }));
    onTestFinished(server.close);
    vi.stubEnv("MILLRACE_GCS_ENDPOINT", server.endpoint);
    await expect(storage.stat("gs://bucket/a")).rejects.toThrow(message);
  });

  test("has doctor warn of soft delete under scratch", async () => {
    const scratch = async () => {
      const { stdout } = await cli(["doctor", "--device", "cpu", "--scratch", `${cloud.root}/scratch`, "--json"]);
      return JSON.parse(stdout).find(({ subject }) => subject === "Scratch");
    };
    expect((await scratch()).status).toBe("ok");
    cloud.settings.softDeleteSeconds = 7 * 24 * 3600;
    expect(await scratch()).toMatchObject({ status: "warning", detail: expect.stringContaining("7 more days") });
  });
});
