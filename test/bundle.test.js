import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repository } from "./support/files.js";

test("V8 accepts the code that the build saved, on the main thread and on a worker", () => {
  const report = `console.log(String(require(${JSON.stringify(join(repository, "dist/load.cjs"))}).script.cachedDataRejected));`;
  const program = `${report} new (require("node:worker_threads").Worker)(${JSON.stringify(report)}, { eval: true });`;
  expect(execFileSync(process.execPath, ["--eval", program], { encoding: "utf8" })).toBe("false\nfalse\n");
});
