import { setTimeout } from "node:timers/promises";
import { getEnvironmentData, setEnvironmentData } from "node:worker_threads";

const KEY = "millrace: the GPU driver's lock";
const POLL_MILLISECONDS = 5;
/** A holder that has kept the lock for this long has died with it. */
const ABANDONED_MILLISECONDS = 60_000;
const [HOLDER, TICKETS] = [0, 1];

// Every thread that is started after this module has loaded inherits the same words.
const words = (getEnvironmentData(KEY) as Int32Array | undefined) ?? new Int32Array(new SharedArrayBuffer(8));
setEnvironmentData(KEY, words);

/** The ticket with which this thread last took the lock. */
let ownTicket = 0;

/** For a thread that is about to block for good, and so would never finish its `work`. */
export function abandonDriverLock(): void {
  Atomics.compareExchange(words, HOLDER, ownTicket, 0);
}

/**
 * Runs `work` while no other thread of the process opens or closes the driver. NVIDIA's is reported to crash when
 * Vulkan instances or devices are created or destroyed at the same time. `work` must not ask for the lock again.
 */
export async function withDriverLock<T>(work: () => Promise<T>): Promise<T> {
  const ticket = Atomics.add(words, TICKETS, 1) + 1;
  for (let seen = 0, since = 0; ; await setTimeout(POLL_MILLISECONDS)) {
    const expected = performance.now() - since > ABANDONED_MILLISECONDS ? seen : 0;
    const holder = Atomics.compareExchange(words, HOLDER, expected, ticket);
    if (holder === expected) break;
    if (holder !== seen) [seen, since] = [holder, performance.now()];
  }
  ownTicket = ticket;
  try {
    return await work();
  } finally {
    Atomics.compareExchange(words, HOLDER, ticket, 0);
  }
}
