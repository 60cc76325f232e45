import { mkdirSync, truncateSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { earlyThreads } from "../../packages/cli/dist/early-threads.js";
import { workspace } from "../support/files.js";

function sparseFile(path, mebibytes) {
  writeFileSync(path, "");
  truncateSync(path, mebibytes * 2 ** 20);
  return path;
}

const onSixteenCores = (input, ...flags) => earlyThreads(["run", input, "--memory", "64GiB", ...flags], 16);

test("a command starts as many threads early as its input is worth", () => {
  const at = workspace();
  mkdirSync(at("folder"));
  for (const name of ["a", "b"]) sparseFile(at("folder", name), 10);
  expect([0.5, 2, 20, 1000].map((size) => onSixteenCores(sparseFile(at("file"), size)))).toEqual([0, 1, 5, 16]);
  expect(
    [at("folder"), at("*.parquet"), "s3://bucket/clicks", undefined].map((input) => onSixteenCores(input)),
  ).toEqual([5, 1, 4, 1]);
});

test.each([
  [["--threads", "3"], 3],
  [["--threads=3", "--threads=6"], 6],
  [["--threads", "many"], 1],
  [["--threads", "-2"], 1],
  [["--memory=2GB"], 8],
  [["--memory", "900MiB"], 1],
  [["--memory", "0.3GiB"], 1],
  [["--device-memory", "16MiB"], 16],
  [["--redis", "redis://localhost"], 1],
])("and no more than %j allows", (flags, threads) => {
  expect(onSixteenCores(sparseFile(workspace()("file"), 1000), ...flags)).toBe(threads);
});

test("a variable limits them as its flag does", () => {
  vi.stubEnv("MILLRACE_THREADS", "2");
  onTestFinished(() => vi.unstubAllEnvs());
  const input = sparseFile(workspace()("file"), 1000);
  expect([onSixteenCores(input), onSixteenCores(input, "--threads", "4")]).toEqual([2, 4]);
});

test("a large input gets a thread for every core", () => {
  const args = ["run", sparseFile(workspace()("file"), 1000), "--memory", "64GiB"];
  expect([1, 2, 4].map((cores) => earlyThreads(args, cores))).toEqual([1, 2, 4]);
});
