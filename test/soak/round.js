// One round of the soak test: two jobs on eight workers that come from nothing, and faults that a seed chooses.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { listAll, storage } from "@millrace/storage";
import { startCli } from "../support/cli.js";
import { startCluster, until } from "../support/cluster.js";
import { repository } from "../support/files.js";
import { FAILOVERS, startReplicatedRedis } from "../support/managed-redis.js";
import { digestsUnder, runCli } from "../support/outputs.js";
import { startMachine } from "./machines.js";

const WORKERS = 8;
/** Longer than a worker's lock, so that it thaws to find its task given to another. */
const PAUSE_MILLISECONDS = 5000;
const FILES = 8;

const GROUPED = {
  before: [{ op: "Sort", by: ["I2", "C3"] }],
  branches: [
    {
      columns: ["C1", "I1", "I5", "C3"],
      ops: [{ op: "Groupby", groupbyCols: ["C1"], aggs: { I1: ["sum", "std"], I5: ["median"], C3: ["list"] } }],
    },
  ],
};

/** Numbers below `limit`, from the generator of Park and Miller. */
function seeded(seed) {
  let state = (1 + seed * 7_654_321) % 2_147_483_647;
  return (limit) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  };
}

/** Makes the input, and runs each job locally for the files that the cluster must match. */
export async function prepareJobs(bucket, folder, rows) {
  const input = `${bucket}/clicks`;
  await runCli(["generate", "--rows", `${rows}`, "--out", input]);
  writeFileSync(join(folder, "grouped.json"), JSON.stringify(GROUPED));
  // Small data, cut into as many tasks as large data would be.
  const env = { MILLRACE_TUNING: JSON.stringify({ taskRows: Math.ceil(rows / FILES) }) };
  const specs = { criteo: join(repository, "examples/criteo/criteo.yaml"), grouped: join(folder, "grouped.json") };
  const jobs = [];
  for (const [name, spec] of Object.entries(specs)) {
    const argsFor = (place) => [
      "run",
      input,
      "--workflow",
      spec,
      "--out",
      `${place}/out`,
      "--save",
      `${place}/saved`,
      "--json",
    ];
    const { tasks } = JSON.parse(await runCli(argsFor(`${bucket}/local/${name}`), { env }));
    jobs.push({ name, argsFor, env, tasks: tasks.total, digests: await digestsUnder(`${bucket}/local/${name}`) });
  }
  return jobs;
}

const tasksIn = (worker, message) => worker.logs(message).map(({ job, task }) => `${job}-${task}`);

/** Counts the tasks that a victim began and another finished. A job's own count of retries can be lost in a failover. */
function countTakenOver(victims, workers) {
  const takenFrom = (victim) => {
    const finished = new Set(tasksIn(victim, "task done"));
    const elsewhere = new Set(workers.flatMap((worker) => (worker === victim ? [] : tasksIn(worker, "task done"))));
    return tasksIn(victim, "task started").filter((task) => !finished.has(task) && elsewhere.has(task));
  };
  return new Set(victims.flatMap(takenFrom)).size;
}

/** Strikes every fault while both jobs run. It resolves once the paused have thawed and the killed are replaced. */
async function strike({ cluster, launcher, workers, random, failover, isRunning, fewestTasks }) {
  const tasksDone = () => workers.reduce((sum, worker) => sum + worker.logs("task done").length, 0);
  const spared = [...workers];
  const victims = [];
  const hasTask = (worker) => worker.logs().findLast(({ msg }) => msg.startsWith("task "))?.msg === "task started";
  async function victim() {
    await until(() => spared.some(hasTask) || !isRunning());
    const busy = spared.filter(hasTask);
    victims.push(...spared.splice(busy.length > 0 ? spared.indexOf(busy[random(busy.length)]) : 0, 1));
    return victims.at(-1);
  }
  const recoveries = [];
  /** Its failure is reported when all are awaited. */
  const recover = (recovery) => recoveries.push(recovery) && recovery.catch(() => {});
  async function kill() {
    const worker = await victim();
    worker.signal("SIGKILL");
    // One that starts while Redis is down exits, and is started once more, as a supervisor would.
    const start = () => startMachine(cluster, `${worker.name}-again`, launcher);
    const replaced = start().catch((error) =>
      /Cannot use Redis/.test(error.message) ? start() : Promise.reject(error),
    );
    recover(replaced.then((again) => workers.push(again)));
  }
  async function pause() {
    const worker = await victim();
    worker.signal("SIGSTOP");
    recover(sleep(PAUSE_MILLISECONDS).then(() => worker.signal("SIGCONT")));
  }
  const faults = [kill, kill, pause, pause, () => cluster.redis.failOver(failover)]
    .map((fault) => ({ fault, after: WORKERS + random(Math.ceil(fewestTasks / 2)) }))
    .sort((a, b) => a.after - b.after);
  for (const { fault, after } of faults) {
    await until(() => tasksDone() >= after || !isRunning());
    if (!isRunning()) break;
    await fault();
  }
  const wasInTime = isRunning();
  await Promise.all(recoveries);
  return { wasInTime, victims };
}

/** Throws unless each job's files equal the local run's. Gives what happened. */
export async function soakRound(seed, { bucket, jobs, launcher }) {
  const random = seeded(seed);
  const failover = Object.keys(FAILOVERS)[seed % Object.keys(FAILOVERS).length];
  const place = `${bucket}/seed-${seed}`;
  const redis = await startReplicatedRedis();
  const cluster = await startCluster({ redis, scratch: `${place}/scratch`, allow: [bucket] });
  const flags = [...cluster.flags, "--wait-for-workers", "240"];
  const runs = jobs.map(({ name, argsFor, env }) => startCli([...argsFor(`${place}/${name}`), ...flags], { env }));
  const isRunning = () => runs.every(({ child }) => child.exitCode === null);
  try {
    const waiting = async () => cluster.ask("LLEN", (await cluster.ask("KEYS", "*-auto:wait"))[0] ?? "none");
    await until(async () => (await waiting()) === jobs.length || !isRunning(), "both jobs to ask for workers");
    const names = Array.from({ length: WORKERS }, (_, at) => `w${at}`);
    const workers = await Promise.all(names.map((name) => startMachine(cluster, name, launcher)));
    const fewestTasks = Math.min(...jobs.map(({ tasks }) => tasks));
    const { wasInTime, victims } = await strike({
      cluster,
      launcher,
      workers,
      random,
      failover,
      isRunning,
      fewestTasks,
    });

    const reports = [];
    for (const [at, { name, digests }] of jobs.entries()) {
      const { status, stdout, stderr } = await runs[at].finished;
      assert.equal(status, 0, `${name} failed: ${stderr}`);
      assert.deepEqual(await digestsUnder(`${place}/${name}`), digests, `${name} differs from the local run`);
      const { tasks, workers: served, seconds } = JSON.parse(stdout);
      const machines = new Set(served.map(({ id }) => id.replace("-again", ""))).size;
      reports.push({ name, tasks: tasks.total, retried: tasks.retried, machines, seconds });
    }
    assert.ok(wasInTime, "A job ended before the last fault.");
    assert.equal(Math.max(...reports.map(({ machines }) => machines)), WORKERS, "No job used all the workers.");
    const takenOver = countTakenOver(victims, workers);
    assert.ok(takenOver > 0, "No task of a killed or paused worker was run again by another.");
    return { failover, takenOver, reports, leftInScratch: (await listAll(storage, cluster.scratch)).length };
  } finally {
    for (const { child } of runs) child.kill("SIGKILL");
    await cluster.close();
  }
}
