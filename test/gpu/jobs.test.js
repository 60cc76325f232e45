import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { loadCase } from "../support/cases.js";
import { cli, startCli } from "../support/cli.js";
import { until } from "../support/cluster.js";
import { query, readRows, writeQuery } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";
import { DRIVERS, LAVAPIPE, ON_GPU, SWIFTSHADER } from "../support/gpu.js";

const MiB = 2 ** 20;
const here = (name) => join(repository, "test/gpu", name);
const WATCHED = { NODE_OPTIONS: `--require ${JSON.stringify(here("watch-dawn.cjs"))}` };
const WITH_FUNCTIONS = ["--plugin", here("functions.js")];

const CASE_NAMES = ["categorify-joint", "normalize-min-max", "pipeline-movielens", "pipeline-session"];

const CRITEO = [
  { columns: ["I*"], ops: [{ op: "FillMissing" }, { op: "Clip", minValue: 0 }, { op: "Normalize" }] },
  { columns: ["C*"], ops: [{ op: "Categorify", maxSize: 10_000_000 }] },
];

/** Criteo's kinds of column. C3 has more keys than a table in a 16 MiB pool can hold. */
const writeClicks = (path, rows) =>
  writeQuery(
    path,
    `SELECT nullif((i * i % 97 - 5)::INT, 4) AS I1, nullif(i * 0.37 - 9, -9)::DOUBLE AS I2, nullif(i * i % 1013, 1)::INT AS C1,
       nullif('k' || (i * i % 211), 'k4') AS C2, md5((i % 170000)::TEXT) AS C3, [i % 5, i % 3] AS C4 FROM range(${rows}) t(i)`,
  );

/** Returns a function that runs the branches on the input into a named folder. */
function jobOn(at, input, branches) {
  writeFileSync(at("spec.json"), JSON.stringify({ branches }));
  const args = (name) => ["run", input, "--workflow", at("spec.json"), "--out", at(name), "--json"];
  return Object.assign((name, flags = [], env = {}) => cli([...args(name), ...flags], { env }), { args });
}

function reportOf({ status, stdout, stderr }) {
  expect(status, stderr).toBe(0);
  return JSON.parse(stdout);
}

/** The most bytes that real buffers held at once. */
function peakIn(log) {
  let [held, peak] = [0, 0];
  for (const change of readFileSync(log, "utf8").trim().split("\n")) {
    held += Number(change);
    peak = Math.max(peak, held);
  }
  return peak;
}

function sameOutput(at) {
  const [gpu, cpu] = ["gpu", "cpu"].map((name) =>
    readdirSync(at(name))
      .filter((file) => file.endsWith(".parquet"))
      .sort()
      .map((file) => readFileSync(at(`${name}/${file}`))),
  );
  return gpu.length > 0 && Buffer.concat(gpu).equals(Buffer.concat(cpu));
}

for (const { name, env, missing } of DRIVERS) {
  describe.skipIf(missing)(`on ${name}`, () => {
    async function passedChecks(file) {
      const options = { env: { ...process.env, ...env } };
      const checks = promisify(execFile)(process.execPath, ["--test-reporter=tap", here(file)], options);
      const { stdout, code = 0 } = await checks.catch((failure) => failure);
      expect(code, stdout).toBe(0);
      return Number(/^# pass (\d+)/m.exec(stdout)[1]);
    }

    test("every kernel gives the CPU's answers", async () => {
      expect(await passedChecks("kernels.check.js")).toBeGreaterThan(30);
    });

    test("a user's faulty kernel leaves a shared device working", async () => {
      expect(await passedChecks("user-kernels.check.js")).toBe(1);
    });

    // Lavapipe binds only 128 MiB, so there the table is also split.
    test.runIf(name === "lavapipe")("6M int64 keys stay on the device under a cap of 3 GiB", async () => {
      expect(await passedChecks("large-table.check.js")).toBe(1);
    });

    test("the Criteo job spills a table in a 16 MiB pool, and writes the CPU's bytes", async () => {
      const at = workspace();
      const run = jobOn(at, await writeClicks(at("in.parquet"), 200_000), CRITEO);
      const limits = ["--threads", "1", "--memory", "512MiB"];
      const watched = { ...env, ...WATCHED, BUFFER_LOG: at("buffers") };
      const report = reportOf(await run("gpu", [...ON_GPU, ...limits, "--device-memory", "16MiB"], watched));
      // Pages follow the arena's size, so the CPU gets what the driver (192 MiB) and its pool left the GPU job.
      reportOf(await run("cpu", ["--threads", "1", "--memory", "304MiB"]));
      expect(sameOutput(at)).toBe(true);
      expect(report.device).toMatchObject({ kind: "gpu", capBytes: 16 * MiB, peakBytes: peakIn(at("buffers")) });
      expect(report.device.peakBytes).toBeLessThanOrEqual(16 * MiB);
      expect(report.workers.some(({ device }) => device.spills > 0)).toBe(true);
      expect(report.peakMemoryBytes).toBeLessThan(512 * MiB);
    });

    test("Kernel runs through gpu.js under the cap, within its tolerance", async () => {
      const at = workspace();
      const input = await writeQuery(
        at("in.parquet"),
        "SELECT nullif(i - 300, 5) * 1.7::DOUBLE AS x, i % 9 AS y FROM range(20000) t(i)",
      );
      const ops = ["signedLog", "halve"].map((name) => ({ op: "Kernel", function: name }));
      const run = jobOn(at, input, [{ columns: ["x", "y"], ops }]);
      const flags = [...WITH_FUNCTIONS, ...ON_GPU, "--device-memory", "8MiB"];
      const { device } = reportOf(await run("gpu", flags, { ...env, ...WATCHED, BUFFER_LOG: at("buffers") }));
      expect(device.dispatches).toBeGreaterThanOrEqual(4);
      expect(peakIn(at("buffers"))).toBeLessThanOrEqual(8 * MiB);
      const [given, found] = [await readRows(input), await readRows(at("gpu"))];
      const isWrong = (x, result) => {
        if (x === null || result === null) return x !== result;
        const expected = (Math.sign(Number(x)) * Math.log1p(Math.abs(Number(x)))) / 2;
        return !(Math.abs(result - expected) <= 1e-5 * Math.max(1, Math.abs(expected)));
      };
      expect(given.filter(({ x, y }, row) => isWrong(x, found[row].x) || isWrong(y, found[row].y))).toEqual([]);
    });
  });
}

describe.skipIf(LAVAPIPE.missing)("a GPU job with room on the device", () => {
  const flags = [...ON_GPU, "--threads", "1", "--memory", "2GiB", "--device-memory", "128MiB"];
  const savedIn = (folder) =>
    readdirSync(folder, { recursive: true })
      .filter((file) => /-[0-9a-f]{16}\.parquet$/.test(file))
      .sort();

  test.each([
    ["ranks whole vocabularies", {}],
    ["sorts the runs of split tasks", { taskRows: 30_000 }],
  ])("%s there, so that the host's tables stay empty", async (_case, tuning) => {
    const at = workspace();
    const input = await writeQuery(
      at("in.parquet"),
      "SELECT nullif(i * i % 90001 - 45000, 1)::INT AS C1, 'user/' || C1 AS C2, C1 * 4000000001 AS C3 FROM range(60000) t(i)",
    );
    const ops = [{ op: "Categorify", maxSize: 30_000 }];
    writeFileSync(at("spec.json"), JSON.stringify({ branches: [{ columns: ["C*"], ops }] }));
    const fit = async (name, more, env) =>
      reportOf(
        await cli(["fit", input, "--workflow", at("spec.json"), "--save", at(name), "--json", ...more], { env }),
      );
    // The host would spill whatever it was given to count.
    const limit = tuning.taskRows ? {} : { tableBytes: 20_000 };
    const report = await fit("gpu", flags, {
      ...LAVAPIPE.env,
      MILLRACE_TUNING: JSON.stringify({ ...tuning, ...limit }),
    });
    await fit("cpu", ["--threads", "1"], {});
    expect([report.spilledBytes > 0, report.device.spills]).toEqual(["taskRows" in tuning, 0]);
    expect(savedIn(at("gpu"))).toHaveLength(3);
    for (const file of [...savedIn(at("cpu")), "workflow.json"])
      expect(readFileSync(at(`gpu/${file}`)).equals(readFileSync(at(`cpu/${file}`))), file).toBe(true);
  });

  test("keeps several batches of a transform in flight, and gives the CPU's rows", async () => {
    const at = workspace();
    const input = await writeQuery(
      at("in.parquet"),
      `SELECT CASE i % 7 WHEN 0 THEN 'NaN'::DOUBLE WHEN 1 THEN NULL ELSE i - 900 END AS I1, i % 11 - 3 AS I2,
         'k' || i * i % 5003 AS C1, nullif(i % 13, 5) AS C2, range(i, i + i % 3) AS C3 FROM range(12000) t(i)`,
      "ROW_GROUP_SIZE 2048",
    );
    const run = jobOn(at, input, [{ ...CRITEO[0], ops: CRITEO[0].ops.slice(0, 2) }, CRITEO[1]]);
    reportOf(await run("gpu", flags, { ...LAVAPIPE.env, ...WATCHED, READ_LOG: at("reads") }));
    reportOf(await run("cpu", ["--threads", "1"]));
    expect(await readRows(at("gpu"))).toEqual(await readRows(at("cpu")));
    expect(Math.max(...readFileSync(at("reads"), "utf8").trim().split("\n").map(Number))).toBe(3);
  });

  test("uploads a vocabulary once, however many tasks look keys up in it", async () => {
    const at = workspace();
    const input = await writeQuery(
      at("in.parquet"),
      "SELECT 'k' || i AS C1 FROM range(8192) t(i)",
      "ROW_GROUP_SIZE 2048",
    );
    writeFileSync(at("spec.json"), JSON.stringify({ branches: [CRITEO[1]] }));
    reportOf(await cli(["fit", input, "--workflow", at("spec.json"), "--save", at("saved"), "--json"]));
    const transform = async (name, more) => {
      const args = ["transform", input, "--workflow", at("saved"), "--out", at(name), "--files", "4", "--json"];
      return reportOf(await cli([...args, ...more], { env: LAVAPIPE.env }));
    };
    const { tasks, device } = await transform("gpu", flags);
    await transform("cpu", []);
    // Two passes build the table, and each task looks one batch up.
    expect([tasks.total, device.dispatches]).toEqual([4, 2 + 4]);
    expect(await readRows(at("gpu"))).toEqual(await readRows(at("cpu")));
  });
});

describe.skipIf(SWIFTSHADER.missing)("a GPU job", () => {
  const { env } = SWIFTSHADER;
  async function smallJob(branches = CRITEO) {
    const at = workspace();
    return { at, run: jobOn(at, await writeClicks(at("in.parquet"), 3000), branches) };
  }

  test("writes the CPU's bytes for lists, joint vocabularies, joins and ranges", async () => {
    const at = workspace();
    writeFileSync(at("cases.json"), JSON.stringify(CASE_NAMES.map((name) => ({ ...loadCase(name), name }))));
    const args = [here("cases.check.js"), at(), at("cases.json")];
    const { stdout } = await promisify(execFile)(process.execPath, args, { env: { ...process.env, ...env } });
    expect(stdout).toBe(`${CASE_NAMES.length} workflows agree\n`);
  });

  test.each([
    ["finished counts spill on the host", CRITEO, { tableBytes: 20_000 }],
    [
      "a filter unpacks indices among nulls",
      [{ columns: ["C1", "C2"], ops: [{ op: "Dropna" }, { op: "Categorify" }] }],
      {},
    ],
  ])("gives the CPU's rows where %s", async (_case, branches, tuning) => {
    const { at, run } = await smallJob(branches);
    const tuned = { ...env, MILLRACE_TUNING: JSON.stringify(tuning) };
    const { spilledBytes, device } = reportOf(await run("gpu", [...ON_GPU, "--threads", "1"], tuned));
    reportOf(await run("cpu", ["--threads", "1"]));
    expect([spilledBytes > 0, device.spills]).toEqual(["tableBytes" in tuning, 0]);
    expect(await readRows(at("gpu"))).toEqual(await readRows(at("cpu")));
  });

  test("keeps all its threads under one cap", async () => {
    const { at, run } = await smallJob();
    const flags = [...ON_GPU, "--threads", "2", "--memory", "1GiB", "--device-memory", "32MiB"];
    const tuning = { MILLRACE_TUNING: '{"taskRows":500}', BUFFER_LOG: at("buffers") };
    const { workers, device } = reportOf(await run("gpu", flags, { ...env, ...WATCHED, ...tuning }));
    expect(workers.length).toBeGreaterThanOrEqual(2);
    expect(device).toMatchObject({ capBytes: 32 * MiB, peakBytes: peakIn(at("buffers")) });
    expect(device.peakBytes).toBeLessThanOrEqual(32 * MiB);
  });

  test("retries the task that lost its device", async () => {
    const { at, run } = await smallJob();
    const { tasks } = reportOf(
      await run("gpu", [...ON_GPU, "--threads", "1"], { ...env, ...WATCHED, LOSE_ONCE: at("lost") }),
    );
    reportOf(await run("cpu", ["--threads", "1"]));
    expect([existsSync(at("lost")), tasks.retried, sameOutput(at)]).toEqual([true, 1, true]);
  });

  test("names the file whose packed indices are out of range", async () => {
    const at = workspace();
    const input = await writeQuery(
      at("in.parquet"),
      "SELECT 'k' || i % 5 AS C1 FROM range(3000) t(i)",
      "CODEC uncompressed",
    );
    const [{ page }] = await query(`SELECT data_page_offset::INT AS page FROM parquet_metadata('${input}')`);
    writeFileSync(input, readFileSync(input).fill(255, page + 60, page + 63));
    const run = jobOn(at, input, [CRITEO[1]]);
    for (const { stderr } of [await run("gpu", ON_GPU, env), await run("cpu", ["--device", "cpu"])])
      expect(stderr).toContain(
        `${input}, column "C1", row group 0: The file is damaged: a dictionary index is out of range`,
      );
  });

  test("stops cleanly when it is interrupted during GPU work", async () => {
    const at = workspace();
    const run = jobOn(at, await writeClicks(at("in.parquet"), 200_000), CRITEO);
    const job = startCli([...run.args("gpu"), ...ON_GPU], { env: { ...env, ...WATCHED, BUFFER_LOG: at("buffers") } });
    await until(() => existsSync(at("buffers")));
    job.child.kill("SIGINT");
    expect(await job.finished).toMatchObject({ status: 130, signal: null });
    expect(existsSync(at("gpu/_SUCCESS"))).toBe(false);
  });

  test("closes its device when the program exits", async () => {
    const log = workspace()("buffers");
    const options = { env: { ...process.env, ...env, ...WATCHED, BUFFER_LOG: log } };
    await promisify(execFile)(process.execPath, [here("exit.check.js")], options);
    const changes = readFileSync(log, "utf8").trim().split("\n").map(Number);
    expect([changes.length > 0, changes.reduce((held, change) => held + change), existsSync(`${log}.closed`)]).toEqual([
      true,
      0,
      true,
    ]);
  });

  test.each([
    ["a software driver", ["--device", "gpu"], {}, /No hardware GPU.*--allow-software-gpu/],
    ["no driver", ON_GPU, { VK_DRIVER_FILES: "/absent.json" }, /No GPU was found.*Vulkan driver/],
    ["no Dawn", ON_GPU, { ...WATCHED, HIDE_PACKAGE: "webgpu" }, /npm install webgpu/],
    ["a malformed cap", ["--device-memory", "plenty"], {}, /deviceMemory is "plenty"/],
    ["a tiny pool", [...ON_GPU, "--device-memory", "1MiB"], {}, /--device-memory 4MiB/],
    ["no memory for the driver", [...ON_GPU, "--memory", "256MiB"], {}, /smallest limit is --memory 512MiB/],
  ])("is refused with %s", async (_case, flags, more, message) => {
    const { at, run } = await smallJob();
    expect(await run("gpu", flags, { ...env, ...more })).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(message),
    });
    expect(existsSync(at("gpu/_SUCCESS"))).toBe(false);
  });

  test("is not needed: auto is the CPU, even with no Dawn", async () => {
    const { run } = await smallJob();
    expect(reportOf(await run("out", [], { ...WATCHED, HIDE_PACKAGE: "webgpu" })).device.kind).toBe("cpu");
  });

  test.each([
    ["digits", {}, /gpu.js cannot compile "digits"/],
    ["halve", { ...WATCHED, HIDE_PACKAGE: "gpu.js" }, /npm install gpu.js/],
  ])("says why the kernel %s cannot run", async (name, more, message) => {
    const { run } = await smallJob([{ columns: ["I1"], ops: [{ op: "Kernel", function: name }] }]);
    const result = await run("gpu", [...ON_GPU, ...WITH_FUNCTIONS], { ...env, ...more });
    expect(result).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
  });
});
