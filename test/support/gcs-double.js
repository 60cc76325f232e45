// The part of Google Cloud Storage's JSON API that Millrace uses, in memory. No faithful emulator can be installed.
import { createHash, randomUUID } from "node:crypto";
import { serveWithFaults } from "./faults.js";

const CHUNK_UNIT = 256 * 1024;

const json = (value, status = 200) => ({
  status,
  headers: { "content-type": "application/json" },
  body: JSON.stringify(value),
});
const failure = (code, message) => json({ error: { code, message } }, code);
const md5 = (bytes) => createHash("md5").update(bytes).digest("base64");

function download({ bytes }, range) {
  if (!range) return { status: 200, body: bytes };
  const [start, last] = range.match(/\d+/g).map(Number);
  if (start >= bytes.length) return failure(416, "The requested range cannot be satisfied.");
  const body = bytes.subarray(start, last + 1);
  const headers = { "content-range": `bytes ${start}-${start + body.length - 1}/${bytes.length}` };
  return { status: 206, headers, body };
}

function splitMultipart(body, contentType) {
  const delimiter = `\r\n--${/boundary=(.+)/.exec(contentType)[1]}`;
  const second = body.indexOf(delimiter);
  const content = (from, to) => body.subarray(body.indexOf("\r\n\r\n", from) + 4, to);
  return [JSON.parse(content(0, second)), content(second, body.lastIndexOf(delimiter))];
}

/**
 * Adds `env`, `makeBucket` and `settings` to `serveWithFaults`. The settings, which may be changed at any time:
 * - `pageSize`: the most objects in one listing
 * - `keepBytes`: the most bytes kept of one chunk of a resumable upload
 * - `softDeleteSeconds`: how long buckets say that they keep what is deleted
 * - `canRewrite`: whether objects can be copied on the server
 */
export async function startGcsDouble() {
  const settings = { pageSize: 1000, keepBytes: Number.POSITIVE_INFINITY, canRewrite: true, softDeleteSeconds: 0 };
  const buckets = new Map();
  const uploads = new Map();
  let generation = 1_700_000_000_000_000;

  function store(objects, { name, metadata, md5Hash }, bytes) {
    if (md5Hash && md5Hash !== md5(bytes)) return failure(400, "Provided MD5 hash doesn't match calculated MD5 hash.");
    const resource = { name, metadata, size: `${bytes.length}`, generation: `${++generation}` };
    objects.set(name, { resource, bytes });
    return json(resource);
  }

  function list(objects, query) {
    const names = [...objects.keys()]
      .filter((name) => name.startsWith(query.get("prefix") ?? "") && name > (query.get("pageToken") ?? ""))
      .sort();
    const page = names.slice(0, settings.pageSize);
    return json({
      items: page.length > 0 ? page.map((name) => objects.get(name).resource) : undefined,
      nextPageToken: names.length > page.length ? page.at(-1) : undefined,
    });
  }

  function upload(objects, query, headers, body) {
    const name = query.get("name");
    if (query.get("ifGenerationMatch") === "0" && objects.has(name)) return failure(412, "Precondition failed.");
    if (query.get("uploadType") === "multipart") {
      const [description, bytes] = splitMultipart(body, headers["content-type"]);
      return store(objects, { ...description, name }, bytes);
    }
    const id = randomUUID();
    uploads.set(id, { objects, description: { ...JSON.parse(body), name }, bytes: Buffer.alloc(0) });
    return { status: 200, headers: { location: `http://${headers.host}/upload/storage/v1/b/-/o?upload_id=${id}` } };
  }

  function continueUpload(id, { method, headers }, body) {
    const session = uploads.get(id);
    if (!session) return failure(404, "No such upload.");
    if (method === "DELETE") return uploads.delete(id) && { status: 499 };
    if (session.result) return session.result;
    const [, start, total] = /^bytes (?:(\d+)-\d+|\*)\/(\d+|\*)$/.exec(headers["content-range"]);
    if (start && Number(start) !== session.bytes.length) return failure(400, "The chunk is out of place.");
    if (total === "*" && body.length % CHUNK_UNIT !== 0) return failure(400, "A chunk must be a multiple of 256 KiB.");
    session.bytes = Buffer.concat([session.bytes, body.subarray(0, settings.keepBytes)]);
    const kept = session.bytes.length;
    if (kept !== Number(total)) return { status: 308, headers: kept > 0 ? { range: `bytes=0-${kept - 1}` } : {} };
    const md5Hash = /md5=([^,]+)/.exec(headers["x-goog-hash"])?.[1];
    session.result = store(session.objects, { ...session.description, md5Hash }, session.bytes);
    return session.result;
  }

  function answer(request, body) {
    const { pathname, searchParams: query } = new URL(request.url, "http://127.0.0.1");
    if (query.has("upload_id")) return continueUpload(query.get("upload_id"), request, body);
    const path = pathname.replace(/^(\/upload)?\/storage\/v1\/b\//, "").split("/");
    const [bucket, , name, verb, , toBucket, , toName] = path.map(decodeURIComponent);
    const objects = buckets.get(bucket);
    if (!objects) return failure(404, "The specified bucket does not exist.");
    if (pathname.startsWith("/upload")) return upload(objects, query, request.headers, body);
    if (path.length === 1)
      return json({ softDeletePolicy: { retentionDurationSeconds: `${settings.softDeleteSeconds}` } });
    if (name === undefined) return list(objects, query);
    const object = objects.get(name);
    const pinned = query.get("generation") ?? query.get("sourceGeneration");
    if (!object || (pinned && pinned !== object.resource.generation)) return failure(404, "No such object.");
    if (verb === "rewriteTo") {
      if (!settings.canRewrite) return failure(501, "Not implemented.");
      const copy = store(buckets.get(toBucket), { ...object.resource, name: toName }, object.bytes);
      return json({ done: true, resource: JSON.parse(copy.body) });
    }
    if (request.method === "DELETE") return objects.delete(name) && { status: 204 };
    return query.get("alt") === "media" ? download(object, request.headers.range) : json(object.resource);
  }

  const server = await serveWithFaults(answer);
  return {
    ...server,
    settings,
    env: { MILLRACE_GCS_ENDPOINT: server.endpoint, METADATA_SERVER_DETECTION: "none" },
    openUploads: () => [...uploads.values()].filter(({ result }) => !result).length,
    /** Resolves to the new bucket's `gs://` URI. */
    async makeBucket(name = `test-${randomUUID()}`) {
      buckets.set(name, new Map());
      return `gs://${name}`;
    },
  };
}
