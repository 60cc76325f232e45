import { clamp, GiB, sumOf } from "@millrace/core";

const LEAST_THREADS = 4;
/** For a cluster that may grow. An autoscaler adds workers only for tasks that it sees queued. */
const GROWN_THREADS = 32;
/** A thread's share of this size outlasts the start of another worker, and dwarfs the cost of one more task. */
const BYTES_PER_THREAD = GiB;

/**
 * How many threads a job is cut for, given each present worker's. Tasks are not cut again, so those who come later
 * find only what is allowed for here. A lone worker is taken for a cluster at rest.
 */
export function parallelismFor(threads: readonly number[], inputBytes: number, isGrowing: boolean): number {
  const bySize = clamp(inputBytes / BYTES_PER_THREAD, LEAST_THREADS, GROWN_THREADS);
  const least = isGrowing || threads.length === 1 ? GROWN_THREADS : bySize;
  // Rounded up, so that there are tasks for workers that join.
  return 2 ** Math.ceil(Math.log2(Math.max(least, sumOf(threads, Number))));
}
