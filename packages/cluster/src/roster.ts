import { randomUUID } from "node:crypto";
import { type DeviceSettings, ENGINE_VERSION, TASK_FORMAT, type WorkerIdentity } from "@millrace/engine";
import { ignore, type Link } from "./redis/link.ts";
import type { DeviceKind } from "./redis/protocol.ts";
import { unusable } from "./redis/refusals.ts";

/** What a worker says of itself. Every version keeps `id` and `version`, so that a mismatch can be named. */
export interface WorkerStatus extends WorkerIdentity {
  readonly version: string;
  /** Absent in the first format. */
  readonly taskFormat?: number;
  readonly threads: number;
  readonly memoryBytes: number;
  readonly deviceSettings: DeviceSettings;
  /** With a bucket among them, part of its memory goes to storage clients. */
  readonly allow: readonly string[] | undefined;
  readonly residentBytes: number;
  readonly running: number;
  readonly completed: number;
  readonly failed: number;
  readonly draining: boolean;
  /** Why it cannot take tickets, though it can announce itself. */
  readonly trouble?: string;
}

/** A task's manifest names the thread that ran it, as `WORKER/THREAD`. */
export const workerOf = (thread: string): string => thread.replace(/\/[^/]*$/, "");

export const isAlike = ({ version, taskFormat }: WorkerStatus): boolean =>
  version === ENGINE_VERSION && taskFormat === TASK_FORMAT;

export const canServe = (worker: WorkerStatus, wanted: DeviceKind): boolean =>
  isAlike(worker) && worker.trouble === undefined && (wanted === "auto" || worker.device.kind === wanted);

/** How long after a job has found no workers an autoscaler may still be adding them. */
const GROWTH_MILLISECONDS = 300_000;

type Keys = Pick<Link, "redis" | "prefix">;

const indexOf = (prefix: string) => `${prefix}:workers`;
const keyOf = (prefix: string, id: string) => `${prefix}:worker:${id}`;
const growthKey = (prefix: string) => `${prefix}:growing`;

/** Workers announce themselves with keys that expire. BullMQ's own list has frozen ones, and those of other databases. */
export async function announceWorker(
  { redis, prefix }: Keys,
  status: Pick<WorkerStatus, "id">,
  lifeMilliseconds: number,
) {
  await Promise.all([
    redis.set(keyOf(prefix, status.id), JSON.stringify(status), "PX", lifeMilliseconds),
    redis.sadd(indexOf(prefix), status.id),
  ]);
}

export async function retireWorker({ redis, prefix }: Keys, id: string): Promise<void> {
  await Promise.all([redis.del(keyOf(prefix, id)), redis.srem(indexOf(prefix), id)]);
}

export async function listWorkers({ redis, prefix }: Keys): Promise<WorkerStatus[]> {
  const ids = (await redis.smembers(indexOf(prefix))).sort();
  if (ids.length === 0) return [];
  const texts = await redis.mget(ids.map((id) => keyOf(prefix, id)));
  const gone = ids.filter((_, at) => texts[at] === null);
  if (gone.length > 0) await redis.srem(indexOf(prefix), gone);
  return texts.flatMap((text) => (text === null ? [] : [JSON.parse(text) as WorkerStatus]));
}

/** Runs the commands of a worker's life on a roster of its own, which no job looks at. */
export async function rehearseRoster({ redis, prefix, address }: Link): Promise<void> {
  const own = { redis, prefix: `${prefix}:doctor-${randomUUID()}` };
  try {
    await announceWorker(own, { id: "rehearsal" }, 10_000);
    await Promise.all([listWorkers(own), isGrowing(own)]);
    await retireWorker(own, "rehearsal");
  } catch (error) {
    await redis.del(indexOf(own.prefix)).catch(ignore);
    throw unusable(address, error);
  }
}

/** Tells the next jobs, such as the transform after a fit, that the workers they find are not all that will come. */
export const markGrowing = ({ redis, prefix }: Link): Promise<unknown> =>
  redis.set(growthKey(prefix), "", "PX", GROWTH_MILLISECONDS);

export const isGrowing = async ({ redis, prefix }: Keys): Promise<boolean> =>
  (await redis.exists(growthKey(prefix))) > 0;
