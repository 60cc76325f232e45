import type { Executor } from "../task.ts";
import { type PoolSettings, ThreadPool } from "./thread-pool.ts";

/** Long enough for a transform to follow its fit, on threads that are loaded and whose code is compiled. */
const LINGER_MILLISECONDS = 500;

let lingering: { readonly key: string; readonly pool: ThreadPool; readonly timer: NodeJS.Timeout } | undefined;

/** A card takes a while to close, during which the job's results can be saved. */
let closing: Promise<unknown> = Promise.resolve();

function closeInBackground(pool: ThreadPool): void {
  closing = Promise.allSettled([closing, pool.close()]).then(() => {});
}

/** Takes the pool that is lingering, if it has these settings, and otherwise ends it. */
async function reclaim(key?: string): Promise<ThreadPool | undefined> {
  const found = lingering;
  lingering = undefined;
  clearTimeout(found?.timer);
  if (found && found.key === key) return found.pool;
  if (found) closeInBackground(found.pool);
  await closing;
  return undefined;
}

export const isCardLingering = (): boolean => lingering?.pool.hasCard === true;

/** Gives back the memory of earlier jobs' threads, on the host and on a card. */
export async function stopIdleThreads(): Promise<void> {
  await reclaim();
}

/** Threads for one job. `warm` of them start loading at once. A card stays open only for a job that `isFollowed`. */
export async function openLocalExecutor(
  { memoryBytes, threads, device, plugins, reservations }: PoolSettings,
  warm = 1,
  isFollowed = false,
): Promise<Executor> {
  const settings = { memoryBytes, threads, device, plugins, reservations };
  const key = JSON.stringify(settings);
  const pool = (await reclaim(key)) ?? new ThreadPool(settings);
  pool.warm(warm);
  return {
    parallelism: pool.parallelism,
    arenaBytes: pool.arenaBytes,
    hasCard: pool.hasCard,
    sharedRoom: pool.sharedRoom,
    run: (task, options) => pool.run(task, options),
    reserve: (wanted) => pool.reserve(wanted),
    shareTables: (shapes) => pool.shareTables(shapes),
    async close() {
      if (pool.hasCard && !isFollowed) closeInBackground(pool);
      else if (lingering || pool.hasShrunk) await pool.close();
      else lingering = { key, pool, timer: setTimeout(stopIdleThreads, LINGER_MILLISECONDS).unref() };
    },
  };
}
