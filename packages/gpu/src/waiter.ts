import { setImmediate } from "node:timers/promises";
import { clamp } from "@millrace/core";

const [SHORTEST_SLEEP_MILLISECONDS, LONGEST_SLEEP_MILLISECONDS] = [0.05, 500];
const neverNotified = new Int32Array(new SharedArrayBuffer(4));

/**
 * Waits for the device at little cost. Dawn has no blocking wait: it polls on every turn of the event loop, which would
 * keep a core busy unless the turns were slowed. Sleeps follow recent waits, so a slow driver takes no more turns than
 * a fast one.
 */
export class Waiter {
  readonly #lateness: number;
  /** How long the last two waits had to be, at a guess. */
  #recent = [0, 0];

  /** A wait may end late by this part of its own length, or of the shorter of the last two. */
  constructor(lateness: number) {
    this.#lateness = lateness;
  }

  async settle<T>(work: Promise<T>): Promise<PromiseSettledResult<T>> {
    let result: PromiseSettledResult<T> | undefined;
    void Promise.allSettled([work]).then(([settled]) => (result = settled));
    let sleep = 0;
    const start = performance.now();
    // Dawn's own poll may come after ours within a turn. From then on there is one between any two of ours.
    await setImmediate();
    for (;;) {
      if (!result) await setImmediate();
      const lasted = performance.now() - start;
      if (result) {
        // The work ended within the last sleep. Counting all of that would keep a sleep that is too long for ever.
        this.#recent = [this.#recent[1], lasted - sleep / 2];
        return result;
      }
      const late = this.#lateness * Math.max(lasted, Math.min(...this.#recent));
      sleep = clamp(late, SHORTEST_SLEEP_MILLISECONDS, LONGEST_SLEEP_MILLISECONDS);
      Atomics.wait(neverNotified, 0, 0, sleep);
    }
  }
}
