import { spawn } from "node:child_process";
import { join } from "node:path";
import { repository } from "./files.js";

/** Starts the real command. `finished` resolves to its exit status and output. `launcher` is a command that runs it. */
export function startCli(args, { env, cwd, launcher = [] } = {}) {
  const [program, ...words] = [...launcher, process.execPath, join(repository, "bin/millrace.js"), ...args];
  const child = spawn(program, words, {
    cwd,
    env: { ...process.env, ...env },
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  const finished = new Promise((resolve) =>
    child.on("close", (status, signal) => resolve({ status, signal, ...output })),
  );
  return { child, output, finished };
}

export const cli = (args, options) => startCli(args, options).finished;
