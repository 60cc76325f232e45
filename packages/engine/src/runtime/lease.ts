import { randomUUID } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout } from "node:timers/promises";
import { MillraceError, Semaphore, throwIfAborted } from "@millrace/core";
import { jsonBytes, listAll, nameOf, type ObjectStore, readJson, writeJson } from "@millrace/storage";
import { steadyMilliseconds } from "./clock.ts";

const RENEW_MILLISECONDS = 5000;
/** For a holder that does not say. */
const RELEASED_RENEW_MILLISECONDS = 10_000;
/** A holder on another machine counts as dead once its last renewal is this old... */
const EXPIRY_MILLISECONDS = 60_000;
/** ...and, since its clock may be wrong, once it has also been seen to miss this many renewals. */
const MISSED_RENEWALS = 3;
/** After a renewal, the holder is sure of its lease for this long. The rest of that time is for requests to arrive. */
const SURE_MILLISECONDS = (MISSED_RENEWALS - 1.5) * RENEW_MILLISECONDS;
const POLL_MILLISECONDS = 250;

interface Holder {
  readonly host: string;
  readonly pid: number;
  /** Tells the process from a later one with the same pid, where the system allows. */
  readonly startedAt: string | undefined;
  readonly renewedAt: number;
  readonly renewsEvery?: number;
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

function isRunningHere(holder: Holder): boolean {
  try {
    process.kill(holder.pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
  return startOf(holder.pid) === holder.startedAt;
}

/** The subfolder that holds a folder's leases. */
export const LEASES = "leases";

const leaseUri = (folder: string, name: number | string): string => `${folder}/${LEASES}/${name}`;
const lastOf = (names: readonly string[]): number => Math.max(0, ...names.map(Number).filter(Number.isInteger));

const namesIn = async (store: ObjectStore, folder: string): Promise<string[]> =>
  (await listAll(store, `${folder}/${LEASES}`)).map(({ uri }) => nameOf(uri));

const holderOf = async (store: ObjectStore, folder: string, number: number): Promise<Holder | undefined> =>
  number === 0 ? undefined : readJson<Holder>(store, leaseUri(folder, number)).catch(unlessDamaged);

/** A lease that cannot be parsed has no holder. One that cannot be fetched may well have. */
function unlessDamaged(error: unknown): undefined {
  if (error instanceof MillraceError && error.code === "data") return undefined;
  throw error;
}

/** Time since it was called. One clock stops while the machine sleeps and the other can be set back, so both are read. */
function stopwatch(): () => number {
  const [wall, steady] = [Date.now(), steadyMilliseconds()];
  return () => Math.max(Date.now() - wall, steadyMilliseconds() - steady);
}

/** Sole use of a folder. Leases are numbered, and taking over from a dead holder means creating the next one. */
export class Lease {
  readonly #store: ObjectStore;
  readonly #folder: string;
  readonly #number: number;
  readonly #holder: Holder;
  /** Names an object that is written once. A renewal could bring back a lease that has been removed, but not this. */
  readonly #proof: string;
  readonly #loss = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  readonly #renewing = new Semaphore();
  #sinceRenewal = stopwatch();
  #isTakenOver = false;

  /** Undefined if it may be held, or if its holder has been idle for less than `leastIdle` milliseconds. */
  static acquire(store: ObjectStore, folder: string, leastIdle = 0): Promise<Lease | undefined> {
    return Lease.#acquire(store, folder, async (previous) => {
      if (leastIdle > 0 && Date.now() - previous.renewedAt < leastIdle) return false;
      return previous.released || (previous.host === thisHost() ? !isRunningHere(previous) : leastIdle > 0);
    });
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
    throwIfAborted(signal);
    return Lease.#acquire(store, folder, async (previous, number) => {
      if (previous.released) return true;
      if (previous.host === thisHost()) return !isRunningHere(previous);
      const least = MISSED_RENEWALS * (previous.renewsEvery ?? RELEASED_RENEW_MILLISECONDS);
      const remaining = EXPIRY_MILLISECONDS - Math.max(0, Date.now() - previous.renewedAt);
      for (const end = steadyMilliseconds() + Math.max(least, remaining); steadyMilliseconds() < end; ) {
        await setTimeout(POLL_MILLISECONDS);
        throwIfAborted(signal);
        const latest = await holderOf(store, folder, number);
        if (!latest || latest.released) return "changed";
        if (latest.renewedAt !== previous.renewedAt) return false;
      }
      return true;
    });
  }

  static async #acquire(
    store: ObjectStore,
    folder: string,
    hasEnded: (previous: Holder, number: number) => Promise<boolean | "changed">,
  ): Promise<Lease | undefined> {
    const last = lastOf(await namesIn(store, folder));
    const previous = await holderOf(store, folder, last);
    const verdict = previous ? await hasEnded(previous, last) : true;
    if (verdict === "changed") return Lease.#acquire(store, folder, hasEnded);
    const lease = new Lease(store, folder, last + 1);
    return verdict && (await lease.#take(previous)) ? lease : undefined;
  }

  private constructor(store: ObjectStore, folder: string, number: number) {
    this.#store = store;
    this.#folder = folder;
    this.#number = number;
    this.#proof = `${number}-${randomUUID()}`;
    const { pid } = process;
    this.#holder = {
      host: thisHost(),
      pid,
      startedAt: startOf(pid),
      renewedAt: Date.now(),
      renewsEvery: RENEW_MILLISECONDS,
    };
  }

  /** Whether the folder was left by an earlier holder. */
  get isTakeover(): boolean {
    return this.#number > 1;
  }

  /** Aborted once it is released, or it is found that another has taken over. */
  get lost(): AbortSignal {
    return this.#loss.signal;
  }

  /** Asks the store only if renewals have fallen behind, as after a pause. */
  async isHeld(): Promise<boolean> {
    if (!this.lost.aborted && this.#sinceRenewal() > SURE_MILLISECONDS)
      await this.#renewing.run(async () => this.#sinceRenewal() > SURE_MILLISECONDS && this.#renew());
    return !this.lost.aborted;
  }

  /** As `isHeld`, but if no renewal can be written it only looks, since a full disk must still be cleared. */
  mayClear(): Promise<boolean> {
    return this.isHeld().catch(() => this.#isLatest());
  }

  /** What to throw for a failure in the folder. If another has taken over, that is why files are gone. */
  async explain(error: unknown): Promise<unknown> {
    if (!(error instanceof MillraceError) || error.code === "usage" || error.code === "aborted") return error;
    await this.isHeld().catch(() => {});
    return this.#isTakenOver ? this.lost.reason : error;
  }

  /** A store that changes nothing unless the lease is still held. */
  fence(store: ObjectStore): ObjectStore {
    const ifHeld = async <T>(change: () => Promise<T>, isHeld = this.isHeld()): Promise<T> => {
      if (await isHeld) return change();
      throw this.lost.reason;
    };
    return {
      stat: (uri) => store.stat(uri),
      list: (folder, prefix) => store.list(folder, prefix),
      open: (info) => store.open(info),
      async create(uri) {
        const writer = await ifHeld(() => store.create(uri));
        return {
          write: (parts) => writer.write(parts),
          abort: () => writer.abort(),
          commit: () => ifHeld(() => writer.commit()),
        };
      },
      createIfAbsent: (uri, bytes) => ifHeld(() => store.createIfAbsent(uri, bytes)),
      move: (from, to) => ifHeld(() => store.move(from, to)),
      remove: (uri) => ifHeld(() => store.remove(uri)),
      removeFolder: (folder, last) => ifHeld(() => store.removeFolder(folder, last), this.mayClear()),
    };
  }

  /** Stops renewing, ahead of removing the folder. */
  async stop(): Promise<void> {
    clearInterval(this.#timer);
    // Waits for any renewal that is under way.
    await this.#renewing.run(() => {});
  }

  /** Leaves the folder for a rerun to take over. If that cannot be written, the lease expires. */
  async release(): Promise<void> {
    await this.stop();
    await this.isHeld()
      .then((isHeld) => isHeld && this.#write({ released: true }))
      .catch(() => {});
    // The next holder need not wait, so this one can be sure of nothing.
    this.#loss.abort(new MillraceError("storage", `The lease on ${this.#folder} has been given up.`));
  }

  async #take(previous: Holder | undefined): Promise<boolean> {
    const [store, folder] = [this.#store, this.#folder];
    if (!(await store.createIfAbsent(leaseUri(folder, this.#number), jsonBytes(this.#holder)))) return false;
    let isTaken = false;
    try {
      // A holder renews and then looks for a successor, and we do the reverse. So one of us sees the other.
      const latest = previous && (await holderOf(store, folder, this.#number - 1));
      if (latest?.renewedAt !== previous?.renewedAt) return false;
      isTaken = await store.createIfAbsent(leaseUri(folder, this.#proof), jsonBytes(null));
    } finally {
      // Or it would count as held for as long as this process lives.
      if (!isTaken) await store.remove(leaseUri(folder, this.#number)).catch(() => {});
    }
    // A renewal that fails is made up for by the next.
    this.#timer = setInterval(
      () => this.#renewing.run(() => this.#renew()).catch(() => {}),
      RENEW_MILLISECONDS,
    ).unref();
    return true;
  }

  async #renew(): Promise<void> {
    // After a lapse it looks first, so as to leave nothing in a folder that has moved on.
    if (this.#sinceRenewal() > SURE_MILLISECONDS && !(await this.#isLatest())) return;
    const sinceRenewal = stopwatch();
    await this.#write({});
    if (await this.#isLatest()) this.#sinceRenewal = sinceRenewal;
  }

  async #isLatest(): Promise<boolean> {
    const names = await namesIn(this.#store, this.#folder);
    if (names.includes(this.#proof) && lastOf(names) === this.#number) return true;
    clearInterval(this.#timer);
    this.#isTakenOver = true;
    const message = `The lease on ${this.#folder} was taken over or removed, as happens to a process that is paused for a minute. This one changes nothing more there.`;
    this.#loss.abort(new MillraceError("storage", message));
    return false;
  }

  #write(changes: Partial<Holder>): Promise<unknown> {
    const holder = { ...this.#holder, renewedAt: Date.now(), ...changes };
    return writeJson(this.#store, leaseUri(this.#folder, this.#number), holder);
  }
}
