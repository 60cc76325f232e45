import { MemoryError, MillraceError, throwIfAborted } from "@millrace/core";
import { MAX_ARENA_BYTES } from "@millrace/kernels";
import { type GpuSettings, shareDevice } from "../cards.ts";
import { MemoryBudget, type Reservation } from "../memory-budget.ts";
import { Refusal } from "../refusal.ts";
import type { Settings } from "../settings.ts";
import type { Executor, RunOptions, Task, TaskOutcome } from "../task.ts";
import { Thread } from "./thread.ts";

export interface PoolSettings extends Pick<Settings, "memoryBytes" | "threads" | "plugins"> {
  readonly device: GpuSettings;
  readonly reservations?: readonly Reservation[];
  /** The only folders and prefixes that tasks may touch. By default, any. */
  readonly allow?: readonly string[];
  /** Put before each thread's name in reports. */
  readonly namePrefix?: string;
}

interface Slot {
  readonly thread: Thread;
  /** The number of threads that its arena was sized for. */
  readonly among: number;
  readonly budget: MemoryBudget;
}

const DEVICE_RETRIES = 2;

/**
 * Runs tasks on threads that share the memory limit. If a task needs more than its share, the pool gets fewer. If it
 * needs more than a lone thread has, it is run frugally before it is refused.
 */
export class ThreadPool implements Executor {
  parallelism: number;
  readonly #settings: PoolSettings;
  readonly #slots = new Set<Slot>();
  readonly #idle: Slot[] = [];
  readonly #waiting: { readonly signal: AbortSignal; readonly resolve: (slot: Slot | undefined) => void }[] = [];
  readonly #firstBudget: MemoryBudget;
  #budget: MemoryBudget;
  /** Those who wait for a thread to stop. */
  readonly #watchers: (() => void)[] = [];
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
    return this.parallelism < this.#settings.threads || this.#budget !== this.#firstBudget;
  }

  get arenaBytes(): number {
    return this.#budget.arenaBytes(this.parallelism);
  }

  /** Starts threads ahead of their tasks, so that they load while the job is being planned. */
  warm(count: number): void {
    while (this.#slots.size < Math.min(count, this.parallelism)) this.#idle.push(this.#start());
  }

  async run(task: Task, options: RunOptions): Promise<TaskOutcome> {
    for (let retries = 0, deviceFailures = 0, isFrugal = false; ; ) {
      const slot = await this.#acquire(options.signal);
      const { among, budget } = slot;
      const allotment = { limitBytes: budget.limitBytes, reservations: budget.reservations, threads: among, isFrugal };
      let outcome: TaskOutcome;
      try {
        outcome = await slot.thread.run({ ...task, allotment }, options);
      } catch (error) {
        retries++;
        const isShort = error instanceof MemoryError;
        const canGrow = isShort && among > 1 && budget.arenaBytes(among) < MAX_ARENA_BYTES;
        if (canGrow) this.parallelism = Math.min(this.parallelism, among >> 1);
        await this.#release(slot, false);
        // The next thread opens the device afresh.
        if (error instanceof MillraceError && error.code === "device" && deviceFailures++ < DEVICE_RETRIES) continue;
        if (!isShort) throw error;
        if (isFrugal) throw new Refusal(error.message, error.neededBytes, budget);
        isFrugal = !canGrow;
        continue;
      }
      if (!outcome.wants) {
        await this.#release(slot, this.#isCurrent(slot));
        return { ...outcome, retries };
      }
      try {
        this.#setAside(outcome.wants);
      } finally {
        await this.#release(slot, false);
      }
    }
  }

  async reserve(wanted: Reservation): Promise<void> {
    this.#setAside(wanted);
    await this.#stopOutdated();
    this.#dispatch();
    while (![...this.#slots].every((slot) => this.#isCurrent(slot)))
      await new Promise<void>((resolve) => this.#watchers.push(resolve));
  }

  async close(): Promise<void> {
    await Promise.all(this.#idle.splice(0).map((slot) => this.#stop(slot)));
  }

  /** An arena cannot give memory back, so the threads are replaced as they finish their tasks. */
  #setAside(wanted: Reservation): void {
    if (this.#budget.covers(wanted, this.parallelism)) return;
    const budget = this.#budget.with(wanted);
    this.parallelism = budget.threadsUpTo(this.parallelism);
    this.#budget = budget;
  }

  #isCurrent({ among, budget }: Slot): boolean {
    return among === this.parallelism && budget === this.#budget;
  }

  async #stopOutdated(): Promise<void> {
    if (!this.#idle.every((slot) => this.#isCurrent(slot))) await this.close();
  }

  async #acquire(signal: AbortSignal): Promise<Slot> {
    const slot = await new Promise<Slot | undefined>((resolve) => {
      this.#waiting.push({ signal, resolve });
      this.#dispatch();
    });
    if (!slot) throwIfAborted(signal);
    return slot!;
  }

  async #release(slot: Slot, reusable: boolean): Promise<void> {
    if (reusable) this.#idle.push(slot);
    else await Promise.all([this.#stop(slot), this.#stopOutdated()]);
    this.#dispatch();
  }

  #dispatch(): void {
    while (this.#waiting.length > 0) {
      const { signal, resolve } = this.#waiting[0];
      // New arenas wait until those of another size are gone, or together they would pass the limit.
      const canStart = this.#slots.size < this.parallelism && [...this.#slots].every((slot) => this.#isCurrent(slot));
      if (!signal.aborted && this.#idle.length === 0 && !canStart) return;
      this.#waiting.shift();
      resolve(signal.aborted ? undefined : (this.#idle.shift() ?? this.#start()));
    }
  }

  #start(): Slot {
    const setup = {
      id: `${this.#settings.namePrefix ?? ""}thread-${this.#started++}`,
      arenaBytes: this.arenaBytes,
      device: this.#settings.device,
      plugins: this.#settings.plugins,
      allow: this.#settings.allow,
    };
    const slot = { thread: new Thread(setup), among: this.parallelism, budget: this.#budget };
    this.#slots.add(slot);
    return slot;
  }

  async #stop(slot: Slot): Promise<void> {
    await slot.thread.stop();
    this.#slots.delete(slot);
    for (const resolve of this.#watchers.splice(0)) resolve();
  }
}
