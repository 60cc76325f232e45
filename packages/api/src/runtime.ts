import { usageError, withoutUndefined } from "@millrace/core";
import {
  CLOUD_CLIENTS,
  ExecutionOptions as LocalOptions,
  localRuntime,
  type Runtime,
  resolveSettings,
  watchingSaves,
} from "@millrace/engine";
import { validateGiven } from "@millrace/ops";
import { storage } from "@millrace/storage";
import * as z from "zod";

const ClusterOptions = z.lazy(() =>
  z.strictObject({
    /** Where the workers' queue is, such as `redis://queue.internal:6379`. */
    redis: z.string(),
    /** A folder or URI that this process and every worker can read and write. */
    scratch: z.string().optional(),
    /** How many seconds a job goes on with no worker, or with Redis away, before it fails. By default 30. */
    waitForWorkers: z.number().positive().optional(),
  }),
);

/** Where and how a job runs. */
export type ExecutionOptions = LocalOptions & {
  /** Runs every task on the workers of this cluster. `memory`, `threads` and `deviceMemory` then also cap each worker. */
  cluster?: z.input<typeof ClusterOptions>;
};

const EXECUTION_KEYS = new Set([...Object.keys(LocalOptions.shape), "cluster"]);
const WithCluster = z.lazy(() => LocalOptions.extend({ cluster: ClusterOptions.optional() }));

export function runtimeFor(options: ExecutionOptions): Runtime {
  const { cluster, ...local } = validateGiven(WithCluster, options, "The options");
  if (!cluster) return localRuntime(resolveSettings(local));
  if (local.gpu !== undefined)
    throw usageError("--gpu picks a card of this machine. On a cluster give --device gpu, and --gpu to each worker.");
  const { redis, scratch = local.scratch, waitForWorkers = 30 } = cluster;
  if (scratch === undefined)
    throw usageError(
      "A cluster needs a scratch folder that every worker can reach. Give --scratch or cluster.scratch.",
    );
  if (scratch !== (local.scratch ?? scratch)) throw usageError("scratch and cluster.scratch differ. Give only one.");
  const settings = resolveSettings({ ...local, scratch });
  // Defaults describe this machine, so only the limits that were given go to the workers.
  const limits = {
    memoryBytes: local.memory === undefined ? undefined : settings.memoryBytes,
    threads: local.threads,
    deviceMemory: local.deviceMemory,
  };
  return {
    settings,
    store: watchingSaves(storage),
    async openExecutor(size, signal) {
      const { ClusterExecutor } = await import("@millrace/cluster");
      // A worker holds no plan, and knows best which storage clients it loads.
      const reservations = size.reservations
        .filter((reservation) => reservation !== CLOUD_CLIENTS && reservation.threadBytes > 0)
        .map((reservation) => ({ ...reservation, processBytes: 0 }));
      const request = {
        redis,
        device: settings.device.kind,
        limits: { ...limits, reservations },
        inputBytes: size.inputBytes,
        waitSeconds: waitForWorkers,
      };
      return ClusterExecutor.open(storage, request, signal);
    },
  };
}

/** Separates the options that say where a job runs from the rest. */
export function splitExecutionOptions<Options extends object>(
  options: Options,
): [ExecutionOptions, Omit<Options, keyof ExecutionOptions>] {
  if (typeof options !== "object" || options === null)
    throw usageError(`Options must be an object, not ${String(options)}.`);
  const entries = Object.entries(withoutUndefined(options));
  const part = (execution: boolean) =>
    Object.fromEntries(entries.filter(([key]) => EXECUTION_KEYS.has(key) === execution));
  return [part(true), part(false) as Omit<Options, keyof ExecutionOptions>];
}

/** An option in the wrong place is an error, never ignored: a cluster that was asked for must not be silently off. */
export function refuseExecutionOptions(options: object, method: string): void {
  const [key] = Object.keys(splitExecutionOptions(options)[0]);
  if (key)
    throw usageError(
      `${method} does not take "${key}". Where a job runs is set in one place: new Workflow(branches, { ${key} }).`,
    );
}
