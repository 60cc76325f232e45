import { randomBytes } from "node:crypto";
import { statfs } from "node:fs/promises";
import { formatSize, GiB } from "@millrace/core";
import { type DeviceSettings, ENGINE_VERSION } from "@millrace/engine";
import {
  findObjects,
  joinUri,
  keptAfterRemoval,
  listAll,
  nearestExisting,
  readBytes,
  schemeOf,
  storage,
  withReader,
} from "@millrace/storage";
import { failed, ok, type Verdict, warning } from "./finding.ts";

const TMPFS_TYPE = 0x01021994;
const LITTLE_SPACE_BYTES = GiB;

async function judgeBucket(folder: string): Promise<Verdict> {
  const detail = `${folder} can be written, read, listed and cleaned`;
  const days = (await keptAfterRemoval(folder)) / (24 * 3600);
  if (days === 0) return ok(detail);
  return warning(
    `${detail}, but soft delete bills what is removed for ${days} more days`,
    'Keep scratch in a bucket of its own, after "gcloud storage buckets update gs://BUCKET --clear-soft-delete".',
  );
}

/** Does what tasks do to commit: creates an object only if it is absent, reads it, lists it, and removes it. */
export async function checkScratch(folder: string): Promise<Verdict> {
  const isLocal = !schemeOf(folder);

  // A folder that a job would create is judged by its nearest ancestor, so that nothing is left behind.
  const existing = isLocal ? nearestExisting(folder) : folder;
  const name = `millrace-doctor-${randomBytes(6).toString("hex")}`;
  const probe = joinUri(existing, name);
  await storage.createIfAbsent(probe, Uint8Array.of(1));
  try {
    await storage.createIfAbsent(probe, Uint8Array.of(2));
    if ((await readBytes(storage, probe))?.[0] !== 1)
      return failed(`${folder} does not honour conditional writes`, "Use a store that supports If-None-Match.");
    await listAll(storage, existing, name);
  } finally {
    await storage.remove(probe);
  }
  if (!isLocal) return judgeBucket(folder);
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
  await withReader(storage, object, (reader) => reader.read(new Uint8Array(Math.min(1, reader.info.size)), 0));
  return ok(`${object.uri} can be read`);
}

export async function checkRedis(url: string, device: DeviceSettings): Promise<Verdict> {
  const { canServe, listWorkers, openLink, rehearse, rehearseRoster } = await import("@millrace/cluster");
  using link = await openLink(url);
  await rehearse(link);
  await rehearseRoster(link);
  // Jobs do without INFO, which restricted users lack.
  const [info, workers] = await Promise.all([link.redis.info().catch(() => ""), listWorkers(link)]);
  const field = (name: string) => new RegExp(`^${name}:(\\S+)`, "m").exec(info)?.[1];
  const gpus = workers.filter((worker) => worker.device.kind === "gpu").length;
  const version = field("redis_version") ?? "a version that it does not tell this user";
  const detail = `${link.address} runs ${version}; workers: ${workers.length}, with a GPU: ${gpus}`;
  const troubled = workers.find(({ trouble }) => trouble !== undefined);
  const stranger = workers.find((worker) => !canServe(worker, "auto"));
  if ((field("maxmemory_policy") ?? "noeviction") !== "noeviction")
    return warning(`${detail}; it may evict queued tasks`, "Set maxmemory-policy to noeviction.");
  if (troubled) return warning(`${detail}; ${troubled.id} cannot take tasks: ${troubled.trouble}`, "See its log.");
  if (stranger) {
    const build = stranger.version === ENGINE_VERSION ? "another build of " : "";
    return warning(
      `${detail}; ${stranger.id} runs ${build}Millrace ${stranger.version}`,
      `Run ${ENGINE_VERSION} everywhere.`,
    );
  }
  if (device.kind === "gpu" && gpus === 0) return warning(detail, 'Start one with "millrace worker --gpu 0".');
  return workers.length > 0 ? ok(detail) : warning(detail, 'Start one with "millrace worker".');
}
