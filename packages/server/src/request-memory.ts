// What requests hold outside the arena: their bodies, the values parsed from them, and their answers.
import { formatSize, KiB, MemoryError, MiB, MillraceError } from "@millrace/core";
import { HeapKeeper, MemoryBudget } from "@millrace/engine";

/** Bodies in flight may take a quarter, so four of the largest. The rest is for working on one request at a time. */
const BODY_SHARE = 1 / 4;
const BODY_LIMITS = 16;
const LEAST_BYTES = 16 * MiB;
/** Small bodies may pass the share by a little, so that they do not wait behind slow uploads. */
const SMALL = { bodyBytes: 64 * KiB, extraBytes: 2 * MiB };
/** Each that waits has some of its body buffered by Node. */
const MOST_WAITING = 64;
const WAIT_MILLISECONDS = 10_000;

/** The request would fit, were it not for the others. */
export class Busy extends Error {
  override message = "The server has no memory left for this request. Send it again.";
}

/** The memory for requests, beside a workflow of `workflowBytes`. It refuses a body limit that does not fit. */
export function requestBytesFor(limitBytes: number, workflowBytes: number, bodyBytes: number): number {
  const least = Math.max(LEAST_BYTES, BODY_LIMITS * bodyBytes);
  const budget = new MemoryBudget(limitBytes, [{ owner: "requests", processBytes: least, threadBytes: 0 }]);
  // Tables that do not fit by themselves are refused when they are loaded, with a limit that counts `least` too.
  if (budget.arenaBytes(1) < workflowBytes && new MemoryBudget(limitBytes).arenaBytes(1) >= workflowBytes) {
    throw new MillraceError(
      "memory",
      `Bodies of up to ${formatSize(bodyBytes)} need ${formatSize(least)} beside the workflow, and ${formatSize(limitBytes)} has no room for that. Lower --body-limit, or run it with ${budget.flagFor(workflowBytes)} or more.`,
    );
  }
  // Most of what is left goes to the arena, for rows and for a newer save.
  return least + Math.floor(Math.max(0, limitBytes - budget.residentBytes(2 * workflowBytes, 1)) / 4);
}

/** One request's share of the memory. */
export interface Claim {
  /** Throws if there is no room, so call it before allocating. */
  grow(bytes: number): void;
  shrinkTo(bytes: number): void;
}

export class RequestMemory {
  /** What is given back stays resident until it is collected. */
  readonly heap: HeapKeeper;
  readonly #capacity: number;
  readonly #waiting = new Set<() => void>();
  #usedBytes = 0;

  constructor(bytes: number) {
    this.#capacity = bytes;
    this.heap = new HeapKeeper(bytes);
  }

  /** Waits until a body of this size may be read. */
  admit(bytes: number): Promise<Claim> {
    const share = BODY_SHARE * this.#capacity + (bytes <= SMALL.bodyBytes ? SMALL.extraBytes : 0);
    const fits = () => this.#usedBytes + bytes <= share;
    if (fits()) return Promise.resolve(this.#claim(bytes));
    if (this.#waiting.size >= MOST_WAITING) return Promise.reject(new Busy());
    return new Promise((resolve, reject) => {
      const retry = () => {
        if (!fits()) return;
        this.#waiting.delete(retry);
        clearTimeout(timer);
        resolve(this.#claim(bytes));
      };
      const timer = setTimeout(() => {
        this.#waiting.delete(retry);
        reject(new Busy());
      }, WAIT_MILLISECONDS);
      this.#waiting.add(retry);
    });
  }

  #claim(held: number): Claim {
    const most = (1 - BODY_SHARE) * this.#capacity;
    this.#usedBytes += held;
    return {
      grow: (bytes) => {
        if (held + bytes > most) {
          const message = `The request needs more than the ${formatSize(most)} that --memory leaves for one.`;
          throw new MemoryError(message, held + bytes);
        }
        if (this.#usedBytes + bytes > this.#capacity) throw new Busy();
        held += bytes;
        this.#usedBytes += bytes;
      },
      shrinkTo: (bytes) => {
        this.#usedBytes -= Math.max(0, held - bytes);
        held = Math.min(held, bytes);
        this.heap.check();
        for (const retry of this.#waiting) retry();
      },
    };
  }
}
