import { fork } from "node:child_process";
import { once } from "node:events";
import { MillraceError } from "@millrace/core";

/**
 * Runs this command again in one process for each list of further flags. When one ends, the others are asked to, so
 * that whatever supervises this process sees the failure and restarts them all.
 */
export async function runCopies(extraFlags: readonly (readonly string[])[], signal: AbortSignal): Promise<void> {
  const [, program, ...args] = process.argv;
  // Detached, so that Ctrl-C reaches them once, through this process.
  const children = extraFlags.map((flags) => fork(program, [...args, ...flags], { detached: true }));
  const stopAll = () => {
    for (const child of children) if (child.connected) child.disconnect();
  };
  signal.addEventListener("abort", stopAll);
  if (signal.aborted) stopAll();
  const endings = await Promise.all(children.map((child) => once(child, "exit").finally(stopAll)));
  const failed = endings.findIndex(([status]) => status !== 0);
  if (failed >= 0) {
    const [status, killedBy] = endings[failed];
    throw new MillraceError(
      "cluster",
      `The worker with ${extraFlags[failed][0]} ended with ${killedBy ?? `status ${status}`}.`,
    );
  }
}

/** In a copy, this is also aborted when the process that started it asks, or dies. */
export function untilParentLeaves(signal: AbortSignal): AbortSignal {
  if (!process.send) return signal;
  const left = new AbortController();
  process.once("disconnect", () => left.abort());
  signal.addEventListener("abort", () => left.abort());
  if (signal.aborted || !process.connected) left.abort();
  process.channel?.unref();
  return left.signal;
}
