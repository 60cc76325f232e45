// What the threads that run tasks say to the one that owns the card. Bulk data lies in shared memory.
import type { MessagePort } from "node:worker_threads";
import type { ErrorData } from "@millrace/core";
import type { Shader } from "./shader.ts";

/** A thread's own number for a buffer on the card. */
export type BufferId = number;
/** Where kernels find a submit's upload. */
export const INBOX: BufferId = -1;

export interface Place {
  readonly buffer: BufferId;
  readonly offset: number;
}

export interface Region extends Place {
  readonly size: number;
}

export type Command =
  | { readonly clear: Region }
  | { readonly copy: Region; readonly to: Place }
  | {
      readonly shader: string;
      readonly parameters: Region;
      readonly blocks: readonly Region[];
      readonly groups: number;
    };

/** Commands that run in order, after the parcel's first bytes have reached the inbox. */
export interface Submit {
  /** Those that the card has not been told of yet. */
  readonly buffers: readonly { readonly id: BufferId; readonly size: number }[];
  readonly shaders: readonly Shader[];
  readonly uploadBytes: number;
  readonly commands: readonly Command[];
  /** Comes back in the parcel. */
  readonly download?: Region;
}

/** Has a user's function replace the float32 values in the parcel. */
export interface Mapping {
  readonly name: string;
  readonly source: string;
  readonly rows: number;
}

export type Work = { readonly submit: Submit } | { readonly mapping: Mapping };

export type Request = { readonly parcels: readonly Uint8Array[] } | (Work & { id: number; parcel?: number });

/** An answer gives the parcel back. A failure is final. */
export type Reply = { readonly id: number; readonly peakBytes: number } | { readonly failure: ErrorData };

/** A thread's way to the card. */
export interface Link {
  readonly port: MessagePort;
  /** Rung after each request, since the card's thread sleeps between its polls of the driver. */
  readonly bell: Int32Array;
}

export const createBell = (): Int32Array => new Int32Array(new SharedArrayBuffer(4));

export function ring(bell: Int32Array): void {
  Atomics.add(bell, 0, 1);
  Atomics.notify(bell, 0);
}

/** Copies to or from a parcel. `set` moves shared memory a word or a byte at a time, and takes two to five times as long. */
export function copyShared(source: Uint8Array, target: ArrayBufferLike, offset = 0): void {
  if (source.length > 0) Buffer.from(target, offset, source.length).fill(source);
}
