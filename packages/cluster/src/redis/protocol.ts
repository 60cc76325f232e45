import type { ErrorData } from "@millrace/core";
import { type DeviceSettings, ENGINE_VERSION, type Reservation, type Task } from "@millrace/engine";

export type DeviceKind = DeviceSettings["kind"];

export const PREFIX = "millrace";
/** Queues are named by version, so that no worker takes a task that it might misread. */
export const queueName = (device: DeviceKind): string => `${ENGINE_VERSION}-${device}`;

/** Exists while the job's coordinator lives. */
export const jobKey = (prefix: string, job: string): string => `${prefix}:job:${job}`;
/** Where the job's coordinator hears replies. */
export const jobChannel = (job: string): string => `${PREFIX}:job:${job}`;
/** Says that a queue has new tasks. Workers also look for themselves, in case they miss it. */
export const WAKE_CHANNEL = `${PREFIX}:wake`;
/** Carries the ids of tickets whose tasks are to stop. */
export const CANCEL_CHANNEL = `${PREFIX}:cancel`;

/** What a job allows itself on each worker, if that is less than the worker has. */
export interface Limits {
  readonly memoryBytes?: number;
  readonly threads?: number;
  readonly deviceMemory?: DeviceSettings["memory"];
  /** What each of its threads holds outside the arena. */
  readonly reservations?: readonly Reservation[];
}

/** All that Redis holds of a task. Its input and its outcome, which may be large or hold values, are in scratch. */
export interface Ticket {
  readonly job: string;
  readonly task: Omit<Task, "input" | "claimedUntil">;
  readonly limits: Limits;
}

/** From a worker, about one ticket. Any reply may be lost. */
export type Reply = { readonly ticket: string; readonly worker: string } & (
  | { readonly state: "started" }
  | { readonly state: "running"; readonly progress: number }
  | { readonly state: "done"; readonly retries: number }
  | { readonly state: "failed"; readonly error: ErrorData }
);

/** Failures that lie in a worker's surroundings, so that another attempt may succeed. */
export const isTransient = ({ code, damagedUri }: Pick<ErrorData, "code" | "damagedUri">): boolean =>
  !["usage", "data", "memory"].includes(code) && damagedUri === undefined;

/** At least this often, a worker announces itself and checks that its tasks are still wanted. */
export const BEAT_MILLISECONDS = 1000;
