// This file imports nothing of ours, so that a program can start a worker before it loads the rest.
import { fileURLToPath } from "node:url";
import type { Worker } from "node:worker_threads";

/** A spare that no job has wanted by then is one of a job on a cluster, or of a command that failed. */
const SPARE_MILLISECONDS = 2000;

/** A command runs a job that reads less than this with no worker: see `OwnThread`. */
export const SMALL_JOB_BYTES = 2 ** 20;

type Entry = "thread-entry" | "gpu-thread";

const spares = new Map<Worker, { readonly entry: Entry; readonly release: () => void }>();

/** A small job never loads it. */
export const workerThreads = () => process.getBuiltinModule("node:worker_threads");

function startWorker(entry: Entry, schemes: readonly string[] = []): Worker {
  const threads = workerThreads();
  const isForCard = entry === "gpu-thread";
  const script = isForCard
    ? new URL("./gpu-thread.js", import.meta.url)
    : new URL("./thread-entry.js", import.meta.url);
  const worker = new threads.Worker(script, {
    // It picks one of several identical cards by variables that the driver reads.
    env: isForCard ? threads.SHARE_ENV : undefined,
    // The host's own flags, such as --input-type, may not suit a thread.
    execArgv: [],
    workerData: schemes,
    // Data lives in the arena, so a small nursery is enough, and the default would add 30 MiB to each thread.
    resourceLimits: { maxYoungGenerationSizeMb: 6 },
  });
  worker.unref();
  return worker;
}

/** The program that times a card for `--device auto`. */
export const trialScript = (): string => fileURLToPath(new URL("./gpu-trial.js", import.meta.url));

const sparesOf = (wanted: Entry): Worker[] =>
  [...spares].flatMap(([worker, { entry }]) => (entry === wanted ? worker : []));

function addSpare(entry: Entry, schemes?: readonly string[]): void {
  const worker = startWorker(entry, schemes);
  const drop = () => {
    release();
    // Whatever is wrong with it will also be wrong with the next, which has a job to tell.
    void worker.on("error", () => {}).terminate();
  };
  const timer = setTimeout(drop, SPARE_MILLISECONDS).unref();
  const release = () => {
    spares.delete(worker);
    clearTimeout(timer);
    worker.off("error", drop);
  };
  spares.set(worker.on("error", drop), { entry, release });
}

/** Starts workers for the next job to use, until this many are waiting. They load the clients for these URI schemes. */
export function startSpareWorker(count = 1, entry: Entry = "thread-entry", schemes?: readonly string[]): void {
  while (sparesOf(entry).length < count) addSpare(entry, schemes);
}

/** A worker that waits for its setup, and does not keep the process alive. */
export function openWorker(entry: Entry = "thread-entry"): Worker {
  const [spare] = sparesOf(entry);
  spares.get(spare)?.release();
  return spare ?? startWorker(entry);
}
