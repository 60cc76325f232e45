import { readFileSync, writeFileSync } from "node:fs";
import { get, request } from "node:http";
import { tableFromArrays, tableFromIPC, tableToIPC } from "apache-arrow";
import { categorify, Dataset, normalize, select } from "millrace";
import { expect, onTestFinished, test, vi } from "vitest";
import { workflowOf } from "../input/support.js";
import { cli, startCli } from "../support/cli.js";
import { workspace } from "../support/files.js";
import { canMeasurePeak, peakOf } from "../support/peak.js";
import { pyarrow } from "../support/python.js";
import { datasetOf, fitted } from "./helpers.js";

const ARROW = "application/vnd.apache.arrow.stream";
const PATIENCE = { timeout: 30_000 };

async function serve(...flags) {
  const workflow = await fitted(
    [select("user").pipe(categorify()), select("price").pipe(normalize()), select("id")],
    "SELECT unnest(['ada', 'ada', 'bo']) AS user, unnest([1, 2, 3]::DOUBLE[]) AS price, 1::BIGINT AS id",
  );
  return serveWorkflow(workflow, ...flags);
}

async function serveWorkflow(workflow, ...flags) {
  const saved = workspace();
  await workflow.save(saved());
  const server = startCli(["serve", "--workflow", saved(), "--port", "0", ...flags]);
  onTestFinished(() => void server.child.kill("SIGKILL"));
  const origin = await vi.waitFor(() => server.output.stderr.match(/http:\/\/127\.0\.0\.1:\d+/)[0], PATIENCE);
  const send = (path, body, headers) =>
    fetch(origin + path, { method: body === undefined ? "GET" : "POST", body, headers, duplex: "half" });
  async function json(...request) {
    const response = await send(...request);
    return [response.status, await response.json()];
  }
  return {
    ...server,
    workflow,
    saved,
    origin,
    send,
    json,
    transform: (rows) => json("/transform", JSON.stringify(rows)),
  };
}

test("answers JSON and Arrow, names what is wrong, and counts nulls and unseen values", async () => {
  const { transform, json, send, origin } = await serve("--body-limit", "8KiB");
  expect(await transform({ user: "bo", price: 3, id: "9007199254740993" })).toEqual([
    200,
    { user: 4, price: 1, id: "9007199254740993" },
  ]);
  expect(await transform([{ user: null, price: "Infinity", id: 1 }])).toEqual([
    200,
    [{ user: 1, price: "Infinity", id: 1 }],
  ]);
  const table = tableFromArrays({ id: Int32Array.of(7, 8), price: Float64Array.of(1, 2), user: ["ada", "cy"] });
  const answer = await send("/transform", tableToIPC(table), { "content-type": ARROW });
  expect(
    tableFromIPC(await answer.arrayBuffer())
      .toArray()
      .map((row) => row.toJSON()),
  ).toEqual([
    { user: 3n, price: -1, id: 7n },
    { user: 2n, price: 0, id: 8n },
  ]);

  const metrics = await (await send("/metrics")).text();
  expect(metrics).toContain('millrace_null_rate{column="user"} 0.25');
  expect(metrics).toContain('millrace_unseen_rate{column="user"} 0.25');
  expect(metrics).toContain('millrace_requests_total{status="200"} 3');
  expect((await json("/schema"))[1]).toMatchObject({
    inputs: [{ name: "user", type: "string" }, { name: "price" }, { name: "id" }],
    outputs: [{ name: "user", properties: { embedding_sizes: { cardinality: 5 } } }, { type: "float64" }, {}],
  });

  const good = { user: "ada", price: 1, id: 1 };
  expect(await transform([])).toEqual([200, []]);
  const fromPython = '[{"user": "NaN", "price": NaN, "id": 1}, {"user": "bo", "price": -Infinity, "id": 1}]';
  expect(await json("/transform", fromPython)).toMatchObject([200, [{ user: 2, price: null }, { price: "-Infinity" }]]);
  expect(await transform([good, { ...good, price: "1,5" }])).toMatchObject([422, { field: "price", row: 1 }]);
  expect(await transform({ user: "ada", id: 1 })).toMatchObject([422, { field: "price" }]);
  expect(await transform([[good]])).toMatchObject([422, { error: expect.stringMatching(/Row 0 must be an object/) }]);
  expect(await json("/transform", tableToIPC(table.select(["id"])), { "content-type": ARROW })).toMatchObject([
    422,
    { field: "user" },
  ]);
  expect((await json("/transform", '{"user":'))[0]).toBe(400);
  expect((await json("/transform", Buffer.from(JSON.stringify({ ...good, user: "zoë" }), "latin1")))[0]).toBe(400);
  expect((await json("/transform", tableToIPC(table).subarray(0, 500), { "content-type": ARROW }))[0]).toBe(400);
  expect((await transform(Array(1000).fill(good)))[0]).toBe(413);
  expect((await json("/transform", new Blob([" ".repeat(9000)]).stream()))[0]).toBe(413);
  const rebound = await new Promise((resolve) =>
    get(`${origin}/schema`, { headers: { host: "example.com" } }, resolve),
  );
  expect(rebound.resume().statusCode).toBe(403);
});

test("takes up a newer save with no request dropped, outlives a damaged one, and stops cleanly", async () => {
  const { transform, json, workflow, saved, child, finished } = await serve("--reload-interval", "0.05");
  const answers = [];
  const client = async () => {
    while (answers.at(-1) !== "200 5") {
      const [status, row] = await transform({ user: "cy", price: 1, id: 1 });
      answers.push(`${status} ${row.user}`);
    }
  };
  const clients = [client(), client()];
  await vi.waitFor(() => expect(answers).not.toEqual([]), PATIENCE);
  await workflow.update(await datasetOf("SELECT 'cy' AS user, 2::DOUBLE AS price"));
  await workflow.save(saved());
  await Promise.all(clients);
  expect([...new Set(answers)]).toEqual(["200 2", "200 5"]);

  writeFileSync(saved("workflow.json"), "{");
  expect(await json("/reload", "")).toMatchObject([409, { error: expect.stringMatching(/not valid JSON/) }]);
  expect(await json("/health")).toMatchObject([200, { status: "ok", stale: true }]);
  expect(await transform({ user: "cy", price: 1, id: 1 })).toMatchObject([200, { user: 5 }]);
  child.kill("SIGTERM");
  expect((await finished).status).toBe(0);
});

test.skipIf(!canMeasurePeak)("many large bodies at once stay within the memory limit", async () => {
  const { send, transform, child } = await serve("--memory", "256MiB");
  const row = { user: "a".repeat(400), price: 1.5, id: 1 };
  const body = Buffer.from(JSON.stringify(Array(9000).fill(row)));
  async function post() {
    const response = await send("/transform", body);
    const rows = await response.json();
    // On a slow machine, some wait too long.
    return response.status === 503 ? post() : rows.length;
  }
  expect(await Promise.all(Array.from({ length: 40 }, post))).toEqual(Array(40).fill(9000));
  const [status, { error }] = await transform({ ...row, unused: Array(1_000_000).fill({}) });
  expect([status, error]).toEqual([413, expect.stringContaining("--memory")]);
  expect(peakOf(child)).toBeLessThan(256);
});

test("behind stalled uploads, large requests wait or get 503, and small ones are answered", async () => {
  const { origin, transform } = await serve("--memory", "256MiB");
  const headers = { "content-length": 4 << 20 };
  const uploads = Array.from({ length: 70 }, () => request(`${origin}/transform`, { method: "POST", headers }));
  const refusal = await new Promise((resolve) => {
    for (const upload of uploads)
      upload
        .on("response", resolve)
        .on("error", () => {})
        .write("[");
  });
  expect([refusal.statusCode, refusal.headers["retry-after"]]).toEqual([503, "1"]);
  const row = { user: "ada", price: 1, id: 1 };
  expect((await transform(row))[0]).toBe(200);
  for (const upload of uploads) upload.destroy();
  await vi.waitFor(async () => expect((await transform(Array(9000).fill(row)))[0]).toBe(200), PATIENCE);
});

test("a body limit that does not fit is refused at the start, with a memory limit that works", async () => {
  const { saved, workflow } = await serve();
  const flags = ["--body-limit", "64MiB", "--memory"];
  const { status, stderr } = await cli(["serve", "--workflow", saved(), "--port", "0", ...flags, "256MiB"]);
  expect([status, stderr]).toEqual([1, expect.stringContaining("Lower --body-limit")]);
  const { transform } = await serveWorkflow(workflow, ...flags, /--memory (\w+)/.exec(stderr)[1]);
  expect((await transform({ user: "ada", price: 1, id: 1 }))[0]).toBe(200);
});

test("asks for its token, and leaves loopback only with one", async () => {
  const { send, saved } = await serve("--token", "s3cret");
  const statusOf = async (path, token) =>
    (await send(path, undefined, token && { authorization: `Bearer ${token}` })).status;
  expect([await statusOf("/schema"), await statusOf("/metrics", "wrong")]).toEqual([401, 401]);
  expect([await statusOf("/schema", "s3cret"), await statusOf("/health")]).toEqual([200, 200]);
  // The folder is not there, so nothing could start listening even if the check failed.
  const refused = await cli(["serve", "--workflow", saved("absent"), "--host", "0.0.0.0"]);
  expect(refused).toMatchObject({ status: 2, stderr: expect.stringMatching(/MILLRACE_TOKEN/) });
});

test("Arrow's durations and decimals are read as a batch job reads them, in lists too", async () => {
  const at = workspace();
  await pyarrow(
    at(),
    `
    def waits(ticks, unit): return pa.array([[ticks]], pa.list_(pa.duration(unit)))
    write("fit.parquet", {"waits": waits(1, "s"), "items": [[7]], "x": [7]})
    for name, ticks in (("whole", 1000), ("fine", 1500)):
        table = pa.table({"waits": waits(ticks, "ms"), "items": [[Decimal("7.00")]], "x": [Decimal("7.00000000000000000001")]})
        with pa.ipc.new_stream(name, table.schema) as writer: writer.write_table(table)`,
  );
  const workflow = workflowOf([select("waits", "items", "x").pipe(categorify())]);
  await workflow.fit(await Dataset.open(at("fit.parquet")));
  const { json } = await serveWorkflow(workflow);
  const post = (name) =>
    json("/transform", readFileSync(at(name)), { "content-type": ARROW, accept: "application/json" });
  expect(await post("whole")).toEqual([200, [{ waits: [3], items: [3], x: 2 }]]);
  expect(await post("fine")).toEqual([422, { error: expect.stringContaining('Field "waits"') }]);
});

test("a long number in JSON is not rounded into another key", async () => {
  const workflow = await fitted(
    [select("d", "l", "f").pipe(categorify()), select("x")],
    `SELECT d, [d] AS l, 9007199254740992::DOUBLE AS f, 1::DOUBLE AS x
      FROM (SELECT unnest(['0.123456789012345678', '0.12345678901234568']::DECIMAL(38, 18)[]) AS d)`,
  );
  const { json } = await serveWorkflow(workflow);
  const row = (d, f) => `{"d": ${d}, "l": [${d}, null], "f": ${f}, "x": 9007199254740993}`;
  const [first, second] = [row("0.123456789012345678", "9007199254740992"), row("0.12345678901234568", "0.5")];
  const answers = [
    { d: 3, l: [3, 1], f: 3, x: 2 ** 53 },
    { d: 4, l: [4, 1], f: 2, x: 2 ** 53 },
  ];
  expect(await json("/transform", first)).toEqual([200, answers[0]]);
  expect(await json("/transform", `[${first}, ${second}]`)).toEqual([200, answers]);
  expect(await json("/transform", row("0.5", "9007199254740993"))).toEqual([
    422,
    { error: expect.stringMatching(/9007199254740993 cannot be held exactly/) },
  ]);
  expect(await json("/transform", '{"l": [0.123456789012345678]}')).toMatchObject([422, { field: "d" }]);
});

test("Arrow's decimal is not rounded into a float key of a workflow that was fitted on CSV", async () => {
  const at = workspace();
  await pyarrow(
    at(),
    `
    for name, x in (("short", "0.10"), ("long", "0.10000000000000000001")):
        table = pa.table({"x": [Decimal(x)]})
        with pa.ipc.new_stream(name, table.schema) as writer: writer.write_table(table)`,
  );
  writeFileSync(at("fit.csv"), "x\n0.1\n");
  const workflow = workflowOf([select("x").pipe(categorify())]);
  await workflow.fit(await Dataset.open(at("fit.csv")));
  const { json } = await serveWorkflow(workflow);
  const post = (name) =>
    json("/transform", readFileSync(at(name)), { "content-type": ARROW, accept: "application/json" });
  expect(await post("short")).toEqual([200, [{ x: 3 }]]);
  expect(await post("long")).toEqual([422, { error: expect.stringMatching(/has more digits than a float/) }]);
});
