// Takes the place of `workers.ts` in an application's bundle, beside which there is no file for a thread to run.
import { usageError } from "@millrace/core";

export function openWorker(): never {
  throw usageError(
    "A bundled Millrace serves rows, but cannot start the threads that a job needs. Leave it out of the bundle, as with esbuild's --external:millrace.",
  );
}

export const startSpareWorker = openWorker;
export const trialScript = openWorker;
export const workerThreads = openWorker;
export const SMALL_JOB_BYTES = 0;
