import { MemoryError, MillraceError, throwIfAborted } from "@millrace/core";
import { MAX_ARENA_BYTES, sharedBytesFor, type TableShape } from "@millrace/kernels";
import { type GpuSettings, gpuOptionsFor, shareDevice } from "../cards.ts";
import { MemoryBudget, type Reservation, type SharedRoom } from "../memory-budget.ts";
import { Refusal } from "../refusal.ts";
import { SHARED_TABLES, sharedTables } from "../reservations.ts";
import type { Settings } from "../settings.ts";
import type { Executor, RunOptions, Task, TaskOutcome } from "../task.ts";
import type { Seat } from "./card-thread.ts";
import { SharedCard } from "./shared-card.ts";
import { TableSharing } from "./table-sharing.ts";
import { Thread } from "./thread.ts";

export interface PoolSettings extends Pick<Settings, "memoryBytes" | "threads" | "plugins"> {
  readonly device: GpuSettings;
  readonly reservations?: readonly Reservation[];
  /** The only folders and prefixes that tasks may touch. By default, any. */
  readonly allow?: readonly string[];
  /** Put before each thread's name in reports. */
  readonly namePrefix?: string;
}

interface Member {
  readonly thread: Thread;
  /** The number of threads that its arena was sized for. */
  readonly poolSize: number;
  readonly budget: MemoryBudget;
  readonly card?: SharedCard;
  readonly seat?: Seat;
}

const DEVICE_RETRIES = 2;

/**
 * Runs tasks on threads that share the memory limit. If a task needs more than its share, the pool gets fewer. If it
 * needs more than a lone thread has, it is run frugally before it is refused.
 */
export class ThreadPool implements Executor {
  parallelism: number;
  readonly #settings: PoolSettings;
  readonly #members = new Set<Member>();
  readonly #idle: Member[] = [];
  readonly #waiting: { readonly signal: AbortSignal; readonly resolve: (member: Member | undefined) => void }[] = [];
  readonly #firstBudget: MemoryBudget;
  #budget: MemoryBudget;
  /** Those who wait for a thread to stop. */
  readonly #watchers: (() => void)[] = [];
  /** The one that new threads join. It stops with the last of its threads. */
  #card: SharedCard | undefined;
  readonly #sharing = new TableSharing();
  #started = 0;

  constructor(settings: PoolSettings) {
    const shared = shareDevice(settings);
    this.#budget = new MemoryBudget(shared.memoryBytes, shared.reservations);
    this.#firstBudget = this.#budget;
    this.#settings = { ...shared, threads: this.#budget.threadsUpTo(shared.threads) };
    this.parallelism = this.#settings.threads;
  }

  /** Whether it has given up threads, or a part of their arenas, for work that needed the memory. */
  get hasShrunk(): boolean {
    const isNew = (reservation: Reservation) => !this.#firstBudget.reservations.includes(reservation);
    return this.parallelism < this.#settings.threads || this.#budget.reservations.some(isNew);
  }

  get hasCard(): boolean {
    return this.#settings.device.kind === "gpu";
  }

  get arenaBytes(): number {
    return this.#budget.arenaBytes(this.parallelism);
  }

  /** A card has copies of its own. */
  get sharedRoom(): SharedRoom | undefined {
    return this.hasCard ? undefined : this.#budget.without(SHARED_TABLES).sharedRoom(this.parallelism);
  }

  /** Starts threads ahead of their tasks, so that they load while the job is being planned. */
  warm(count: number): void {
    while (this.#members.size < Math.min(count, this.parallelism)) this.#idle.push(this.#start());
  }

  async run(task: Task, options: RunOptions): Promise<TaskOutcome> {
    for (let retries = 0, deviceFailures = 0, isFrugal = false; ; ) {
      const member = await this.#acquire(options.signal);
      const { poolSize, budget } = member;
      const allotment = {
        limitBytes: budget.limitBytes,
        reservations: budget.reservations,
        threads: poolSize,
        isFrugal,
      };
      const isSharing = this.#sharing.heldBytes > 0;
      let outcome: TaskOutcome;
      try {
        outcome = await this.#sharing.run(member.thread, { ...task, allotment }, options);
        // A task that never needed the card must not hide that there is none.
        await member.seat?.opened;
      } catch (error) {
        retries++;
        const isShort = error instanceof MemoryError;
        const canGrow = isShort && poolSize > 1 && budget.arenaBytes(poolSize) < MAX_ARENA_BYTES;
        if (canGrow) this.parallelism = Math.min(this.parallelism, poolSize >> 1);
        // They may have taken memory from the arenas, or address space.
        const dropsTables = isSharing && !canGrow && error instanceof MillraceError && error.code === "memory";
        if (dropsTables && this.#sharing.heldBytes > 0) this.#dropSharedTables();
        const isDevices = error instanceof MillraceError && error.code === "device";
        // The next threads open the device afresh.
        if (isDevices && member.card === this.#card) this.#card = undefined;
        await this.#release(member, false);
        if (dropsTables || (isDevices && deviceFailures++ < DEVICE_RETRIES)) continue;
        if (!isShort) throw error;
        if (isFrugal) throw new Refusal(error.message, error.neededBytes, budget);
        isFrugal = !canGrow;
        continue;
      }
      if (!outcome.wants) {
        await this.#release(member, this.#isCurrent(member));
        return { ...outcome, retries };
      }
      try {
        this.#setAside(outcome.wants);
      } finally {
        await this.#release(member, false);
      }
    }
  }

  async reserve(wanted: Reservation): Promise<void> {
    this.#setAside(wanted);
    await this.#replaceOutdated();
  }

  async shareTables(shapes: ReadonlyMap<string, TableShape>): Promise<TableSharing["isFilled"] | undefined> {
    const sharing = this.#sharing;
    // One that is half filled cannot be finished, since a thread may have been stopped before it counted its keys.
    if ([...shapes.keys()].every(sharing.isFilled)) return sharing.isFilled;
    const bytes = sharedBytesFor(shapes.values(), this.parallelism);
    const { freeBytes } = this.sharedRoom!;
    if (sharing.heldBytes > 0 && sharing.heldBytes + bytes > freeBytes) this.#dropSharedTables();
    if (bytes > freeBytes) this.#changeBudget(this.#budget.with(sharedTables(bytes)));
    await this.#replaceOutdated();
    if (sharing.replace(shapes, this.parallelism)) return sharing.isFilled;
    if (bytes > freeBytes) this.#dropSharedTables();
    await this.#replaceOutdated();
    return undefined;
  }

  async close(): Promise<void> {
    this.#sharing.drop();
    await this.#stopIdle();
  }

  async #stopIdle(): Promise<void> {
    await Promise.all(this.#idle.splice(0).map((member) => this.#stop(member)));
  }

  async #replaceOutdated(): Promise<void> {
    await this.#stopOutdated();
    this.#dispatch();
    while (![...this.#members].every((member) => this.#isCurrent(member)))
      await new Promise<void>((resolve) => this.#watchers.push(resolve));
  }

  /** Tasks then use tables of their own. The threads are replaced, since they hold on to the memory. */
  #dropSharedTables(): void {
    this.#sharing.drop();
    this.#budget = this.#budget.without(SHARED_TABLES);
  }

  /** An arena cannot give memory back, so the threads are replaced as they finish their tasks. */
  #setAside(wanted: Reservation): void {
    if (this.#budget.covers(wanted, this.parallelism)) return;
    if (this.#sharing.heldBytes > 0) {
      // What was free for them may be so no longer. They are not worth a thread.
      this.#budget = this.#budget.with(sharedTables(this.#sharing.heldBytes));
      if (!this.#budget.with(wanted).fits(this.parallelism)) this.#dropSharedTables();
    }
    this.#changeBudget(this.#budget.with(wanted));
  }

  #changeBudget(budget: MemoryBudget): void {
    this.parallelism = budget.threadsUpTo(this.parallelism);
    this.#budget = budget;
  }

  #isCurrent({ poolSize, budget, card }: Member): boolean {
    return poolSize === this.parallelism && budget === this.#budget && card === this.#card;
  }

  async #stopOutdated(): Promise<void> {
    if (!this.#idle.every((member) => this.#isCurrent(member))) await this.#stopIdle();
  }

  async #acquire(signal: AbortSignal): Promise<Member> {
    const member = await new Promise<Member | undefined>((resolve) => {
      this.#waiting.push({ signal, resolve });
      this.#dispatch();
    });
    if (!member) throwIfAborted(signal);
    return member!;
  }

  async #release(member: Member, reusable: boolean): Promise<void> {
    // First in line, since its code is compiled and the others may still be loading.
    if (reusable) this.#idle.unshift(member);
    else await Promise.all([this.#stop(member), this.#stopOutdated()]);
    this.#dispatch();
  }

  #dispatch(): void {
    while (this.#waiting.length > 0) {
      const { signal, resolve } = this.#waiting[0];
      // New arenas wait until those of another size are gone, or together they would pass the limit.
      const canStart =
        this.#members.size < this.parallelism && [...this.#members].every((member) => this.#isCurrent(member));
      if (!signal.aborted && this.#idle.length === 0 && !canStart) return;
      this.#waiting.shift();
      resolve(signal.aborted ? undefined : (this.#idle.shift() ?? this.#start()));
    }
  }

  #start(): Member {
    const { device, threads } = this.#settings;
    if (device.kind === "gpu") this.#card ??= new SharedCard(gpuOptionsFor(device, threads));
    const [card, seat] = [this.#card, this.#card?.takeSeat()];
    const setup = {
      id: `${this.#settings.namePrefix ?? ""}thread-${this.#started++}`,
      arenaBytes: this.arenaBytes,
      gpu: seat && { link: seat.link, options: seat.options },
      plugins: this.#settings.plugins,
      allow: this.#settings.allow,
    };
    const member = { thread: new Thread(setup), poolSize: this.parallelism, budget: this.#budget, card, seat };
    this.#members.add(member);
    return member;
  }

  async #stop(member: Member): Promise<void> {
    const { thread, card, seat } = member;
    await thread.stop();
    this.#sharing.noteStopped(thread);
    seat?.[Symbol.dispose]();
    if (card && ![...this.#members].some((other) => other !== member && other.card === card)) {
      if (card === this.#card) this.#card = undefined;
      // It stays a member meanwhile, or a new card's buffers would add to this one's.
      await card.stop();
    }
    this.#members.delete(member);
    for (const resolve of this.#watchers.splice(0)) resolve();
  }
}
