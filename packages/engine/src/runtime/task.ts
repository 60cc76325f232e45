import type { Arena } from "@millrace/core";
import type { Device, DeviceReport, SharedTables, TableShape } from "@millrace/kernels";
import type { ObjectInfo, ObjectStore } from "@millrace/storage";
import type { Reservation, SharedRoom } from "./memory-budget.ts";
import type { Holder, TaskMemory } from "./task-memory.ts";
import type { Tuning } from "./tuning.ts";
import { TASK_FORMAT } from "./version.ts";

/** Work to do, as JSON. Running it twice is harmless. */
export interface Task {
  /** Follows from the kind and input, so a rerun recognises it. */
  readonly id: string;
  readonly kind: string;
  /** The `TASK_FORMAT` of whoever planned it. */
  readonly format: number;
  readonly input: unknown;
  /** The job's scratch folder. */
  readonly folder: string;
  readonly tuning: Tuning;
  /** Each thread's share of the rows of its stage. It changes how the work is done, and never the result. */
  readonly threadRows?: number;
  /**
   * Marks a task from a queue, whose input is at `inputUri`. It holds the time, as `Date.now()` gives it, until which
   * this attempt is the only one. The memory is shared with the thread that renews the claim.
   */
  readonly claimedUntil?: Float64Array;
  /** Set by the pool that runs it. */
  readonly allotment?: Allotment;
  /** Set by a pool whose threads share tables. `generation` changes with them, and no other running task has this `thread`. */
  readonly sharing?: { readonly tables: SharedTables; readonly generation: number; readonly thread: number };
}

/** The memory that one attempt at a task has. */
export interface Allotment {
  readonly limitBytes: number;
  readonly reservations: readonly Reservation[];
  readonly threads: number;
  /** See `TaskMemory`. */
  readonly isFrugal: boolean;
}

export interface WorkerIdentity {
  readonly id: string;
  readonly device: DeviceReport;
}

/** What a finished task leaves behind, in its manifest and in its reply. */
export interface TaskOutcome<Output = unknown> {
  readonly output: Output;
  /** The objects that the output refers to. A manifest is reused only while they exist. */
  readonly objects: readonly ObjectInfo[];
  readonly seconds: number;
  readonly bytesRead: number;
  readonly spilledBytes: number;
  /** The device's dispatches and spills are this task's alone. */
  readonly worker: WorkerIdentity;
  /** Earlier attempts that failed. */
  readonly retries?: number;
  /** Set if the task stopped to ask for this. It has no output then, and its pool runs it again. */
  readonly wants?: Reservation;
}

/** What the runtime gives a running task. */
export interface TaskResources {
  readonly store: ObjectStore;
  readonly arena: Arena;
  readonly memory: TaskMemory;
  readonly device: Device;
  readonly tuning: Tuning;
  /** A URI in scratch that no other attempt uses. Only `tables` outlives the job's tasks. */
  newUri(area?: "spill" | "tables"): string;
  isScratch(uri: string): boolean;
  /** Declares an object that the output refers to. */
  keep(object: ObjectInfo): void;
  addSpilled(bytes: number): void;
  /** Makes sure of memory outside the arena. If the budget lacks it, the task starts again once it has been set aside. */
  reserve(reservation: Reservation): void;
  /** Reports progress, in the units of the weight that the task was submitted with. */
  advance(amount: number): void;
}

/** A kind of task. Its input and output must survive JSON. */
export interface TaskKind<Input, Output, Context = never> {
  readonly kind: string;
  /** Those who divide its arena. */
  readonly holders: readonly Holder[];
  run(input: Input, context: Context): Promise<Output>;
}

/** What plans are sized for. */
export interface Capacity extends Pick<Executor, "parallelism" | "arenaBytes" | "hasCard" | "sharedRoom"> {
  readonly tuning: Tuning;
  /** The tables that the threads share, by their names. */
  readonly sharedTables?: ReadonlyMap<string, TableShape>;
}

export interface RunOptions {
  readonly signal: AbortSignal;
  /** The total that this attempt has advanced by. */
  readonly onProgress: (amount: number) => void;
  /** Takes a sentence for the job's report. */
  readonly onWarning?: (message: string) => void;
}

/** Runs tasks, on threads or on a cluster. */
export interface Executor {
  /** How many tasks run at once, and the smallest arena among them. Plans are sized by these. */
  readonly parallelism: number;
  readonly arenaBytes: number;
  /** Whether every task counts keys on a card. */
  readonly hasCard?: boolean;
  /** Set if its threads can share tables. */
  readonly sharedRoom?: SharedRoom;
  /** What `--device auto` chose and why, if it looked for a card. */
  readonly deviceChoice?: string;
  /** Settles only when the task has stopped, also after an abort. */
  run(task: Task, options: RunOptions): Promise<TaskOutcome>;
  /** Sets more aside for an owner in this process, if that has threads. It resolves once they have made room. */
  reserve?(reservation: Reservation): Promise<void>;
  /**
   * Gives every later task these tables, which must fit `sharedRoom`. They are empty, unless an earlier job filled them
   * all. It resolves to a test of whether one is filled, or to undefined if the system refuses the memory.
   */
  shareTables?(shapes: ReadonlyMap<string, TableShape>): Promise<((name: string) => boolean) | undefined>;
  close(): Promise<void>;
}

export const manifestUri = ({ folder, id }: Pick<Task, "folder" | "id">): string => `${folder}/tasks/${id}.json`;
/** It names the format, so that a worker of another one does not find it. */
export const inputUri = ({ folder, id }: Pick<Task, "folder" | "id">): string =>
  `${folder}/tasks/${id}.${TASK_FORMAT}.input`;
