import { readdirSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { cli } from "../support/cli.js";
import { workspace } from "../support/files.js";
import { SWIFTSHADER } from "../support/gpu.js";
import { hasRedis, startRedis } from "../support/servers.js";

async function doctor(args, env) {
  const { status, stdout } = await cli(["doctor", "--json", ...args], { env });
  return { exit: status, ...Object.fromEntries(JSON.parse(stdout).map((finding) => [finding.subject, finding])) };
}
const finding = (status, detail) => ({ status, detail: expect.stringMatching(detail) });

test("a sound machine passes without a GPU, and nothing is left behind", async () => {
  const at = workspace();
  writeFileSync(at("data.csv"), "a\n");
  expect(await doctor([at(), "--scratch", at("new/scratch")], { VK_DRIVER_FILES: at("none.json") })).toMatchObject({
    exit: 0,
    Node: { status: "ok" },
    Memory: { status: "ok" },
    Scratch: { detail: expect.stringContaining("is writable") },
    GPU: finding("warning", /No GPU was found.*Install/),
    Storage: finding("ok", /data.csv/),
  });
  expect(readdirSync(at())).toEqual(["data.csv"]);
});

test("every failure is reported, with its remedy", async () => {
  const at = workspace();
  writeFileSync(at("file"), "");
  const flags = ["--scratch", at("file"), "--memory", "100TiB", "--device", "gpu", "--plugin", at("absent.js")];
  const remedied = (remedy) => ({ status: "failed", remedy: expect.stringMatching(remedy) });
  expect(await doctor([at("absent"), ...flags], { VK_DRIVER_FILES: at("none.json") })).toMatchObject({
    exit: 1,
    Memory: remedied(/Lower --memory/),
    Scratch: remedied(/--scratch/),
    GPU: finding("failed", /Vulkan driver/),
    Plugin: remedied(/its path/),
    Storage: remedied(/exists/),
  });
});

test.skipIf(SWIFTSHADER.missing)("an adapter is self-tested, and a software one is not taken for a GPU", async () => {
  expect(await doctor(["--device", "gpu"], SWIFTSHADER.env)).toMatchObject({
    exit: 1,
    GPU: finding("failed", /--allow-software-gpu/),
    "Adapter 0": finding("ok", /SwiftShader.*software.*passed the self-test/),
  });
});

test.skipIf(!hasRedis)("Redis is checked, and its password is not shown", async () => {
  const redis = await startRedis({ password: "open-sesame" });
  onTestFinished(() => redis.close());
  const ask = async (url) => (await doctor(["--device", "cpu", "--redis", url])).Redis;
  const [right, wrong] = [await ask(redis.url), await ask(redis.url.replace("open-", "shut-"))];
  expect([right, wrong]).toMatchObject([
    finding("warning", /workers: 0/),
    finding("failed", /WRONGPASS.* Check the user and password/),
  ]);
  expect(JSON.stringify([right, wrong])).not.toContain("sesame");
});
