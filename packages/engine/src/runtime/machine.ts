// This file imports nothing of ours, so that a program can size its threads before it loads the rest.
import { totalmem } from "node:os";

/** Starting a thread takes about as long as working through this much input. */
export const BYTES_PER_THREAD = 4 * 2 ** 20;

/** With no container limit, the constraint is 0, undefined or an absurdly large number, depending on the version. */
export const allowedMemory = (): number =>
  Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
