import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { usableCards, whyDawnFailed } from "@millrace/gpu";
import { describe, expect, test } from "vitest";
import { judgeTrial } from "../../packages/engine/dist/runtime/auto-device.js";
import { clusterForTest } from "../cluster/support.js";
import { cli } from "../support/cli.js";
import { until } from "../support/cluster.js";
import { writeQuery } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";
import { LAVAPIPE, SWIFTSHADER } from "../support/gpu.js";
import { hasRedis } from "../support/servers.js";

const [MiB, GiB] = [2 ** 20, 2 ** 30];
const h100 = (bus, more) => ({ name: "NVIDIA H100", bus, total: 200, free: 100, ...more });
const TWINS = [h100("21"), h100("4a", { free: 50 })];
const LAPTOP = [{ name: "Intel Iris", bus: "00", integrated: true }, h100("01")];

/** The environment of a machine with these cards, whose sizes are in MiB, and what its driver was asked to do. */
function machine(cards, at = workspace()) {
  const lines = cards
    .filter(({ total }) => total)
    .map(({ name, bus, total, free, mig }, index) =>
      [index, `GPU-${bus}ff`, `00000000:${bus.toUpperCase()}:00.0`, total, free, mig ? "Enabled" : "[N/A]", name].join(
        ", ",
      ),
    );
  mkdirSync(at("bin"));
  writeFileSync(at("bin/nvidia-smi"), `#!/bin/sh\ncat <<END\n${lines.join("\n")}\nEND\n`, { mode: 0o755 });
  const env = {
    ...SWIFTSHADER.env,
    PATH: `${at("bin")}${delimiter}${process.env.PATH}`,
    NODE_OPTIONS: `--require ${JSON.stringify(join(repository, "test/gpu/fake-cards.cjs"))}`,
    FAKE_CARDS: JSON.stringify(cards),
    DRIVER_LOG: at("driver.log"),
  };
  const calls = () =>
    existsSync(env.DRIVER_LOG) ? readFileSync(env.DRIVER_LOG, "utf8").trim().split("\n").map(JSON.parse) : [];
  return { env, calls, opened: () => calls().flatMap(({ opened }) => opened ?? []) };
}

async function fit(flags, env, ops = [{ op: "Categorify" }], command = "fit") {
  const at = workspace();
  const input = await writeQuery(at("in.parquet"), "SELECT i % 7 AS a, i % 5 AS b FROM range(4000) t(i)");
  writeFileSync(at("spec.json"), JSON.stringify({ branches: [{ columns: ["a", "b"], ops }] }));
  const result = await cli([command, input, "--workflow", at("spec.json"), "--save", at("saved"), "--json", ...flags], {
    env,
  });
  return { ...result, report: result.status === 0 ? JSON.parse(result.stdout) : result.stderr };
}

describe.skipIf(SWIFTSHADER.missing)("on a software driver that is shown as cards", () => {
  test("four threads share one device, and never open the driver at once", async () => {
    const { env, calls, opened } = machine([h100("21")]);
    const tuned = { ...env, MILLRACE_TUNING: '{"taskRows":500}' };
    const { report } = await fit(["--device", "gpu", "--threads", "4", "--memory", "2GiB"], tuned);
    expect(report).toMatchObject({ device: { name: "NVIDIA H100", capBytes: 80 * MiB } });
    expect([report.workers.filter(({ device }) => device.dispatches > 0).length, opened()]).toEqual([4, ["21"]]);
    expect(calls().map(({ step }) => step)).toEqual(calls().map((_, at) => (at % 2 ? -1 : 1)));
  });

  test("run keeps the device open between its fit and its transform", async () => {
    const { env, opened } = machine([h100("21")]);
    const flags = ["--device", "gpu", "--threads", "2", "--memory", "2GiB", "--out", workspace()("out")];
    const { report } = await fit(flags, env, undefined, "run");
    expect([report.rows, report.device.kind, opened()]).toEqual([4000, "gpu", ["21"]]);
  });

  test("seven threads share two devices under one cap, which open one at a time", async () => {
    const { env, calls, opened } = machine([h100("21", { free: 150 })]);
    const tuned = { ...env, MILLRACE_TUNING: '{"taskRows":250}' };
    const flags = ["--device", "gpu", "--threads", "7", "--memory", "2GiB"];
    const { report } = await fit(flags, tuned);
    expect([report.workers.length, opened()]).toEqual([7, ["21", "21"]]);
    expect(report.device.peakBytes).toBeLessThanOrEqual(report.device.capBytes);
    expect(calls().map(({ step }) => step)).toEqual(calls().map((_, at) => (at % 2 ? -1 : 1)));
  });

  test.each([
    ["the discrete card", LAPTOP, ["--device", "gpu"], {}, "01"],
    ["the integrated card", LAPTOP, ["--gpu", "1"], {}, "00"],
    ["the second of two alike", TWINS, ["--gpu", "1"], {}, "4a"],
    ["the card that CUDA is given", TWINS, ["--device", "gpu"], { CUDA_VISIBLE_DEVICES: "GPU-4a" }, "4a"],
    ["any of two alike, with no layer", TWINS, ["--device", "gpu"], { NO_LAYER: "1" }, "21"],
  ])("a job takes %s", async (_case, cards, flags, more, bus) => {
    const { env, opened } = machine(cards);
    expect((await fit([...flags, "--threads", "1"], { ...env, ...more })).report).toMatchObject({
      device: { kind: "gpu" },
    });
    expect(opened()).toEqual([bus]);
  });

  test.each([
    [TWINS, ["--gpu", "2"], {}, /no GPU 2: 0 is "NVIDIA H100" with 200 MiB, 1 is/],
    [
      TWINS,
      ["--gpu", "1", "--device-memory", "0.5"],
      {},
      /GPU 1, "NVIDIA H100", has 50.* MiB free of 200 MiB.*100 MiB/,
    ],
    [TWINS, ["--gpu", "1"], { NO_LAYER: "1" }, /device-select layer.*mesa-vulkan-drivers/],
    [[h100("21", { mig: true })], ["--device", "gpu"], {}, /MIG mode, which has no Vulkan.*-i 0 -mig 0/],
    [TWINS, ["--gpu", "0", "--device", "cpu"], {}, /contradict/],
    [TWINS, ["--gpu", "0", "--redis", "redis://127.0.0.1:1"], {}, /--gpu to each worker/],
  ])("a job is refused, and opens no card: %#", async (cards, flags, more, message) => {
    const { env, opened } = machine(cards);
    expect(await fit(flags, { ...env, ...more })).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
    expect(opened()).toEqual([]);
  });

  test("doctor tests each of two identical cards", async () => {
    const { env, opened } = machine(TWINS);
    const { status, stdout } = await cli(["doctor", "--device", "gpu"], { env });
    expect([status, opened()]).toEqual([0, ["21", "4a"]]);
    expect(stdout).toMatch(/H100 at 0000:4a:00.0.*self-test/);
  });

  test.skipIf(!hasRedis)("--gpu all starts a worker on each of two identical cards", async () => {
    const cluster = await clusterForTest();
    const { env, opened } = machine(TWINS);
    await cluster.addWorker("host", ["--gpu", "all"], { env });
    await until(() => new Set(opened()).size === 2);
    expect([...new Set(opened())].sort()).toEqual(["21", "4a"]);
  });

  const TRIED = { MILLRACE_TUNING: '{"trialBatches":1}' };
  test.each([
    ["a slow card", {}, /chose the CPU: NVIDIA H100 computed statistics 0\.\d+ times as fast/],
    ["a driver that crashes", { CRASH_DRIVER: "1" }, /chose the CPU.*ended with SIGKILL/],
    ["a software driver, even one that is allowed", { NODE_OPTIONS: "" }, /chose the CPU.*only the software driver/],
  ])("auto passes over %s, and says why", async (_case, more, reason) => {
    const { env } = machine([h100("21")]);
    const { report, stderr } = await fit(["--memory", "2GiB", "--allow-software-gpu"], { ...env, ...TRIED, ...more });
    expect(report).toMatchObject({ device: { kind: "cpu" }, deviceChoice: expect.stringMatching(reason) });
    expect(stderr).toContain(report.deviceChoice);
  });

  test("auto takes a fast card for the statistics, and leaves steps to the CPU", async () => {
    const { env, opened } = machine([h100("21")]);
    // gpu.js cannot compile this function.
    const ops = [{ op: "Kernel", function: "digits" }, { op: "Normalize" }];
    const flags = ["--memory", "2GiB", "--threads", "1", "--plugin", join(repository, "test/gpu/functions.js")];
    const { report } = await fit(flags, { ...env, ...TRIED, SPEED_UP: "50" }, ops);
    expect(report).toMatchObject({
      device: { kind: "gpu" },
      deviceChoice: expect.stringMatching(/GPU: .* 50.00 times/),
    });
    expect([report.device.dispatches > 0, opened()]).toEqual([true, ["21", "21"]]);
  });

  test("auto does not touch the driver for a small job", async () => {
    const { env, calls } = machine([h100("21")]);
    expect([(await fit([], env)).report.device.kind, calls()]).toEqual(["cpu", []]);
  });
});

test.skipIf(SWIFTSHADER.missing || LAVAPIPE.missing)("each of two real adapters can be chosen", async () => {
  const env = {
    ...LAVAPIPE.env,
    VK_DRIVER_FILES: [SWIFTSHADER, LAVAPIPE].map(({ env }) => env.VK_DRIVER_FILES).join(":"),
  };
  const names = [];
  for (const index of ["0", "1"])
    names.push((await fit(["--gpu", index, "--allow-software-gpu", "--threads", "1"], env)).report.device.name);
  expect(names.map((name) => name.split(" ")[0]).sort()).toEqual(["SwiftShader", "llvmpipe"]);
});

describe("the list of cards", () => {
  function listed(names, visible, known = names.filter((name) => name.startsWith("NVIDIA"))) {
    const adapters = names.map((name) => ({ name, driver: "", software: false }));
    const nvidia = known.map((name, index) => ({
      name,
      index,
      uuid: `GPU-a${index}`,
      address: `bus${index}`,
      mig: false,
    }));
    return usableCards({ adapters, nvidia, visible }, false).map(({ name, pin }) => pin ?? name);
  }
  const THREE = new Array(3).fill("NVIDIA T4");

  test.each([
    [THREE, undefined, ["bus0", "bus1", "bus2"]],
    [THREE, "2, 0", ["bus2", "bus0"]],
    [THREE, "1,-1,2", ["bus1"]],
    [THREE, "GPU-a2,2", ["bus2"]],
    [["NVIDIA L40S", "NVIDIA L4"], undefined, ["NVIDIA L40S", "bus1"]],
    [["NVIDIA T4", "Intel Iris"], "0", ["NVIDIA T4"]],
    [["AMD Radeon"], "", ["AMD Radeon"]],
  ])("of %j under CUDA_VISIBLE_DEVICES=%j", (names, visible, expected) => {
    expect(listed(names, visible)).toEqual(expected);
  });

  test.each(["", "3", "GPU-a", "MIG-a0"])("CUDA_VISIBLE_DEVICES=%j leaves none", (visible) => {
    expect(() => listed([...THREE, "Intel Iris"], visible)).toThrow(/names no card.*2 is "NVIDIA T4"/);
  });

  test("a card that nvidia-smi shows and Vulkan does not is named", () => {
    expect(() => listed([], undefined, THREE)).toThrow(/shows "NVIDIA T4", but Vulkan does not.*runtime or CDI/);
  });
});

test.each([
  ["/lib64/libc.so.6: version `GLIBC_2.34' not found (required by dawn.node)", /needs glibc 2.34.*Debian 12/],
  ["/lib64/libstdc++.so.6: version `GLIBCXX_3.4.30' not found", /libstdc\+\+ of GCC 12/],
  ["Error loading shared library ld-linux-x86-64.so.2: No such file or directory", /has musl/],
])("installing Dawn again is not the remedy for %s", (message, remedy) => {
  expect(whyDawnFailed(message)).toMatch(remedy);
});

test.each([
  [10, 8, 80, "gpu"],
  [2, 8, 4, "gpu"],
  [1.2, 8, 80, "auto"],
  [10, 64, 80, "auto"],
])("auto, with a speed-up of %d, %d threads and a card of %d GiB, gives %s", (speedUp, threads, size, kind) => {
  const card = { name: "H100", index: 0, software: false, memory: { totalBytes: size * GiB, freeBytes: size * GiB } };
  const settings = { memoryBytes: 64 * GiB, threads, plugins: [], device: { kind: "auto", allowSoftware: false } };
  const { device, reason } = judgeTrial(settings, { card, speedUp });
  expect([device.kind, reason.includes("chose the GPU")]).toEqual([kind, kind === "gpu"]);
});
