// What run.sh starts, once it has unpacked the kit.
import { spawnSync } from "node:child_process";
import { appendFileSync } from "node:fs";
import { availableParallelism, cpus, release, totalmem } from "node:os";
import { dirname, join } from "node:path";
import { findDriver, outputOf } from "./find-driver.js";
import { runSteps } from "./steps.js";

/** Of ten minutes. The rest is for unpacking, and for steps that are slow to die. */
const SECONDS = 530;

const [command, ...given] = process.argv.slice(2);
const kit = dirname(process.execPath);
const isSoftware = process.env.SOFTWARE === "1";
const app = (name) => join(kit, "app", `${name}.js`);

function stepsFor(hasCard) {
  const lenient = isSoftware ? ["--allow-software-gpu"] : [];
  const sizes = isSoftware
    ? ["--rows", "200000", "--job-rows", "50000"]
    : ["--rows", "8000000", "--job-rows", "40000000"];
  const bench = (part) => [app("bench"), "--only", part, ...sizes, ...lenient];
  const onCard = [
    { name: "Doctor", share: 1, args: [app("millrace"), "doctor", "--device", "gpu", ...lenient] },
    { name: "Tests of the kernels", share: 4, args: ["--test-reporter=spec", app("test")] },
    { name: "A large table", share: 2, args: ["--test-reporter=spec", app("large-table")] },
    { name: "The kernels' times", share: 4, args: bench("kernels") },
    { name: "The jobs' times", share: 7, args: bench("jobs") },
  ];
  return [...(hasCard ? onCard : []), { name: "The CPU's scaling", share: 3, args: bench("scaling") }];
}

async function writeReport([report]) {
  const write = (text) => {
    console.log(text);
    appendFileSync(report, `${text}\n`);
  };
  const { glibcVersionRuntime: glibc } = process.report.getReport().header;
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  write(`# Millrace's GPU kit, ${new Date().toISOString()}\n\n## The host\n`);
  write(`${availableParallelism()} cores (${cpus()[0]?.model}), ${memory}, Linux ${release()}, glibc ${glibc}`);
  const query = "--query-gpu=name,driver_version,memory.total,memory.free,pci.bus_id,mig.mode.current";
  write(outputOf("nvidia-smi", [query, "--format=csv"]));
  const { env, isFound, notes } = findDriver(kit, isSoftware);
  write(`\n## The driver\n\n${notes}`);
  // What a step that was stopped leaves behind then goes with the kit.
  const passed = await runSteps(stepsFor(isFound), { ...env, TMPDIR: kit }, SECONDS - process.uptime(), write);
  if (!isFound) write('No card was found, so only the CPU was timed. "The driver" above says what is absent.');
  console.log(`\nThe report is ${report}.`);
  return passed && isFound ? 0 : 1;
}

function runOne() {
  const { env, isFound, notes } = findDriver(kit, isSoftware);
  if (!isFound) console.error(notes);
  // The host's share needs the checkout. A later --only overrides this one.
  const flags = command === "bench" ? ["--only", "kernels,jobs,scaling", ...given] : given;
  return spawnSync(process.execPath, [app(command), ...flags], { env, stdio: "inherit" }).status ?? 1;
}

for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));
process.exit(command === "all" ? await writeReport(given) : runOne());
