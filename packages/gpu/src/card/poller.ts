import { setImmediate } from "node:timers/promises";
import { clamp } from "@millrace/core";

const [SHORTEST_SLEEP_MILLISECONDS, LONGEST_SLEEP_MILLISECONDS] = [0.05, 500];
/** A wait may end late by this part of its own length, or of the shorter of the last two. */
const LATENESS = 1 / 4;

/**
 * Waits for the device at little cost. Dawn has no blocking wait: it polls on every turn of the event loop, which would
 * keep a core busy unless the turns were slowed. Sleeps follow recent waits, so a slow driver takes no more turns than
 * a fast one, and the bell ends them.
 */
export class Poller {
  readonly #bell: Int32Array;
  readonly #outstanding = new Set<Promise<unknown>>();
  /** How long the last two waits had to be, at a guess. */
  #recent = [0, 0];
  #settled = 0;
  #isPolling = false;

  constructor(bell: Int32Array) {
    this.#bell = bell;
  }

  /** Every promise of Dawn's must pass through here. */
  settle<T>(work: Promise<T>): Promise<PromiseSettledResult<T>> {
    const settling = Promise.allSettled([work]).then(([result]) => {
      this.#outstanding.delete(settling);
      this.#settled++;
      return result;
    });
    this.#outstanding.add(settling);
    if (!this.#isPolling) void this.#poll();
    return settling;
  }

  async drain(): Promise<void> {
    while (this.#outstanding.size > 0) await Promise.all(this.#outstanding);
  }

  async #poll(): Promise<void> {
    this.#isPolling = true;
    // Dawn's own poll may come after ours within a turn. From then on there is one between any two of ours.
    await setImmediate();
    for (let start = performance.now(), sleep = 0; this.#outstanding.size > 0; ) {
      const [rung, settled] = [Atomics.load(this.#bell, 0), this.#settled];
      await setImmediate();
      const lasted = performance.now() - start;
      if (this.#settled > settled) {
        // The work ended within the last sleep. Counting all of that would keep a sleep that is too long for ever.
        this.#recent = [this.#recent[1], lasted - sleep / 2];
        [start, sleep] = [start + lasted, 0];
        continue;
      }
      const late = LATENESS * Math.max(lasted, Math.min(...this.#recent));
      sleep = clamp(late, SHORTEST_SLEEP_MILLISECONDS, LONGEST_SLEEP_MILLISECONDS);
      Atomics.wait(this.#bell, 0, rung, sleep);
    }
    this.#isPolling = false;
  }
}
