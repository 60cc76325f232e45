import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout } from "node:timers/promises";
import { throwIfAborted } from "@millrace/core";
import { jsonBytes, listAll, nameOf, type ObjectStore, readJson, writeJson } from "@millrace/storage";

const RENEW_MILLISECONDS = 10_000;
/** A holder on another machine counts as dead once it has been silent for this long. */
const EXPIRY_MILLISECONDS = 60_000;
const POLL_MILLISECONDS = 250;

interface Holder {
  readonly host: string;
  readonly pid: number;
  /** Tells the process from a later one with the same pid, where the system allows. */
  readonly startedAt: string | undefined;
  readonly renewedAt: number;
  readonly released?: boolean;
}

function orUndefined<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Containers may share a host name but not their pids. */
const thisHost = () => `${hostname()} ${orUndefined(() => readlinkSync("/proc/self/ns/pid")) ?? ""}`;

function startOf(pid: number): string | undefined {
  const fields = orUndefined(() =>
    readFileSync(`/proc/${pid}/stat`, "utf8")
      .replace(/^.*\) /s, "")
      .split(" "),
  );
  return fields?.[0] === "Z" ? "dead" : fields?.[19];
}

function isAlive(holder: Holder): boolean {
  if (holder.released) return false;
  if (holder.host !== thisHost()) return Date.now() - holder.renewedAt < EXPIRY_MILLISECONDS;
  try {
    process.kill(holder.pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
  return startOf(holder.pid) === holder.startedAt;
}

async function latestIn(store: ObjectStore, folder: string): Promise<{ last: number; previous?: Holder }> {
  const numbers = (await listAll(store, `${folder}/leases`))
    .map(({ uri }) => Number(nameOf(uri)))
    .filter(Number.isInteger);
  const last = Math.max(0, ...numbers);
  if (last === 0) return { last };
  return { last, previous: await readJson<Holder>(store, `${folder}/leases/${last}`).catch(() => undefined) };
}

/** Sole use of a folder. Leases are numbered, and taking over from a dead holder means creating the next one. */
export class Lease {
  /** Whether the folder was left by an earlier holder. */
  readonly isTakeover: boolean;
  readonly #store: ObjectStore;
  readonly #uri: string;
  readonly #holder: Holder;
  readonly #timer: NodeJS.Timeout;
  #renewal: Promise<unknown> = Promise.resolve();

  /** Undefined if a live process holds it, or if its holder has been idle for less than `leastIdle` milliseconds. */
  static async acquire(store: ObjectStore, folder: string, leastIdle = 0): Promise<Lease | undefined> {
    const { last, previous } = await latestIn(store, folder);
    if (previous && (isAlive(previous) || (leastIdle > 0 && Date.now() - previous.renewedAt < leastIdle)))
      return undefined;
    const uri = `${folder}/leases/${last + 1}`;
    const holder = { host: thisHost(), pid: process.pid, startedAt: startOf(process.pid), renewedAt: Date.now() };
    return (await store.createIfAbsent(uri, jsonBytes(holder))) ? new Lease(store, uri, holder, last > 0) : undefined;
  }

  /**
   * As `acquire`, but waits until a holder elsewhere has either renewed or expired. A container that is restarted
   * after a kill looks like another machine, and comes back before its own lease has run out.
   */
  static async acquireUnlessRenewed(
    store: ObjectStore,
    folder: string,
    signal?: AbortSignal,
  ): Promise<Lease | undefined> {
    const deadline = Date.now() + EXPIRY_MILLISECONDS + POLL_MILLISECONDS;
    for (let seen: number | undefined; ; await setTimeout(POLL_MILLISECONDS)) {
      throwIfAborted(signal);
      const lease = await Lease.acquire(store, folder);
      if (lease) return lease;
      const { previous } = await latestIn(store, folder);
      seen ??= previous?.renewedAt;
      if (!previous || previous.host === thisHost() || previous.renewedAt !== seen || Date.now() > deadline)
        return Lease.acquire(store, folder);
    }
  }

  private constructor(store: ObjectStore, uri: string, holder: Holder, isTakeover: boolean) {
    this.isTakeover = isTakeover;
    this.#store = store;
    this.#uri = uri;
    this.#holder = holder;
    this.#timer = setInterval(() => this.#write({}), RENEW_MILLISECONDS).unref();
  }

  /** Stops renewing, ahead of removing the folder. */
  async stop(): Promise<void> {
    clearInterval(this.#timer);
    await this.#renewal;
  }

  /** Leaves the folder for a rerun to take over. */
  async release(): Promise<void> {
    this.#write({ released: true });
    await this.stop();
  }

  /** A renewal that fails is made up for by the next. */
  #write(changes: Partial<Holder>): void {
    const holder = { ...this.#holder, renewedAt: Date.now(), ...changes };
    this.#renewal = this.#renewal.then(() => writeJson(this.#store, this.#uri, holder)).catch(() => {});
  }
}
