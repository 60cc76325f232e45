import type { Executor } from "../task.ts";
import { type PoolSettings, ThreadPool } from "./thread-pool.ts";

/** Long enough for a transform to follow its fit, on threads that are loaded and whose code is compiled. */
const LINGER_MILLISECONDS = 500;

let lingering: { readonly key: string; readonly pool: ThreadPool; readonly timer: NodeJS.Timeout } | undefined;

/** Takes the pool that is lingering, if it has these settings, and otherwise ends it. */
async function reclaim(key?: string): Promise<ThreadPool | undefined> {
  const found = lingering;
  lingering = undefined;
  clearTimeout(found?.timer);
  if (found?.key === key) return found?.pool;
  await found?.pool.close();
  return undefined;
}

/** Gives back the memory of threads that are waiting for another job. */
export async function stopIdleThreads(): Promise<void> {
  await reclaim();
}

/** Threads for one job. `warm` of them start loading at once. */
export async function openLocalExecutor(
  { memoryBytes, threads, device, plugins, reservations }: PoolSettings,
  warm = 1,
): Promise<Executor> {
  const settings = { memoryBytes, threads, device, plugins, reservations };
  const key = JSON.stringify(settings);
  const pool = (await reclaim(key)) ?? new ThreadPool(settings);
  pool.warm(warm);
  return {
    parallelism: pool.parallelism,
    arenaBytes: pool.arenaBytes,
    run: (task, options) => pool.run(task, options),
    reserve: (wanted) => pool.reserve(wanted),
    async close() {
      if (lingering || pool.hasShrunk || device.kind === "gpu") return pool.close();
      lingering = { key, pool, timer: setTimeout(stopIdleThreads, LINGER_MILLISECONDS).unref() };
    },
  };
}
