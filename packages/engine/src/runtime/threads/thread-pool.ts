import { MemoryError, MillraceError, throwIfAborted } from "@millrace/core";
import { MAX_ARENA_BYTES } from "@millrace/kernels";
import { type GpuSettings, shareDevice } from "../cards.ts";
import { MemoryBudget, type Reservation } from "../memory-budget.ts";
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
}

const DEVICE_RETRIES = 2;

/** Runs tasks on threads that share the memory limit. If a task needs more than its share, the pool gets fewer. */
export class ThreadPool implements Executor {
  parallelism: number;
  readonly #settings: PoolSettings;
  readonly #slots = new Set<Slot>();
  readonly #idle: Slot[] = [];
  readonly #waiting: { readonly signal: AbortSignal; readonly resolve: (slot: Slot | undefined) => void }[] = [];
  readonly #budget: MemoryBudget;
  #started = 0;

  constructor(settings: PoolSettings) {
    const shared = shareDevice(settings);
    this.#budget = new MemoryBudget(shared.memoryBytes, shared.reservations);
    this.#settings = { ...shared, threads: this.#budget.threadsUpTo(shared.threads) };
    this.parallelism = this.#settings.threads;
  }

  /** Whether it has given up threads for a task that needed their memory. */
  get hasShrunk(): boolean {
    return this.parallelism < this.#settings.threads;
  }

  get arenaBytes(): number {
    return this.#budget.arenaBytes(this.parallelism);
  }

  /** Starts threads ahead of their tasks, so that they load while the job is being planned. */
  warm(count: number): void {
    while (this.#slots.size < Math.min(count, this.parallelism)) this.#idle.push(this.#start());
  }

  async run(task: Task, options: RunOptions): Promise<TaskOutcome> {
    for (let retries = 0, deviceFailures = 0; ; retries++) {
      const slot = await this.#acquire(options.signal);
      try {
        const outcome = await slot.thread.run(task, options);
        await this.#release(slot, slot.among === this.parallelism);
        return { ...outcome, retries };
      } catch (error) {
        const canGrow = error instanceof MemoryError && slot.among > 1 && error.neededBytes < MAX_ARENA_BYTES;
        if (canGrow) this.parallelism = Math.min(this.parallelism, slot.among >> 1);
        await this.#release(slot, false);
        // The next thread opens the device afresh.
        if (error instanceof MillraceError && error.code === "device" && deviceFailures++ < DEVICE_RETRIES) continue;
        if (!canGrow) throw error instanceof MemoryError ? this.#budget.withRemedy(error) : error;
      }
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#idle.splice(0).map((slot) => this.#stop(slot)));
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
    else {
      const outdated = this.#idle[0]?.among === this.parallelism ? [] : this.#idle.splice(0);
      await Promise.all([slot, ...outdated].map((each) => this.#stop(each)));
    }
    this.#dispatch();
  }

  #dispatch(): void {
    while (this.#waiting.length > 0) {
      const { signal, resolve } = this.#waiting[0];
      // Larger arenas wait until the smaller ones are gone, or together they would pass the limit.
      const canStart =
        this.#slots.size < this.parallelism && [...this.#slots].every(({ among }) => among === this.parallelism);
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
    const slot = { thread: new Thread(setup), among: this.parallelism };
    this.#slots.add(slot);
    return slot;
  }

  async #stop(slot: Slot): Promise<void> {
    await slot.thread.stop();
    this.#slots.delete(slot);
  }
}
