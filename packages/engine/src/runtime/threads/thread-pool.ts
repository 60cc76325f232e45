import { formatSize, MemoryError, MiB, MillraceError, throwIfAborted } from "@millrace/core";
import { MAX_ARENA_BYTES } from "@millrace/kernels";
import { schemeOf } from "@millrace/storage";
import { CLOUD_OVERHEAD, type Overhead } from "../../table/job-size.ts";
import { type GpuSettings, shareDevice } from "../cards.ts";
import { arenaBytes, MEMORY_FLOOR, memoryForArena, type Settings } from "../settings.ts";
import type { Executor, RunOptions, Task, TaskOutcome } from "../task.ts";
import { Thread } from "./thread.ts";

export interface PoolSettings extends Pick<Settings, "memoryBytes" | "threads" | "plugins"> {
  readonly device: GpuSettings;
  /** The part of the limit that the process needs for something else. */
  readonly reservedBytes?: number;
  readonly overhead?: Overhead;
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

const LEAST_ARENA_BYTES = 32 * MiB;

/** The flag for a limit that leaves one thread an arena of this size, when `takenBytes` go elsewhere. */
const flagFor = (bytes: number, takenBytes: number): string =>
  `--memory ${Math.ceil((memoryForArena(bytes) + takenBytes) / (32 * MiB)) * 32}MiB`;

/** The memory that is left for threads, and as many of them as it gives a useful arena. */
export function leftForThreads(given: PoolSettings): PoolSettings {
  const shared = shareDevice(given);
  const { processBytes = 0, threadBytes = 0 } = given.overhead ?? (given.allow?.some(schemeOf) ? CLOUD_OVERHEAD : {});
  const leftFor = (threads: number) =>
    shared.memoryBytes - (given.reservedBytes ?? 0) - processBytes - threads * threadBytes;
  let { threads } = shared;
  while (threads > 1 && arenaBytes(leftFor(threads), threads) < arenaBytes(MEMORY_FLOOR, 2)) threads--;
  if (arenaBytes(leftFor(threads), threads) < LEAST_ARENA_BYTES) {
    const taken = given.memoryBytes - leftFor(1);
    const cause = `its columns, files, storage clients and device take about ${formatSize(taken)} before any row is read`;
    const remedy = `Run it with ${flagFor(LEAST_ARENA_BYTES, taken)} or more.`;
    throw new MemoryError(
      `The job does not fit in ${formatSize(given.memoryBytes)}: ${cause}. ${remedy}`,
      LEAST_ARENA_BYTES,
    );
  }
  return { ...shared, memoryBytes: leftFor(threads), threads };
}

function withRemedy({ message, neededBytes }: MemoryError, takenBytes: number): MemoryError {
  // What was refused is seldom the task's last allocation: a page read is followed by a page written.
  const remedy =
    neededBytes > MAX_ARENA_BYTES
      ? "That is more than one thread can address. Write the input with smaller pages or values."
      : `Run it with ${flagFor(2 * neededBytes, takenBytes)} or more.`;
  return new MemoryError(`${message} ${remedy}`, neededBytes);
}

/** Runs tasks on threads that share the memory limit. If a task needs more than its share, the pool gets fewer. */
export class ThreadPool implements Executor {
  parallelism: number;
  readonly #settings: PoolSettings;
  readonly #slots = new Set<Slot>();
  readonly #idle: Slot[] = [];
  readonly #waiting: { readonly signal: AbortSignal; readonly resolve: (slot: Slot | undefined) => void }[] = [];
  readonly #takenBytes: number;
  #started = 0;

  constructor(settings: PoolSettings) {
    this.#settings = leftForThreads(settings);
    this.#takenBytes = settings.memoryBytes - this.#settings.memoryBytes;
    this.parallelism = this.#settings.threads;
  }

  /** Whether it has given up threads for a task that needed their memory. */
  get hasShrunk(): boolean {
    return this.parallelism < this.#settings.threads;
  }

  get arenaBytes(): number {
    return arenaBytes(this.#settings.memoryBytes, this.parallelism);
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
        if (!canGrow) throw error instanceof MemoryError ? withRemedy(error, this.#takenBytes) : error;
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
