import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { categorify, Dataset, select, Workflow } from "millrace";
import { expect, test } from "vitest";
import { cli, startCli } from "../support/cli.js";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";

const rowsOf = (salt) => `SELECT hash(i + ${salt}) % 50000 AS a, md5((i % 999)::VARCHAR) AS b FROM range(200000) t(i)`;

async function setUp() {
  const at = workspace();
  await writeQuery(at("data.parquet"), rowsOf(0), "ROW_GROUP_SIZE 10000");
  writeFileSync(at("spec.yaml"), "branches: [{ columns: [a, b], ops: [{ op: Categorify }] }]");
  // Many small tasks, so that there is a middle to be stopped in.
  const options = { cwd: at(), env: { MILLRACE_TUNING: '{"taskRows":2000}' } };
  const args = (out) => [
    "run",
    "data.parquet",
    "--workflow",
    "spec.yaml",
    "--out",
    out,
    "--scratch",
    "scratch",
    "--json",
  ];
  return { at, args, options };
}

function filesUnder(folder) {
  try {
    return readdirSync(folder, { recursive: true });
  } catch {
    return [];
  }
}

async function stopWhen({ child, finished }, signal, folder, pattern) {
  while (child.exitCode === null && filesUnder(folder).filter((name) => pattern.test(name)).length < 5)
    await setTimeout(2);
  child.kill(signal);
  return finished;
}

const digest = async (out) =>
  (await query(`SELECT md5(string_agg(a || ' ' || b, ',')) AS digest FROM ${parquet(out)}`))[0].digest;

test.each([
  ["fit", "scratch", /tasks\/\w+\.json$/],
  ["transform", "out", /\/part-\d+\.parquet$/],
])(
  "after kill -9 in the %s, the same command reuses finished tasks and completes the output",
  async (_stage, folder, pattern) => {
    const { at, args, options } = await setUp();
    expect((await stopWhen(startCli(args("out"), options), "SIGKILL", at(folder), pattern)).signal).toBe("SIGKILL");
    expect(filesUnder(at("out")).filter((name) => /^(part-|_SUCCESS)/.test(name))).toEqual([]);
    for (const name of readdirSync(at("scratch"))) expect(statSync(at("scratch", name)).mode & 0o777).toBe(0o700);

    const [resumed] = [await cli(args("out"), options), await cli(args("clean"), options)];
    expect(resumed.status, resumed.stderr).toBe(0);
    expect(JSON.parse(resumed.stdout).tasks.reused).toBeGreaterThanOrEqual(4);
    expect(await digest(at("out"))).toBe(await digest(at("clean")));
    expect(readdirSync(at("out")).sort()).toEqual(readdirSync(at("clean")).sort());
    expect(readdirSync(at("scratch"))).toEqual([]);
  },
);

test("nothing is reused once the input has changed", async () => {
  const { at, args, options } = await setUp();
  await stopWhen(startCli(args("out"), options), "SIGKILL", at("out"), /\/part-\d+\.parquet$/);
  await writeQuery(at("data.parquet"), rowsOf(1), "ROW_GROUP_SIZE 10000");
  expect(JSON.parse((await cli(args("out"), options)).stdout).tasks.reused).toBe(0);
  await cli(args("clean"), options);
  expect(await digest(at("out"))).toBe(await digest(at("clean")));
});

test("Ctrl-C stops a job, and leaves nothing behind", async () => {
  const { at, args, options } = await setUp();
  const result = await stopWhen(startCli(args("out"), options), "SIGINT", at("out"), /\/part-\d+\.parquet$/);
  expect(result).toMatchObject({ status: 130, stderr: expect.stringContaining("cancelled") });
  expect([...filesUnder(at("out")), ...filesUnder(at("scratch"))]).toEqual([]);
});

test("Ctrl-C stops a save, even one that waits for another machine's", async () => {
  const { at, options } = await setUp();
  mkdirSync(at("saved/_saving/leases"), { recursive: true });
  writeFileSync(
    at("saved/_saving/leases/1"),
    JSON.stringify({ host: "elsewhere", pid: 1, renewedAt: Date.now() + 1e6 }),
  );
  const fit = startCli("fit data.parquet --workflow spec.yaml --save saved --scratch scratch".split(" "), options);
  while (fit.child.exitCode === null && !filesUnder(at("scratch")).some((name) => name.endsWith("fit.json")))
    await setTimeout(20);
  await setTimeout(500);
  fit.child.kill("SIGINT");
  expect(await fit.finished).toMatchObject({ status: 130, stderr: expect.stringContaining("cancelled") });
  expect([readdirSync(at("saved")), readdirSync(at("scratch"))]).toEqual([["_saving"], []]);
});

/** Its vocabulary is large enough to be copied while the job transforms. */
async function withLargeSave(ops = "", save = "saved") {
  const at = workspace();
  await writeQuery(at("data.parquet"), "SELECT md5(i::VARCHAR) AS a, i::VARCHAR AS b FROM range(150000) t(i)");
  const branches = `[{ columns: [a], ops: [{ op: Categorify }] }, { columns: [b], ops: [${ops}] }]`;
  writeFileSync(at("spec.yaml"), `branches: ${branches}`);
  const args = `run data.parquet --workflow spec.yaml --out out --save ${save} --scratch scratch`.split(" ");
  return {
    at,
    start: (tuning = {}) => startCli(args, { cwd: at(), env: { MILLRACE_TUNING: JSON.stringify(tuning) } }),
  };
}

test("a transform that fails leaves nothing of the save that had begun beside it", async () => {
  const { at, start } = await withLargeSave(
    `{ op: Derive, expr: "CAST(x AS BIGINT) * 70000000000000" }`,
    "saved/today/clicks",
  );
  expect(await start().finished).toMatchObject({ stderr: expect.stringMatching(/Derive/) });
  expect(existsSync(at("saved"))).toBe(false);
});

test("a large workflow can be saved under a hidden name within the output", async () => {
  const { at, start } = await withLargeSave("", "out/_workflow");
  expect(await start().finished).toMatchObject({ status: 0 });
  expect(readdirSync(at("out/_workflow")).sort()).toEqual(["vocabularies", "workflow.json"]);
});

test("tables that a killed job had staged are not a save, and go with the next", async () => {
  const { at, start } = await withLargeSave();
  const { child, finished } = start({ taskRows: 500 });
  while (child.exitCode === null && !filesUnder(at("saved")).some((name) => /staged.*parquet$/.test(name)))
    await setTimeout(2);
  child.kill("SIGKILL");
  await finished;
  expect(readdirSync(at("saved"))).toEqual(["_millrace-staged-tables"]);
  expect((await start().finished).status).toBe(0);
  expect(readdirSync(at("saved")).sort()).toEqual(["vocabularies", "workflow.json"]);
  expect((await cli(["transform", at("data.parquet"), "--workflow", at("saved"), "--out", at("again")])).status).toBe(
    0,
  );
  expect(await digest(at("again"))).toBe(await digest(at("out")));
});

test("the same job twice at once gives two whole outputs", async () => {
  const { at, args, options } = await setUp();
  const results = await Promise.all(["one", "two"].map((out) => cli(args(out), options)));
  expect(results.map(({ status, stderr }) => status && stderr)).toEqual([0, 0]);
  expect(await digest(at("one"))).toBe(await digest(at("two")));
  expect(readdirSync(at("scratch"))).toEqual([]);
});

test("an input replaced during a job fails it", async () => {
  const { at } = await setUp();
  const dataset = await Dataset.open(at("data.parquet"));
  const workflow = new Workflow([select("a").pipe(categorify())]);
  await workflow.fit(dataset);
  await writeQuery(at("data.parquet"), rowsOf(1));
  await expect(workflow.transform(dataset).toParquet(at("out"))).rejects.toThrow(
    /data.parquet changed after it was opened/,
  );
  await workflow.dispose();
  expect(existsSync(at("out/_SUCCESS"))).toBe(false);
});

test("a write that the system refuses fails the job by name, with nothing marked whole", async () => {
  const { at, args } = await setUp();
  // A cap on file size stands in for a full disk, which only a privileged test could make.
  const command = [
    "-c",
    'trap "" XFSZ; ulimit -f 300; exec "$@"',
    "bash",
    process.execPath,
    `${repository}/bin/millrace.js`,
    ...args("out"),
  ];
  const failure = await promisify(execFile)("bash", command, { cwd: at() }).catch((error) => error);
  expect(failure).toMatchObject({ code: 1, stderr: expect.stringMatching(/Cannot write .*limit on file size/) });
  expect(existsSync(at("out/_SUCCESS"))).toBe(false);
  const beneathFile = await cli(args("data.parquet/out"), { cwd: at() });
  expect(beneathFile).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/data.parquet\/out.*is a file, not a folder/),
  });
});
