import { availableParallelism } from "node:os";
import { clamp, formatSize, GiB, parseSize, usageError } from "@millrace/core";
import { validateGiven } from "@millrace/ops";
import { resolveUri } from "@millrace/storage";
import * as z from "zod";
import { restrainHeap } from "./heap.ts";
import { allowedMemory } from "./machine.ts";
import { MEMORY_FLOOR } from "./memory-budget.ts";
import { Tuning } from "./tuning.ts";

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
  /** Which card to use, from 0. It implies `device: "gpu"`. By default, the first discrete one. */
  gpu: z.int().min(0).optional(),
  /** The most GPU memory to use: a size, or a fraction of the card's. */
  deviceMemory: Size.optional(),
  allowSoftwareGpu: z.boolean().optional(),
  /** The paths of modules that export operators. Every thread loads them. */
  plugins: z.array(z.string()).optional(),
});
export type ExecutionOptions = z.input<typeof ExecutionOptions>;

export interface DeviceSettings {
  readonly kind: "auto" | "cpu" | "gpu";
  /** The card that was asked for. */
  readonly index?: number;
  readonly memory: number | string | undefined;
  readonly allowSoftware: boolean;
}

export interface Settings {
  readonly memoryBytes: number;
  /** The most. A job gets as many as its memory has room for: see `MemoryBudget`. */
  readonly threads: number;
  readonly scratch: string | undefined;
  readonly device: DeviceSettings;
  readonly plugins: readonly string[];
  readonly tuning: Tuning;
}

const defaultMemory = (): number => clamp(Math.floor(allowedMemory() / 2), MEMORY_FLOOR, 256 * GiB);

export function resolveSettings(given: unknown): Settings {
  const options = validateGiven(ExecutionOptions, given, "The options");
  const memoryBytes = options.memory === undefined ? defaultMemory() : parseSize(options.memory, "memory");
  if (memoryBytes < MEMORY_FLOOR) {
    throw usageError(
      `memory is ${formatSize(memoryBytes)}, below what any job needs. The smallest limit is --memory 256MiB.`,
    );
  }
  if (options.gpu !== undefined && options.device === "cpu")
    throw usageError("--gpu and --device cpu contradict each other. Give one.");
  restrainHeap(memoryBytes);
  return {
    memoryBytes,
    threads: Math.min(options.threads ?? availableParallelism(), 1024),
    scratch: options.scratch === undefined ? undefined : resolveUri(options.scratch),
    device: {
      kind: options.gpu === undefined ? (options.device ?? "auto") : "gpu",
      index: options.gpu,
      memory: options.deviceMemory,
      allowSoftware: options.allowSoftwareGpu ?? false,
    },
    plugins: (options.plugins ?? []).map((file) => resolveUri(file)),
    tuning: validateGiven(Tuning, JSON.parse(process.env.MILLRACE_TUNING || "{}"), "MILLRACE_TUNING"),
  };
}
