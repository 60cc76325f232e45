// Times the Criteo job on workers against local threads, on shared disk, and measures the queue and the tasks.
// Usage: node bench/cluster.js [--rows N] [--rounds N] [--input FILE] [--memory-mib N]
import { randomUUID } from "node:crypto";
import { rmSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parseArgs } from "node:util";
import { Dataset, Workflow } from "millrace";
import { startCluster } from "../test/support/cluster.js";
import { CRITEO_SPEC, criteoFile } from "./support/criteo-data.js";
import {
  benchPath,
  bestInTurn,
  freshPath,
  measure,
  millrace,
  printMachine,
  printTable,
  verdict,
  warm,
} from "./support/measure.js";

const { values } = parseArgs({
  options: {
    rows: { type: "string", default: "40000000" },
    rounds: { type: "string", default: "2" },
    input: { type: "string" },
    "memory-mib": { type: "string", default: "2048" },
  },
});
const input = resolve(values.input ?? criteoFile(Number(values.rows)));
const memoryMiB = Number(values["memory-mib"]);
const QUEUE_TASKS = 1000;

const sum = (items, pick) => items.reduce((total, item) => total + pick(item), 0);

async function withWorkers(count, work) {
  const cluster = await startCluster({ scratch: benchPath("cluster-scratch"), allow: [benchPath(), dirname(input)] });
  try {
    const names = Array.from({ length: count }, (_, at) => `worker-${at}`);
    return await work(
      cluster,
      await cluster.addWorkers(names, ["--memory", `${memoryMiB}MiB`, "--lock-duration", "15", "--port", "0"]),
    );
  } finally {
    await cluster.close();
  }
}

async function runJob(flags, env) {
  const result = await measure(
    millrace("run", input, "--workflow", CRITEO_SPEC, "--out", freshPath("cluster-out"), "--json", ...flags),
    { env },
  );
  freshPath("cluster-out");
  return { ...result, report: JSON.parse(result.stdout) };
}

const metric = async ({ url }, name) =>
  Number(new RegExp(`^${name} (.+)$`, "m").exec(await (await fetch(`${url}/metrics`)).text())[1]);

const onWorkers = (count) => () =>
  withWorkers(count, async (cluster, workers) => {
    const result = await runJob(cluster.flags);
    const used = await Promise.all(workers.map((worker) => metric(worker, "process_cpu_seconds_total")));
    return {
      ...result,
      cpuSeconds: result.cpuSeconds + sum(used, Number),
    };
  });

/** With columns split by rows, as they are in a table far larger than this, so that counts have to be merged. */
const measureTasks = () =>
  withWorkers(1, async (cluster, [worker]) => {
    await runJob(cluster.flags, { MILLRACE_TUNING: '{"taskRows":1000000}' });
    const done = worker.logs("task done");
    return [...new Set(done.map(({ kind }) => kind))].map((kind) => {
      const tasks = done.filter((task) => task.kind === kind);
      const seconds = tasks.map(({ processCpuSeconds }) => processCpuSeconds);
      const read = sum(tasks, ({ bytesRead }) => bytesRead) / 1e6;
      return [
        kind,
        tasks.length,
        `${sum(seconds, Number).toFixed(2)} s`,
        `${Math.max(...seconds).toFixed(2)} s`,
        `${read.toFixed(0)} MB`,
      ];
    });
  });

/** Tasks of one row each, so that their time is all overhead: the ticket, and the input and manifest in scratch. */
const measureQueue = () =>
  withWorkers(2, async (cluster) => {
    const redisFigure = async (name) => Number(new RegExp(`^${name}:(.+)$`, "m").exec(await cluster.ask("INFO"))[1]);
    const redisSeconds = async () => (await redisFigure("used_cpu_user")) + (await redisFigure("used_cpu_sys"));
    const tiny = freshPath(`cluster-${randomUUID()}.parquet`);
    await measure(millrace("generate", "--rows", `${QUEUE_TASKS}`, "--out", tiny));
    process.env.MILLRACE_TUNING = '{"taskRows":1}';
    const workflow = Workflow.fromSpec(
      { branches: [{ columns: ["I1"], ops: [{ op: "Normalize" }] }] },
      cluster.options,
    );
    const [before, redisBefore] = [process.cpuUsage(), await redisSeconds()];
    const { tasks, seconds } = await workflow.fit(await Dataset.open(tiny));
    const { user, system } = process.cpuUsage(before);
    const each = (total) => `${((1000 * total) / tasks.total).toFixed(2)} ms`;
    await workflow.dispose();
    rmSync(tiny);
    return [
      tasks.total,
      Math.round(tasks.total / seconds),
      each((user + system) / 1e6),
      each((await redisSeconds()) - redisBefore),
    ];
  });

printMachine();
await warm(input);
const best = await bestInTurn(
  {
    "two local threads": () => runJob(["--threads", "2", "--memory", `${2 * memoryMiB}MiB`]),
    "one worker": onWorkers(1),
    "two workers": onWorkers(2),
  },
  Number(values.rounds),
);
const { "two local threads": local, "one worker": one, "two workers": two } = best;
console.log(
  `${local.report.rows} rows, ${(statSync(input).size / 1e9).toFixed(2)} GB. Each worker has one thread and ${memoryMiB} MiB.\n`,
);
printTable(
  ["", "Time", "CPU", "Tasks"],
  Object.entries(best).map(([name, { seconds, cpuSeconds, report }]) => [
    name,
    `${seconds.toFixed(2)} s`,
    `${cpuSeconds.toFixed(2)} s`,
    report.tasks.total,
  ]),
);
const [speedUp, overhead] = [one.seconds / two.seconds, two.seconds / local.seconds];
printTable(
  ["Two workers", "Measured", "Target", ""],
  [
    ["speed, against one", speedUp.toFixed(2), "at least 1.5", verdict(speedUp >= 1.5)],
    ["time, against two local threads", overhead.toFixed(2), "at most 1.15", verdict(overhead <= 1.15)],
  ],
);
printTable(["Task", "Count", "CPU in all", "Longest", "Read"], await measureTasks());
printTable(["Empty tasks", "A second", "Coordinator's CPU each", "Redis's CPU each"], [await measureQueue()]);
