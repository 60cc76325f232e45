import { inspect } from "node:util";
import { findObjects, listAll, readBytes, resolveUri, storage, withReader } from "@millrace/storage";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { serveWithFaults } from "../../../test/support/faults.js";
import { GCS, S3, useCloud } from "../../../test/support/stores.js";
import { uploadPool } from "../dist/remote/blocks.js";
import { RemoteStore } from "../dist/remote/remote-store.js";
import { s3Backend } from "../dist/s3/s3-backend.js";
import { holds, KiB, MiB, noise, put } from "./support.js";

const isRead = ({ headers }) => "range" in headers;
const isWrite = ({ method }) => method === "PUT" || method === "POST";

function inEveryCloud(cloud) {
  const at = (path) => `${cloud.root}/${path}`;

  test.each(["unavailable", "cut", "lose"])("does every call although one request in three is %s", async (fault) => {
    // Google's client does not notice that an answer of metadata was cut short, so the timeout has to.
    vi.stubEnv("MILLRACE_STORAGE_TIMEOUT", "1");
    cloud.faults.add(fault, { every: 3, times: 100 });
    const bytes = noise(11 * MiB);
    const info = await put(at("large"), bytes);
    expect(await storage.stat(at("large"))).toEqual(info);
    await storage.move(at("large"), at("moved"));
    expect(await holds(at("moved"), bytes)).toBe(true);
    expect(await storage.createIfAbsent(at("small"), bytes.subarray(0, 9))).toBe(true);
    expect(await listAll(storage, cloud.root)).toHaveLength(2);
    await storage.removeFolder(cloud.root);
    expect(await listAll(storage, cloud.root)).toEqual([]);
    expect(cloud.faults.injected).toBeGreaterThan(5);
  });

  test.each(["cut", "stall"])("asks for only the rest of a body after a %s", async (fault) => {
    const bytes = noise(200 * KiB);
    await put(at("a"), bytes);
    vi.stubEnv("MILLRACE_STORAGE_TIMEOUT", "0.5");
    cloud.faults.add(fault, { when: isRead });
    expect(await holds(at("a"), bytes)).toBe(true);
    expect(cloud.requests.findLast(isRead).headers.range).toMatch(/^bytes=[1-9]\d*-204799$/);
  });

  test("knows its own object when the answer to creating it was lost", async () => {
    for (const expected of [true, false]) {
      cloud.faults.add("lose", { when: isWrite });
      expect(await storage.createIfAbsent(at("lease"), Uint8Array.of(1))).toBe(expected);
    }
    expect(cloud.faults.injected).toBe(2);
  });

  test("commits an upload when the answer to its last request was lost", async () => {
    const writer = await storage.create(at("a"));
    await writer.write([noise(6 * MiB)]);
    cloud.faults.add("lose", { when: ({ method, headers }) => method === "POST" || "x-goog-hash" in headers });
    expect(await writer.commit()).toEqual(await storage.stat(at("a")));
    expect(cloud.faults.injected).toBe(1);
  });

  test("gives up with the object, the cause and a remedy", async () => {
    vi.stubEnv("MILLRACE_STORAGE_ATTEMPTS", "3");
    cloud.faults.add("unavailable", { times: 100 });
    const error = await put(at("a"), "x").catch((thrown) => thrown);
    expect(error.code).toBe("storage");
    expect(error.message).toMatch(/^Cannot write \w+:\/\/test-.*\/a: .* 503.*\(tried 3 times\)\. Check the network/);
    expect(cloud.requests).toHaveLength(3);
  });

  test("names a missing bucket, without retrying", async () => {
    const uri = `${cloud.root}-absent/data`;
    await expect(findObjects(storage, [uri])).rejects.toThrow(/that the bucket test-.*-absent exists/);
    expect(cloud.requests).toHaveLength(2);
  });

  test("fails when the object is replaced between two reads", async () => {
    const reading = withReader(storage, await put(at("a"), "first"), async (reader) => {
      await reader.read(new Uint8Array(2), 0);
      await put(at("a"), "other");
      await reader.read(new Uint8Array(2), 2);
    });
    await expect(reading).rejects.toThrow("changed after it was opened");
  });

  test("lists only the literal start of a glob", async () => {
    await Promise.all([put(at("d/day_1"), "x"), put(at("d/other"), "x")]);
    expect(await findObjects(storage, [at("d/day_*")])).toHaveLength(1);
    const prefixes = cloud.requests.map(({ url }) => new URL(url, cloud.endpoint).searchParams.get("prefix"));
    expect(prefixes.filter((prefix) => prefix !== null)).toEqual(["d/day_*/", "d/day_"]);
  });

  test("keeps more writers open than its buffers can hold", async () => {
    const contents = [1, 2, 3].map((seed) => noise(5 * MiB + 77, seed));
    const writers = await Promise.all(contents.map((_, n) => storage.create(at(n))));
    for (let done = 0; done < contents[0].length; done += 999_999)
      for (const [n, writer] of writers.entries()) await writer.write([contents[n].subarray(done, done + 999_999)]);
    for (const [n, writer] of writers.entries()) {
      await writer.commit();
      expect(await holds(at(n), contents[n])).toBe(true);
    }
    expect(uploadPool.availableBytes).toBe(uploadPool.capacity);
  });

  test("refuses a path that a server might resolve to another", async () => {
    await expect(storage.stat(at("a/../b"))).rejects.toThrow('has "." or ".."');
    expect(cloud.requests).toEqual([]);
  });
}

describe.skipIf(!S3.isAvailable)(S3.name, () => {
  const cloud = useCloud(S3);
  inEveryCloud(cloud);

  test("follows a listing past its first page", async () => {
    const names = Array.from({ length: 1001 }, (_, n) => `${cloud.root}/${n}`);
    for (let done = 0; done < names.length; done += 50)
      await Promise.all(names.slice(done, done + 50).map((uri) => put(uri, "")));
    expect((await listAll(storage, cloud.root)).map(({ uri }) => uri).sort()).toEqual(names.sort());
  });

  test("sends parts side by side, and joins them in order although the first arrives last", async () => {
    vi.stubEnv("MILLRACE_STORAGE_TIMEOUT", "2");
    const { capacity } = uploadPool;
    onTestFinished(() => void Object.assign(uploadPool, { capacity }));
    uploadPool.capacity = 24 * MiB;
    const partOf = ({ url }) => /partNumber=(\d+)/.exec(url)?.[1];
    cloud.faults.add("stall", { when: (request) => partOf(request) === "1" });
    const bytes = noise(16 * MiB);
    await put(`${cloud.root}/a`, bytes);
    expect(cloud.requests.map(partOf).filter(Boolean).slice(4)).toEqual(["1"]);
    expect(await holds(`${cloud.root}/a`, bytes)).toBe(true);
    expect(uploadPool.availableBytes).toBe(24 * MiB);
  });

  test("shows nothing of an object if one of its parts is never taken", async () => {
    vi.stubEnv("MILLRACE_STORAGE_ATTEMPTS", "1");
    cloud.faults.add("unavailable", { when: ({ url }) => url.includes("partNumber=2") });
    await expect(put(`${cloud.root}/a`, noise(11 * MiB))).rejects.toThrow(/503/);
    expect(await listAll(storage, cloud.root)).toEqual([]);
    expect(uploadPool.availableBytes).toBe(uploadPool.capacity);
  });

  test("moves a large object in parts, on the server", async () => {
    const bytes = noise(6 * MiB);
    await put(`${cloud.root}/a`, bytes);
    await new RemoteStore(s3Backend(5 * MiB)).move(`${cloud.root}/a`, `${cloud.root}/b`);
    expect(cloud.requests.filter(({ headers }) => headers["x-amz-copy-source-range"])).toHaveLength(2);
    expect(await holds(`${cloud.root}/b`, bytes)).toBe(true);
  });

  test("says that credentials are wrong without showing them", async () => {
    vi.stubEnv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret");
    const error = await listAll(storage, cloud.root).catch((thrown) => thrown);
    expect(error.message).toMatch(/403 SignatureDoesNotMatch.*Check the credentials/);
    expect(inspect(error, { depth: 10 })).not.toMatch(/a-wrong-secret|testuser/);
  });
});

describe(GCS.name, () => {
  const cloud = useCloud(GCS);
  inEveryCloud(cloud);

  function set(changes) {
    const before = { ...cloud.settings };
    Object.assign(cloud.settings, changes);
    onTestFinished(() => void Object.assign(cloud.settings, before));
  }

  test("follows a listing past its first page, and leaves out folder markers", async () => {
    set({ pageSize: 2 });
    await Promise.all(["a", "b", "c/", "d", "e"].map((name) => put(`${cloud.root}/${name}`, "")));
    expect((await listAll(storage, cloud.root)).map(({ uri }) => uri.at(-1))).toEqual(["a", "b", "d", "e"]);
  });

  test("resumes an upload from what the server kept", async () => {
    set({ keepBytes: 2 * MiB });
    const bytes = noise(8 * MiB + 5);
    await put(`${cloud.root}/a`, bytes);
    expect(await holds(`${cloud.root}/a`, bytes)).toBe(true);
  });

  test("cancels the upload of an aborted object", async () => {
    const before = cloud.openUploads();
    const writer = await storage.create(`${cloud.root}/a`);
    await writer.write([noise(6 * MiB)]);
    expect(cloud.openUploads()).toBe(before + 1);
    await writer.abort();
    expect(cloud.openUploads()).toBe(before);
  });

  test("moves an object on a server that cannot copy", async () => {
    set({ canRewrite: false });
    await put(`${cloud.root}/a`, noise(MiB));
    await storage.move(`${cloud.root}/a`, `${cloud.root}/b`);
    expect(await holds(`${cloud.root}/b`, noise(MiB))).toBe(true);
    expect(await readBytes(storage, `${cloud.root}/a`)).toBeUndefined();
  });

  test("refuses the answer of a server that ignores ranges", async () => {
    const server = await serveWithFaults(() => ({ status: 200, body: "whole" }));
    onTestFinished(server.close);
    vi.stubEnv("MILLRACE_GCS_ENDPOINT", server.endpoint);
    const reader = await storage.open({ uri: "gs://bucket/a", size: 5, version: "1" });
    await expect(reader.read(new Uint8Array(2), 1)).rejects.toThrow("did not answer with the range");
  });
});

describe("an S3 bucket in another region", () => {
  test("is asked again with that region's signature", async () => {
    const server = await serveWithFaults(({ headers }) =>
      headers.authorization.includes("/eu-west-1/")
        ? { status: 200, headers: { etag: '"1"' } }
        : { status: 301, headers: { "x-amz-bucket-region": "eu-west-1" } },
    );
    onTestFinished(() => vi.unstubAllEnvs() && server.close());
    vi.stubEnv("AWS_ENDPOINT_URL", server.endpoint);
    vi.stubEnv("AWS_REGION", "us-east-1");
    for (const name of ["a", "b"]) expect(await storage.stat(`s3://bucket/${name}`)).toMatchObject({ version: '"1"' });
    expect(server.requests).toHaveLength(3);
  });
});

test("resolves paths against a bucket, and refuses credentials in a location without repeating them", () => {
  expect(resolveUri("../t/./a.parquet", "gs://bucket/specs")).toBe("gs://bucket/t/a.parquet");
  expect(resolveUri("S3://bucket/at/10:30@home/")).toBe("s3://bucket/at/10:30@home");
  expect(() => resolveUri("s3://key:se/cret@bucket/a")).toThrow(
    /^s3:\/\/ locations must not hold credentials\. [\w ]+\.$/,
  );
});
