import { MemoryError, MiB, MillraceError, throwIfAborted } from "@millrace/core";
import { MAX_ARENA_BYTES } from "@millrace/kernels";
import { type GpuSettings, shareDevice } from "../devices/cards.ts";
import { arenaBytes, MEMORY_FLOOR, memoryForArena, type Settings } from "../settings.ts";
import type { Executor, RunOptions, Task, TaskOutcome } from "../tasks/task.ts";
import { Thread } from "./thread.ts";

export interface PoolSettings extends Pick<Settings, "memoryBytes" | "threads" | "plugins"> {
  readonly device: GpuSettings;
  /** The part of the limit that the process needs for something else. */
  readonly reservedBytes?: number;
  /** The only folders and prefixes that tasks may touch. By default, any. */
  readonly allow?: readonly string[];
  /** Put before each thread's name in reports. */
  readonly namePrefix?: string;
}

interface Seat {
  readonly thread: Thread;
  /** The number of threads that its arena was sized for. */
  readonly among: number;
}

const DEVICE_RETRIES = 2;

/** The memory that is left for threads, and as many of them as it gives a useful arena. */
function leftForThreads(given: PoolSettings): PoolSettings {
  const shared = shareDevice(given);
  const memoryBytes = shared.memoryBytes - (given.reservedBytes ?? 0);
  let { threads } = shared;
  while (threads > 1 && arenaBytes(memoryBytes, threads) < arenaBytes(MEMORY_FLOOR, 2)) threads--;
  return { ...shared, memoryBytes, threads };
}

function withRemedy({ message, neededBytes }: MemoryError): MemoryError {
  // What was refused is seldom the task's last allocation: a page read is followed by a page written.
  const wanted = 2 * neededBytes;
  const remedy =
    neededBytes > MAX_ARENA_BYTES
      ? "That is more than one thread can address. Write the input with smaller pages or values."
      : `Run it with --memory ${Math.ceil(memoryForArena(wanted) / (64 * MiB)) * 64}MiB or more.`;
  return new MemoryError(`${message} ${remedy}`, neededBytes);
}

/** Runs tasks on threads that share the memory limit. If a task needs more than its share, the pool gets fewer. */
export class ThreadPool implements Executor {
  parallelism: number;
  readonly #settings: PoolSettings;
  readonly #seats = new Set<Seat>();
  readonly #idle: Seat[] = [];
  readonly #waiting: { readonly signal: AbortSignal; readonly resolve: (seat: Seat | undefined) => void }[] = [];
  #started = 0;

  constructor(settings: PoolSettings) {
    this.#settings = leftForThreads(settings);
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
    while (this.#seats.size < Math.min(count, this.parallelism)) this.#idle.push(this.#start());
  }

  async run(task: Task, options: RunOptions): Promise<TaskOutcome> {
    for (let retries = 0, deviceFailures = 0; ; retries++) {
      const seat = await this.#acquire(options.signal);
      try {
        const outcome = await seat.thread.run(task, options);
        await this.#release(seat, seat.among === this.parallelism);
        return { ...outcome, retries };
      } catch (error) {
        const canGrow = error instanceof MemoryError && seat.among > 1 && error.neededBytes < MAX_ARENA_BYTES;
        if (canGrow) this.parallelism = Math.min(this.parallelism, seat.among >> 1);
        await this.#release(seat, false);
        // The next thread opens the device afresh.
        if (error instanceof MillraceError && error.code === "device" && deviceFailures++ < DEVICE_RETRIES) continue;
        if (!canGrow) throw error instanceof MemoryError ? withRemedy(error) : error;
      }
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#idle.splice(0).map((seat) => this.#stop(seat)));
  }

  async #acquire(signal: AbortSignal): Promise<Seat> {
    const seat = await new Promise<Seat | undefined>((resolve) => {
      this.#waiting.push({ signal, resolve });
      this.#dispatch();
    });
    if (!seat) throwIfAborted(signal);
    return seat!;
  }

  async #release(seat: Seat, reusable: boolean): Promise<void> {
    if (reusable) this.#idle.push(seat);
    else {
      const outdated = this.#idle[0]?.among === this.parallelism ? [] : this.#idle.splice(0);
      await Promise.all([seat, ...outdated].map((each) => this.#stop(each)));
    }
    this.#dispatch();
  }

  #dispatch(): void {
    while (this.#waiting.length > 0) {
      const { signal, resolve } = this.#waiting[0];
      // Larger arenas wait until the smaller ones are gone, or together they would pass the limit.
      const canStart =
        this.#seats.size < this.parallelism && [...this.#seats].every(({ among }) => among === this.parallelism);
      if (!signal.aborted && this.#idle.length === 0 && !canStart) return;
      this.#waiting.shift();
      resolve(signal.aborted ? undefined : (this.#idle.shift() ?? this.#start()));
    }
  }

  #start(): Seat {
    const setup = {
      id: `${this.#settings.namePrefix ?? ""}thread-${this.#started++}`,
      arenaBytes: this.arenaBytes,
      device: this.#settings.device,
      plugins: this.#settings.plugins,
      allow: this.#settings.allow,
    };
    const seat = { thread: new Thread(setup), among: this.parallelism };
    this.#seats.add(seat);
    return seat;
  }

  async #stop(seat: Seat): Promise<void> {
    await seat.thread.stop();
    this.#seats.delete(seat);
  }
}
