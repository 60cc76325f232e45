import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { statfs } from "node:fs/promises";
import { formatSize, GiB } from "@millrace/core";
import { type DeviceSettings, ENGINE_VERSION } from "@millrace/engine";
import { findObjects, joinUri, parentOf, readBytes, schemeOf, storage } from "@millrace/storage";
import { failed, ok, type Verdict, warning } from "./finding.ts";

const TMPFS_TYPE = 0x01021994;
const LITTLE_SPACE_BYTES = GiB;

/** Does what tasks do to commit: creates an object only if it is absent, reads it, and removes it. */
export async function checkScratch(folder: string): Promise<Verdict> {
  const isLocal = !schemeOf(folder);
  let existing = folder;
  // A folder that a job would create is judged by its nearest ancestor, so that nothing is left behind.
  while (isLocal && !existsSync(existing)) existing = parentOf(existing);
  const probe = joinUri(existing, `millrace-doctor-${randomBytes(6).toString("hex")}`);
  await storage.createIfAbsent(probe, Uint8Array.of(1));
  try {
    await storage.createIfAbsent(probe, Uint8Array.of(2));
    if ((await readBytes(storage, probe))?.[0] !== 1)
      return failed(`${folder} does not honour conditional writes`, "Use a store that supports If-None-Match.");
  } finally {
    await storage.remove(probe);
  }
  if (!isLocal) return ok(`${folder} can be written, read and cleaned`);
  const { type, bavail, bsize } = await statfs(existing);
  const detail = `${folder} is writable, with ${formatSize(bavail * bsize)} free`;
  if (type === TMPFS_TYPE) return warning(`${detail}, but is held in memory`, "Point --scratch at a disk.");
  if (bavail * bsize < LITTLE_SPACE_BYTES) return warning(detail, "Free some space, or point --scratch elsewhere.");
  return ok(detail);
}

export async function checkStorage(uri: string): Promise<Verdict> {
  let object = await storage.stat(uri);
  if (!object) {
    for await (const first of storage.list(uri)) {
      object = first;
      break;
    }
  }
  // Only a glob needs the whole listing.
  object ??= (await findObjects(storage, [uri]))[0];
  const reader = await storage.open(object);
  await reader.read(new Uint8Array(Math.min(1, object.size)), 0).finally(() => reader.close());
  return ok(`${object.uri} can be read`);
}

export async function checkRedis(url: string, device: DeviceSettings): Promise<Verdict> {
  const { connectRedis, listWorkers, redisAddress } = await import("@millrace/cluster");
  const redis = await connectRedis(url);
  const [info, workers] = await Promise.all([redis.info(), listWorkers(redis)]).finally(() => redis.disconnect());
  const field = (name: string) => new RegExp(`^${name}:(\\S+)`, "m").exec(info)?.[1];
  const gpus = workers.filter((worker) => worker.device.kind === "gpu").length;
  const detail = `${redisAddress(url)} runs ${field("redis_version")}; workers: ${workers.length}, with a GPU: ${gpus}`;
  const stranger = workers.find(({ version }) => version !== ENGINE_VERSION);
  if (Number.parseInt(field("redis_version") ?? "", 10) < 5) return failed(detail, "Upgrade to Redis 7.");
  if ((field("maxmemory_policy") ?? "noeviction") !== "noeviction")
    return warning(`${detail}; it may evict queued tasks`, "Set maxmemory-policy to noeviction.");
  if (stranger)
    return warning(`${detail}; ${stranger.id} runs Millrace ${stranger.version}`, `Run ${ENGINE_VERSION} everywhere.`);
  if (device.kind === "gpu" && gpus === 0) return warning(detail, 'Start one with "millrace worker --gpu 0".');
  return workers.length > 0 ? ok(detail) : warning(detail, 'Start one with "millrace worker".');
}
