import { writeFileSync } from "node:fs";
import { categorify, Dataset, joinExternal, select, targetEncoding, Workflow } from "millrace";
import { expect, onTestFinished, test, vi } from "vitest";
import { cli } from "../support/cli.js";
import { parquet, query, readRows, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";
import { canMeasurePeak, measuredCli } from "../support/peak.js";

const KEYS = 30_000;
const THREADS = { threads: 3, memory: "2GiB" };
/** Every table is shared, and several tasks fill each. */
const SHARING = { sharesTables: true, partRows: 4000, taskRows: 4000 };
const IDS = [select("key").pipe(categorify({ dtype: "int32" }))];

/** However long the next job takes to come. */
function keepIdleThreads() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.runOnlyPendingTimers().useRealTimers());
}

const fillTasks = ({ stages }) => stages.find(({ name }) => name === "transform: share tables")?.tasks ?? 0;
const writeKeys = (path, key, count = KEYS) => writeQuery(path, `SELECT ${key} AS key FROM range(${count}) t(n)`);
/** A third of them are past those of the table. */
const writeDrawn = (path, key) =>
  writeQuery(
    path,
    `SELECT if(i % 13 = 0, NULL, ${key}) AS key FROM (SELECT i, hash(i) % ${1.5 * KEYS} AS n FROM range(20000) t(i))`,
  );
const idsOf = (fit, batch) =>
  query(`
    SELECT if(key IS NULL, 1, coalesce(id, 2))::INTEGER AS key
    FROM read_parquet('${batch}', file_row_number = true)
    LEFT JOIN (SELECT key, 2 + row_number() OVER (ORDER BY key) AS id FROM ${parquet(fit)}) USING (key)
    ORDER BY file_row_number`);

test.each([
  ["int32", "(n::INTEGER - 9) * 40009"],
  ["int64", "n::BIGINT * 1000000007"],
  ["float", "n / 8"],
  ["short string", "if(n = 5, '', n::VARCHAR)"],
  ["long string", "repeat('a-prefix/', (n % 9)::INTEGER) || n"],
  ["dense int32", "n::INTEGER - 500"],
  ["dense int64", "2 * n::BIGINT + 10000000000"],
  ["dense float", "n::DOUBLE"],
  ["nearly dense float", "if(n = 9, 8.5, n)::DOUBLE"],
  ["dense but large uint32", "(n + 2147483000)::UINTEGER"],
])("threads that share a vocabulary of %s keys give DuckDB's ids", async (_type, key) => {
  const at = workspace();
  const [fit, batch] = [await writeKeys(at("fit.parquet"), key), await writeDrawn(at("batch.parquet"), key)];
  tune(SHARING);
  const { rows, report } = await runWorkflow(IDS, fit, batch, THREADS);
  expect(rows).toEqual(await idsOf(fit, batch));
  expect(fillTasks(report)).toBe(8);
});

test.each([
  ["among those looked up is unknown", "n::VARCHAR", 0],
  ["in the table leaves each thread to build its own", "if(n = 7, repeat('x', 300000), n::VARCHAR)", 8],
])("a key too long to share %s", async (_case, key, refills) => {
  const at = workspace();
  const fit = await writeKeys(at("fit.parquet"), key);
  const batch = await writeKeys(at("batch.parquet"), "if(n % 40 IN (0, 39), repeat('x', 300000), n::VARCHAR)", 120);
  tune(SHARING);
  keepIdleThreads();
  const { rows, workflow } = await runWorkflow(IDS, fit, batch, THREADS);
  expect(rows).toEqual(await idsOf(fit, batch));
  expect(fillTasks(await workflow.transform(await Dataset.open(batch)).toParquet(at("again")))).toBe(refills);
});

test.each([
  ["fit", {}, 5],
  ["do not fit", { tableBytes: 200_000 }, 6],
])(
  "joins and target encodings give the same rows when shared, where their strings %s",
  async (_case, limits, targets) => {
    const at = workspace();
    const side = await writeQuery(
      at("side.parquet"),
      `SELECT 'user/' || n AS key, nullif(n % 9, 4) / 4 AS a, n::INTEGER AS b, n % 2 = 0 AS d, 'city' || n % 7 AS c FROM range(${KEYS}) t(n)`,
    );
    const input = await writeQuery(
      at("in.parquet"),
      `SELECT nullif('user/' || hash(i) % ${1.5 * KEYS}, 'user/3') AS key, i % ${targets} AS y FROM range(20000) t(i)`,
    );
    const spec = [
      select("key").pipe(joinExternal({ table: side, on: "key" })),
      select("key").pipe(targetEncoding({ target: "y", kfold: 3 })),
    ];
    const apart = await runWorkflow(spec, input, input, THREADS);
    tune({ ...SHARING, ...limits });
    const together = await runWorkflow(spec, input, input, THREADS);
    expect(together.rows).toEqual(apart.rows);
    expect([fillTasks(apart.report), fillTasks(together.report) > 0]).toEqual([0, true]);
  },
);

test("threads keep their shared tables for the next job, and change them for another workflow's", async () => {
  const at = workspace();
  const batch = await writeDrawn(at("batch.parquet"), "n::VARCHAR");
  const dataset = await Dataset.open(batch);
  tune(SHARING);
  keepIdleThreads();
  const fitted = [];
  for (const [name, key] of Object.entries({ a: "n::VARCHAR", b: "(2 * n)::VARCHAR" })) {
    const [workflow, fit] = [new Workflow(IDS, THREADS), await writeKeys(at(`${name}.parquet`), key)];
    await workflow.fit(await Dataset.open(fit));
    fitted.push({ workflow, expected: await idsOf(fit, batch) });
  }
  const order = [0, 0, 1, 0];
  const reports = [];
  for (const [run, which] of order.entries())
    reports.push(await fitted[which].workflow.transform(dataset).toParquet(at(`out-${run}`)));
  expect(reports.map(fillTasks)).toEqual([8, 0, 8, 8]);
  for (const [run, which] of order.entries()) expect(await readRows(at(`out-${run}`))).toEqual(fitted[which].expected);
});

test("a job that is stopped while tables are being filled leaves the next one right", async () => {
  const at = workspace();
  const [fit, batch] = [await writeKeys(at("fit.parquet"), "n / 8"), await writeDrawn(at("batch.parquet"), "n / 8")];
  tune(SHARING);
  const workflow = new Workflow(IDS, THREADS);
  await workflow.fit(await Dataset.open(fit));
  const output = workflow.transform(await Dataset.open(batch));
  const stop = new AbortController();
  const onProgress = ({ stage, fraction }) => stage === "transform: share tables" && fraction > 0 && stop.abort();
  await expect(output.toParquet(at("out"), { signal: stop.signal, onProgress })).rejects.toThrow(/cancelled/);
  const ids = [];
  for await (const rows of output.batches()) ids.push(...rows.toArray().map(({ key }) => ({ key })));
  expect(ids).toEqual(await idsOf(fit, batch));
});

test.skipIf(!canMeasurePeak)("a table that no arena could hold is shared within the limit", async () => {
  const at = workspace();
  const input = await writeKeys(at("in.parquet"), "md5(n::VARCHAR)", 1_500_000);
  writeFileSync(at("spec.json"), JSON.stringify({ branches: [{ columns: ["key"], ops: [{ op: "Categorify" }] }] }));
  expect((await cli(["fit", input, "--workflow", at("spec.json"), "--save", at("saved")])).status).toBe(0);
  const limits = ["--memory", "576MiB", "--threads", "4", "--json"];
  const { stdout, peak } = await measuredCli(
    ["transform", input, "--workflow", at("saved"), "--out", at("out"), ...limits],
    { env: { MILLRACE_TUNING: JSON.stringify({ sharesTables: true }) } },
  );
  const report = JSON.parse(stdout);
  expect([fillTasks(report) > 0, report.spilledBytes, peak < 576]).toEqual([true, 0, true]);
  const [{ wrong }] = await query(`
    SELECT count(*) FILTER (id <> key)::INTEGER AS wrong
    FROM (SELECT 2 + row_number() OVER (ORDER BY key) AS id FROM read_parquet('${input}', file_row_number = true)
          ORDER BY file_row_number) POSITIONAL JOIN ${parquet(at("out"))}`);
  expect(wrong).toBe(0);
});

/** The arguments of a transform on three threads, whose one large table is shared. */
async function savedJob(at) {
  const input = await writeQuery(at("in.parquet"), `SELECT md5(n::VARCHAR) AS key, n FROM range(${4 * KEYS}) t(n)`);
  const branches = [{ columns: ["key"], ops: [{ op: "Categorify" }] }, { columns: ["n"] }];
  writeFileSync(at("spec.json"), JSON.stringify({ branches }));
  expect((await cli(["fit", input, "--workflow", at("spec.json"), "--save", at("saved")])).status).toBe(0);
  return [input, "--workflow", at("saved"), "--threads", "3", "--memory", "2GiB", "--json"];
}

const tuned = (tuning) => ({ MILLRACE_TUNING: JSON.stringify({ taskRows: 10_000, ...tuning }) });

test("a plan has the tasks that then run", async () => {
  const at = workspace();
  const [args, env] = [await savedJob(at), tuned({ sharesTables: true })];
  const plan = JSON.parse((await cli(["plan", ...args], { env })).stdout);
  const report = JSON.parse((await cli(["transform", ...args, "--out", at("out")], { env })).stdout);
  const planned = plan.stages.filter(({ tasks }) => tasks.length > 0).map(({ name, tasks }) => [name, tasks.length]);
  expect(planned).toEqual(report.stages.map(({ name, tasks }) => [name, tasks]));
  expect(planned.map(([name]) => name)).toEqual(["transform: share tables", "transform: write"]);
});

test.runIf(process.platform === "linux")(
  "a cap on virtual memory that has room only for the arenas is enough",
  async () => {
    const at = workspace();
    const args = await savedJob(at);
    const under = (gibibytes, tuning) => {
      const launcher = ["bash", "-c", `ulimit -v ${gibibytes * 2 ** 20}; exec "$@"`, "bash"];
      return cli(["transform", ...args, "--out", at("out"), "--overwrite"], { env: tuned(tuning), launcher });
    };
    let least = 28;
    while ((await under(least, {})).status !== 0 && least < 100) least += 4;
    expect(await under(least + 2, { sharesTables: true })).toMatchObject({ status: 0 });
  },
);
