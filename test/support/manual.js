// Runs the code of the manual's pages as a reader would.
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect } from "vitest";
import { repository, workspace } from "./files.js";
import { python } from "./programs.js";

/** The code blocks of a page or of one section, each with its language and the prose before it. */
export function codeBlocks(page, heading) {
  const text = readFileSync(join(repository, page), "utf8");
  const part = heading ? text.split(/^## /m).find((section) => section.startsWith(`${heading}\n`)) : text;
  return [...part.matchAll(/(.*?)^```(\w*)\n(.*?)^```$/gms)].map(([, prose, language, code]) => ({
    prose,
    language,
    code,
  }));
}

/** A new folder in which Millrace, TypeScript and TensorFlow.js are installed, as a function like `workspace`'s. */
export function project() {
  const at = workspace();
  mkdirSync(at("node_modules/.bin"), { recursive: true });
  writeFileSync(at("package.json"), '{ "type": "module" }');
  symlinkSync(repository, at("node_modules/millrace"));
  symlinkSync(join(repository, "bin/millrace.js"), at("node_modules/.bin/millrace"));
  for (const name of ["@tensorflow", "@types", ".bin/tsc"])
    symlinkSync(join(repository, "node_modules", name), at("node_modules", name));
  return at;
}

/** Runs shell commands in a project, and gives all that they print. `npx` runs only what is installed there. */
export async function shell(at, commands, env) {
  const folders = [at("node_modules/.bin"), dirname(process.execPath), ...(python ? [dirname(python)] : [])];
  const options = { cwd: at(), env: { ...process.env, ...env, PATH: [...folders, process.env.PATH].join(delimiter) } };
  const script = `set -eo pipefail; exec 2>&1; npx() { "$@"; }\n${commands}`;
  // Node's pipes are sockets, and bash then reads ~/.bashrc, which may put another Python first.
  const running = promisify(execFile)("bash", ["--norc", "-c", script], options);
  return (await running.catch(({ stdout }) => expect.fail(`${commands}\n${stdout}`))).stdout;
}

/** Saves a section's programs under the names that it gives them, runs its commands, and expects the output it shows. */
export async function followTutorial(at, heading, env) {
  let printed;
  for (const { prose, language, code } of codeBlocks("docs/tutorial.md", heading)) {
    if (language === "sh") printed = await shell(at, code, env);
    else if (language === "text") expect(printed.replaceAll(`${realpathSync(at())}/`, "").trim()).toBe(code.trim());
    else writeFileSync(at(/`([\w.]+)`:\s*$/.exec(prose)[1]), code);
  }
}

export const makeOrders = (at) => shell(at, "node node_modules/millrace/examples/tutorial/make-orders.js");
