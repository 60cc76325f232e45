import { availableParallelism, totalmem } from "node:os";
import { clamp, formatSize, GiB, MiB, parseSize, usageError } from "@millrace/core";
import { MAX_ARENA_BYTES } from "@millrace/kernels";
import { validate } from "@millrace/ops";
import { resolveUri } from "@millrace/storage";
import * as z from "zod";
import { restrainNursery } from "./heap.ts";

const Size = z.union([z.number().positive(), z.string()]);

/** Where and how a job runs. */
export const ExecutionOptions = z.strictObject({
  /** The most memory that the process may use, such as `"2GiB"`. By default, half of what the machine allows. */
  memory: Size.optional(),
  /** The most threads to use. By default, as many as there are cores and memory for. */
  threads: z.int().min(1).optional(),
  /** A folder or URI for spilled data and finished tasks. By default, the system's temporary folder. */
  scratch: z.string().optional(),
  device: z.enum(["auto", "cpu", "gpu"]).optional(),
  /** The most GPU memory to use: a size, or a fraction of the card's. */
  deviceMemory: Size.optional(),
  allowSoftwareGpu: z.boolean().optional(),
  /** The paths of modules that export operators. Every thread loads them. */
  plugins: z.array(z.string()).optional(),
});
export type ExecutionOptions = z.input<typeof ExecutionOptions>;

/** Overrides by which tests make small data take the paths of large data. They never change a result. */
const Tuning = z.strictObject({
  /** The memory for a task's count tables, sort buffers or lookup tables. */
  tableBytes: z.number().optional(),
  /** The rows of one scan task, output row group or output file. */
  taskRows: z.number().optional(),
  /** The rows after which a saved table starts another part. */
  partRows: z.number().optional(),
  /** How many runs are merged at once. */
  fanIn: z.number().optional(),
  /** Whether transform tasks write a few columns each, or whole rows. */
  byColumns: z.boolean().optional(),
});
export type Tuning = z.output<typeof Tuning>;

export interface DeviceSettings {
  readonly kind: "auto" | "cpu" | "gpu";
  readonly memory: number | string | undefined;
  readonly allowSoftware: boolean;
}

export interface Settings {
  readonly memoryBytes: number;
  /** The most. A job gets as many as its memory has room for: see `leftForThreads`. */
  readonly threads: number;
  readonly scratch: string | undefined;
  readonly device: DeviceSettings;
  readonly plugins: readonly string[];
  readonly tuning: Tuning;
}

export const MEMORY_FLOOR = 256 * MiB;
/** Resident outside the arenas: Node with the coordinator, then each thread's isolate, heap and codecs. */
const PROCESS_BYTES = 96 * MiB;
const THREAD_BYTES = 32 * MiB;
/** Plans, footers and results grow with the job, and so does the limit that users give it. */
const USABLE_SHARE = 0.9;

/** The size of each thread's arena when the limit is shared among this many. */
export function arenaBytes(memoryBytes: number, threads: number): number {
  const usable = Math.min(memoryBytes, MEMORY_FLOOR + (memoryBytes - MEMORY_FLOOR) * USABLE_SHARE);
  return Math.min(MAX_ARENA_BYTES, Math.floor((usable - PROCESS_BYTES) / threads - THREAD_BYTES));
}

/** The resident size of a process whose threads each use this much of their arenas. */
export const residentFor = (bytes: number, threads: number): number => PROCESS_BYTES + threads * (THREAD_BYTES + bytes);

/** The limit under which each of this many threads gets an arena of this size. */
export function memoryForArena(bytes: number, threads = 1): number {
  const usable = residentFor(bytes, threads);
  return Math.max(usable, MEMORY_FLOOR + (usable - MEMORY_FLOOR) / USABLE_SHARE);
}

function defaultMemory(): number {
  // With no container limit, this is 0, undefined or an absurdly large number, depending on the version.
  const allowed = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
  return clamp(Math.floor(allowed / 2), MEMORY_FLOOR, 256 * GiB);
}

export function resolveSettings(given: unknown): Settings {
  const options = validate(ExecutionOptions, given, "The options");
  const memoryBytes = options.memory === undefined ? defaultMemory() : parseSize(options.memory, "memory");
  if (memoryBytes < MEMORY_FLOOR) {
    throw usageError(
      `memory is ${formatSize(memoryBytes)}, below what any job needs. The smallest limit is --memory 256MiB.`,
    );
  }
  restrainNursery(memoryBytes);
  return {
    memoryBytes,
    threads: Math.min(options.threads ?? availableParallelism(), 1024),
    scratch: options.scratch === undefined ? undefined : resolveUri(options.scratch),
    device: {
      kind: options.device ?? "auto",
      memory: options.deviceMemory,
      allowSoftware: options.allowSoftwareGpu ?? false,
    },
    plugins: (options.plugins ?? []).map((file) => resolveUri(file)),
    tuning: validate(Tuning, JSON.parse(process.env.MILLRACE_TUNING || "{}"), "MILLRACE_TUNING"),
  };
}
