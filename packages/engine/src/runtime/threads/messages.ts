import type { MessagePort } from "node:worker_threads";
import type { ErrorData } from "@millrace/core";
import type { GpuOptions, Link } from "@millrace/gpu";
import type { TaskOutcome } from "../task.ts";

export interface ThreadSetup {
  readonly id: string;
  readonly arenaBytes: number;
  /** Unset for the CPU. */
  readonly gpu?: { readonly link: Link; readonly options: GpuOptions };
  readonly plugins: readonly string[];
  readonly allow?: readonly string[];
}

export type ThreadMessage =
  { readonly progress: number } | { readonly outcome: TaskOutcome } | { readonly error: ErrorData };

export interface CardSetup {
  readonly options: GpuOptions;
  readonly bell: Int32Array;
  /** Rung once the device is closed. */
  readonly closed: Int32Array;
}

/** With a port it seats a thread, and without one it frees that seat. */
export type CardOrder = { readonly id: number; readonly port?: MessagePort } | "close";

export type CardMessage = "open" | { readonly failure: ErrorData } | "closed";
