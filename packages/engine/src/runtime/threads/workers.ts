// This file imports nothing of ours, so that a program can start a worker before it loads the rest.
import { fileURLToPath } from "node:url";
import type { MessagePort, Worker } from "node:worker_threads";

/** A spare that no job has wanted by then is one of a job on a cluster, or of a command that failed. */
const SPARE_MILLISECONDS = 2000;

/** A command runs a job that reads less than this with no worker: see `OwnThread`. */
export const SMALL_JOB_BYTES = 2 ** 20;

let spare: { readonly worker: Worker; readonly timer: NodeJS.Timeout } | undefined;

/** A small job never loads it. */
export const workerThreads = () => process.getBuiltinModule("node:worker_threads");

function startWorker(devicePort?: MessagePort): Worker {
  const threads = workerThreads();
  const worker = new threads.Worker(new URL("./thread-entry.js", import.meta.url), {
    workerData: { devicePort },
    transferList: devicePort ? [devicePort] : [],
    // A thread picks one of several identical cards by variables that the driver reads.
    env: devicePort && threads.SHARE_ENV,
    // The host's own flags, such as --input-type, may not suit a thread.
    execArgv: [],
    // Data lives in the arena, so a small nursery is enough, and the default would add 30 MiB to each thread.
    resourceLimits: { maxYoungGenerationSizeMb: 6 },
  });
  worker.unref();
  return worker;
}

/** The program that times a card for `--device auto`. */
export const trialScript = (): string => fileURLToPath(new URL("./gpu-trial.js", import.meta.url));

function takeSpare(): Worker | undefined {
  const taken = spare;
  spare = undefined;
  clearTimeout(taken?.timer);
  return taken?.worker.off("error", dropSpare);
}

function dropSpare(): void {
  // Whatever is wrong with it will also be wrong with the next, which has a job to tell.
  void takeSpare()
    ?.on("error", () => {})
    .terminate();
}

/** Starts a worker for the next job to use. */
export function startSpareWorker(): void {
  spare ??= { worker: startWorker().on("error", dropSpare), timer: setTimeout(dropSpare, SPARE_MILLISECONDS).unref() };
}

/** A worker that waits for its `ThreadSetup`, and does not keep the process alive. */
export function openWorker(devicePort?: MessagePort): Worker {
  // The spare started too early to inherit the driver's lock.
  if (devicePort) dropSpare();
  return takeSpare() ?? startWorker(devicePort);
}
