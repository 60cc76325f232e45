import { existsSync, lstatSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { MillraceError, messageOf } from "@millrace/core";
import { listAll, makeFolder, nameOf, type ObjectStore, resolveUri, schemeOf } from "@millrace/storage";
import { LEASES, Lease } from "./lease.ts";

/** How long the scratch of a crashed job waits for a rerun. */
const ABANDONED_MILLISECONDS = 7 * 24 * 3600 * 1000;
const JOB_FOLDER = /^millrace-\w+-[0-9a-f]{24}-\d+$/;

/** Folders that are to go when the process does. */
const transient = new Set<Scratch>();

function removeTransient(): void {
  for (const { folder } of transient) if (!schemeOf(folder)) rmSync(folder, { recursive: true, force: true });
}

/** Object stores cannot be reached during `exit`, but can just before it. */
function removeTransientRemote(): void {
  for (const scratch of transient) if (schemeOf(scratch.folder)) scratch.remove().catch(() => {});
}

/** It is closed to others, unless `base` is shared by a group. False if it exists but is not ours, as when someone else made it first. */
function makePrivateFolder(base: string, folder: string): boolean {
  try {
    makeFolder(base);
    // Some network and container mounts show another owner for everything, even what we have just made.
    if (makeFolder(folder, 0o700)) return true;
    const stats = lstatSync(folder);
    return stats.isDirectory() && (!process.getuid || stats.uid === process.getuid());
  } catch (cause) {
    throw new MillraceError(
      "storage",
      `Cannot use ${base} for scratch: ${messageOf(cause)}. Choose another folder with --scratch.`,
      { cause },
    );
  }
}

async function sweepAbandoned(store: ObjectStore, base: string): Promise<void> {
  for (const name of readdirSync(base).filter((entry) => JOB_FOLDER.test(entry))) {
    const folder = `${base}/${name}`;
    const stats = lstatSync(folder, { throwIfNoEntry: false });
    if (
      !stats?.isDirectory() ||
      stats.uid !== process.getuid?.() ||
      Date.now() - stats.mtimeMs < ABANDONED_MILLISECONDS
    )
      continue;
    const lease = await Lease.acquire(store, folder, ABANDONED_MILLISECONDS);
    await lease?.stop();
    if (lease) await store.removeFolder(folder);
  }
}

/** A job's own folder. It is named after the job, so that a rerun finds it; a twin running now gets the next number. */
export class Scratch {
  readonly folder: string;
  readonly #store: ObjectStore;
  readonly #lease: Lease;

  static async open(
    store: ObjectStore,
    given: string | undefined,
    jobId: string,
    signal?: AbortSignal,
  ): Promise<Scratch> {
    const base = given ?? resolveUri(tmpdir());
    const isLocal = !schemeOf(base);
    for (let twin = 0; ; twin++) {
      const folder = `${base}/millrace-${process.getuid?.() ?? "user"}-${jobId}-${twin}`;
      if (isLocal && !makePrivateFolder(base, folder)) continue;
      const lease = await Lease.acquireUnlessRenewed(store, folder, signal);
      if (!lease) continue;
      // Tidying up is a courtesy, and must not fail the job.
      if (isLocal) await sweepAbandoned(store, base).catch(() => {});
      return new Scratch(store, folder, lease);
    }
  }

  /** Removes the folder of a job that will not be resumed, unless it is gone or a live job has it. */
  static async removeIfLeft(store: ObjectStore, folder: string, signal: AbortSignal): Promise<void> {
    if (!JOB_FOLDER.test(nameOf(folder)) || (await listAll(store, `${folder}/${LEASES}`)).length === 0) return;
    const lease = await Lease.acquireUnlessRenewed(store, folder, signal);
    if (lease) await new Scratch(store, folder, lease).remove();
  }

  private constructor(store: ObjectStore, folder: string, lease: Lease) {
    this.folder = folder;
    this.#store = store;
    this.#lease = lease;
  }

  get isResumed(): boolean {
    return this.#lease.isTakeover;
  }

  /** Whether the folder has outlived its job, and is still there. */
  get isHeld(): boolean {
    return transient.has(this);
  }

  /** Keeps the folder until `remove`, or until the process ends. */
  holdUntilExit(): void {
    if (transient.size === 0) process.on("exit", removeTransient).on("beforeExit", removeTransientRemote);
    transient.add(this);
  }

  /** See `Lease.explain`. */
  explain(error: unknown): Promise<unknown> {
    return this.#lease.explain(error);
  }

  /** Leaves the folder for a rerun. */
  async release(): Promise<void> {
    this.#forget();
    await this.#lease.release();
  }

  async remove(): Promise<void> {
    this.#forget();
    await this.#lease.stop();
    // Another run has taken the folder over, and will remove it.
    if (!(await this.#lease.mayClear())) return;
    const { folder } = this;
    // The lease goes last, or a twin could move in while the rest is being removed.
    if (schemeOf(folder)) await this.#store.removeFolder(folder, LEASES);
    else if (existsSync(folder)) {
      // Renamed first, for the same reason.
      const leaving = `${folder}${process.pid}${Date.now()}`;
      await this.#store.move(folder, leaving);
      await this.#store.removeFolder(leaving);
    }
  }

  #forget(): void {
    transient.delete(this);
    if (transient.size === 0) process.off("exit", removeTransient).off("beforeExit", removeTransientRemote);
  }
}
