import { spawn } from "node:child_process";
import { once } from "node:events";

/** Runs one of Node's programs, and ends it and its children after `seconds`. Its stderr is kept only if it fails. */
async function runStep(args, env, seconds) {
  const child = spawn(process.execPath, args, { env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  let isLate = false;
  const end = () => child.exitCode === null && child.signalCode === null && process.kill(-child.pid, "SIGKILL");
  const timer = setTimeout(() => (isLate = end()), 1000 * seconds);
  process.on("exit", end);
  // A process that hangs in the driver may outlive even SIGKILL.
  const closed = once(child, "close", { signal: AbortSignal.timeout(Math.ceil(1000 * seconds) + 5000) });
  const [status, signal] = await closed.catch(() => []);
  clearTimeout(timer);
  child.unref();
  if (status === 0) return { verdict: "passed", text: output.stdout };
  const ending = isLate ? `stopped after ${Math.round(seconds)} s` : (signal ?? `status ${status}`);
  return { verdict: `FAILED (${ending})`, text: output.stdout + output.stderr };
}

/**
 * Runs every step, whatever becomes of the others, within `seconds` in all. Each has its `share` of the time that is
 * left. Resolves to whether all passed.
 */
export async function runSteps(steps, env, seconds, write) {
  const deadline = performance.now() + 1000 * seconds;
  const verdicts = [];
  for (const [at, { name, args, share }] of steps.entries()) {
    const start = performance.now();
    const shares = steps.slice(at).reduce((sum, step) => sum + step.share, 0);
    write(`\n## ${name}\n`);
    const { verdict, text } = await runStep(args, env, Math.max(0, ((deadline - start) / 1000) * (share / shares)));
    write(text.trim());
    verdicts.push({ verdict, line: `${name}: ${verdict}, ${((performance.now() - start) / 1000).toFixed(0)} s` });
  }
  write(`\n## Summary\n\n${verdicts.map(({ line }) => line).join("\n")}`);
  return verdicts.every(({ verdict }) => verdict === "passed");
}
