import { expect, test } from "vitest";
import { runSteps } from "../../scripts/gpu-kit/steps.js";

test("the kit goes on after a step that fails, crashes or hangs, and keeps what it printed", async () => {
  const steps = [
    ["fails", "console.error('the cause'); process.exit(3)", 1000],
    ["crashes", "process.kill(process.pid, 'SIGKILL')", 1000],
    ["hangs", "setInterval(() => {}, 1000)", 1],
    ["passes", "console.log('a figure'); console.error('progress')", 1000],
  ].map(([name, code, share]) => ({ name, share, args: ["--eval", code] }));
  const lines = [];
  expect(await runSteps(steps, process.env, 200, (text) => lines.push(text))).toBe(false);
  const report = lines.join("\n");
  expect(report).toMatch(/the cause.*a figure.*status 3.*SIGKILL.*hangs: FAILED \(stopped after.*passes: passed/s);
  expect(report).not.toContain("progress");
});
