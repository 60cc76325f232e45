// Runs an awkward job with the real command, and holds it to the promises about memory.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { repository } from "../files.js";
import { findProgram, python, required } from "../programs.js";
import { sameOutput } from "./digest.js";
import { OUTPUTS } from "./jobs.js";
import { SHAPES, writeSideTable } from "./shapes.js";
import { WORKFLOWS } from "./workflows.js";

/** Any Python will do, since it only asks the kernel what the command used. */
export const measurer = python ?? findProgram("python3");
const AMPLE_MIB = 4096;

/** Runs the command in a folder, with its stdout in a file there. */
export async function runMeasured(folder, args, stdout = "stdout") {
  const command = [
    join(repository, "bench/support/measure.py"),
    "usage.json",
    process.execPath,
    join(repository, "bin/millrace.js"),
  ];
  const out = openSync(join(folder, stdout), "w");
  const child = spawn(required(measurer, "Python", "install-python.sh"), [...command, ...args], {
    cwd: folder,
    stdio: ["ignore", out, "pipe"],
  });
  closeSync(out);
  let stderr = "";
  child.stderr.setEncoding("utf8").on("data", (text) => (stderr += text));
  const status = await new Promise((resolve) => child.on("close", resolve));
  const { peakBytes, cpuSeconds } = JSON.parse(readFileSync(join(folder, "usage.json"), "utf8"));
  return { status, stderr: stderr.trim(), peak: Math.ceil(peakBytes / 2 ** 20), cpuSeconds };
}

const SHAPES_VERSION = createHash("sha1")
  .update(readFileSync(new URL("shapes.js", import.meta.url)))
  .digest("hex");

/** Inputs, each written once. They are kept for later runs, until the shapes change. */
export class Inputs {
  #folder;
  #paths = new Map();

  constructor(folder) {
    this.#folder = join(folder, SHAPES_VERSION.slice(0, 8));
    mkdirSync(this.#folder, { recursive: true });
  }

  get(name, size, write) {
    const stem = join(this.#folder, `${name} ${size}`.replace(/\W+/g, "-"));
    const writeOnce = async () => {
      if (!existsSync(`${stem}.path`)) writeFileSync(`${stem}.path`, basename(await write(stem, size)));
      return join(this.#folder, readFileSync(`${stem}.path`, "utf8"));
    };
    if (!this.#paths.has(stem)) this.#paths.set(stem, writeOnce());
    return this.#paths.get(stem);
  }
}

const firstKey = ({ isWide }) => (isWide ? "k0" : "k");

async function specOf({ shape: shapeName, workflow, output }, inputs) {
  const [shape, { spec, side }] = [SHAPES[shapeName], WORKFLOWS[workflow]];
  const named = (postfix) => ({
    ...Object.fromEntries([...shape.has].map((kind) => [kind, kind + postfix])),
    ...shape.names,
  });
  const made = spec({
    ...named(shape.isWide ? "*" : ""),
    one: shape.isWide ? { k: "k0", x: "x1" } : named(""),
    side: side && (await inputs.get("side", side(shape), writeSideTable)),
  });
  if (!OUTPUTS[output].isPartitioned) return made;
  const ops = [
    { op: "HashBucket", numBuckets: shape.isWide ? 3 : 12 },
    { op: "Rename", postfix: "_part" },
  ];
  return { ...made, branches: [...made.branches, { columns: [firstKey(shape)], ops }] };
}

/** The commands of a job, whose results are named after `label`. `later` is the input of an update. */
function commandsOf({ shape, output }, { input, later }, label) {
  const { command, flags, isStream, isPartitioned } = OUTPUTS[output];
  // A report shows the name of its workflow's folder.
  const saved = `${label}-saved/workflow`;
  const result = label + (isStream ? ".arrows" : command === "report" ? ".html" : "");
  const last = [command, input, "--workflow", command === "run" ? "spec.json" : saved, ...flags];
  if (isPartitioned) last.push("--partition-by", `${firstKey(SHAPES[shape])}_part`);
  const fit = { args: ["fit", input, "--workflow", "spec.json", "--save", saved] };
  return {
    result,
    commands: [
      ...(command === "run" ? [] : [fit]),
      ...(later ? [{ args: ["fit", later, "--workflow", saved, "--update", "--save", saved] }] : []),
      { args: [...last, "--out", isStream ? "-" : result], stdout: isStream ? result : undefined },
    ],
  };
}

/** Runs one command under the job's limit, and under the limit that a refusal names. Says whether it finished. */
async function runWithin(run, { limit, threads }, outcome) {
  const fail = (kind, text) => void outcome.failures.push({ kind, text });
  const within = async (mebibytes) => {
    const done = await run(mebibytes, threads);
    outcome.mostShare = Math.max(outcome.mostShare, done.peak / mebibytes);
    if (done.peak > mebibytes) fail("passed the limit", `${done.peak} MiB under a limit of ${mebibytes}`);
    return done;
  };
  const first = await within(limit);
  if (first.status === 0) return true;
  const [, size, unit] = /--memory (\d+)([MG])iB/.exec(first.stderr) ?? [];
  if (!size) return fail("failed", first.stderr);
  const named = size * (unit === "G" ? 1024 : 1);
  const second = await within(named);
  outcome.refusals.push({ named, peak: second.peak });
  if (second.status !== 0) return fail("named too little", `${first.stderr}\nand then: ${second.stderr}`);
  if (named > 2 * second.peak) fail("named too much", `It used ${second.peak} MiB after: ${first.stderr}`);
  return true;
}

/**
 * Runs a job in `folder` under its limit, and again with ample memory and another number of threads. Resolves to its
 * `failures`, its `refusals`, the largest share of a limit that it used, and its CPU time.
 */
export async function checkJob(job, inputs, folder) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const written = (name) => inputs.get(name, job.size, SHAPES[job.shape].write);
  const data = {
    input: await written(job.shape),
    later: OUTPUTS[job.output].isUpdated && (await written(`more of ${job.shape}`)),
  };
  writeFileSync(join(folder, "spec.json"), JSON.stringify(await specOf(job, inputs)));
  const outcome = { failures: [], refusals: [], mostShare: 0, cpuSeconds: 0, commands: [] };
  const runner =
    ({ args, stdout }) =>
    async (mebibytes, threads) => {
      const all = [...args, "--memory", `${mebibytes}MiB`, "--threads", String(threads), "--scratch", "scratch"];
      const done = await runMeasured(folder, all, stdout);
      outcome.cpuSeconds += done.cpuSeconds;
      outcome.commands.push(`millrace ${all.join(" ")}`);
      return done;
    };

  const [limited, ample] = ["limited", "ample"].map((label) => commandsOf(job, data, label));
  for (const command of limited.commands) if (!(await runWithin(runner(command), job, outcome))) return outcome;
  for (const command of ample.commands) {
    const { status, stderr } = await runner(command)(AMPLE_MIB, job.threads > 1 ? 1 : 2);
    if (status !== 0) return { ...outcome, failures: [...outcome.failures, { kind: "failed", text: stderr }] };
  }
  if (!sameOutput(join(folder, limited.result), join(folder, ample.result)))
    outcome.failures.push({ kind: "gave another answer", text: `${limited.result} differs from ${ample.result}` });
  return outcome;
}
