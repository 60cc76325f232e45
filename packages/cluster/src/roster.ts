import type { DeviceSettings, WorkerIdentity } from "@millrace/engine";
import type { Redis } from "ioredis";
import { PREFIX } from "./protocol.ts";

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
}

const INDEX = `${PREFIX}:workers`;
const keyOf = (id: string) => `${PREFIX}:worker:${id}`;

/** Workers announce themselves with keys that expire. BullMQ's own list has frozen ones, and those of other databases. */
export async function announceWorker(redis: Redis, status: WorkerStatus, lifeMilliseconds: number): Promise<void> {
  await Promise.all([
    redis.set(keyOf(status.id), JSON.stringify(status), "PX", lifeMilliseconds),
    redis.sadd(INDEX, status.id),
  ]);
}

export async function retireWorker(redis: Redis, id: string): Promise<void> {
  await Promise.all([redis.del(keyOf(id)), redis.srem(INDEX, id)]);
}

export async function listWorkers(redis: Redis): Promise<WorkerStatus[]> {
  const ids = (await redis.smembers(INDEX)).sort();
  if (ids.length === 0) return [];
  const texts = await redis.mget(ids.map(keyOf));
  const gone = ids.filter((_, at) => texts[at] === null);
  if (gone.length > 0) await redis.srem(INDEX, gone);
  return texts.flatMap((text) => (text === null ? [] : [JSON.parse(text) as WorkerStatus]));
}
