import type { Executor } from "../task.ts";
import { type PoolSettings, ThreadPool } from "./thread-pool.ts";

/** Long enough for a transform to follow its fit, on threads that are loaded and whose code is compiled. */
const LINGER_MILLISECONDS = 500;

let lingering: { readonly key: string; readonly pool: ThreadPool; readonly timer: NodeJS.Timeout } | undefined;

/** A card takes a while to close, during which the job's results can be saved. */
let closing: Promise<unknown> = Promise.resolve();

/** Resolves once earlier jobs have given their memory back to the card, and to the host. */
export const cardsClosed = (): Promise<unknown> => closing;

/** Takes the pool that is lingering, if it has these settings, and otherwise ends it. */
async function reclaim(key?: string): Promise<ThreadPool | undefined> {
  const found = lingering;
  lingering = undefined;
  clearTimeout(found?.timer);
  if (found && found.key === key) return found.pool;
  await Promise.all([found?.pool.close(), closing]);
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
    hasCard: pool.hasCard,
    run: (task, options) => pool.run(task, options),
    reserve: (wanted) => pool.reserve(wanted),
    async close() {
      if (pool.hasCard) closing = Promise.allSettled([closing, pool.close()]).then(() => {});
      else if (lingering || pool.hasShrunk) await pool.close();
      else lingering = { key, pool, timer: setTimeout(stopIdleThreads, LINGER_MILLISECONDS).unref() };
    },
  };
}
