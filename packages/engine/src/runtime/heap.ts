// Data lives in arenas, but plans, footers and libraries' buffers live on the JavaScript heap. V8 sizes that for
// the machine, not for our limit, and would let hundreds of megabytes of garbage stay resident.
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { GiB, MiB } from "@millrace/core";
import { steadyMilliseconds } from "./clock.ts";

const CHECK_MILLISECONDS = 20;
const LEAST_GARBAGE_BYTES = 8 * MiB;
const GARBAGE_SHARE = 1 / 16;
/** Under a smaller limit, V8's own policy could let garbage pass it. */
const RESTRAINED_BYTES = 4 * GiB;
const GROWTH_PERCENT = 30;
/**
 * After one collection, a restrained V8 starts the next by itself at a little past that. It is let go first, since a
 * forced collection also discards most of the thread's optimised code.
 */
const HEAD_START_BYTES = 6 * MiB;
/** Beyond this, what is alive is a host program's. */
const MOST_ALIVE_BYTES = 96 * MiB;

/** Well below the growth at which V8 would collect a small heap whole. */
const YOUNG_BUFFER_BYTES = 2 * MiB;

type Collector = (options?: { readonly type: "minor" }) => void;

let collect: Collector | undefined;

function collector(): Collector {
  // Threads share the flag, so one may turn it off just before another reads it.
  while (!collect) {
    setFlagsFromString("--expose-gc");
    collect = runInNewContext("globalThis.gc") as Collector | undefined;
    setFlagsFromString("--no-expose-gc");
  }
  return collect;
}

/** A full collection. V8 may never start one for memory that it does not count. */
export const collectGarbage = (): void => collector()();

/** Under a tight limit, keeps V8's heaps near the size of what is alive in them. */
export function restrainHeap(memoryBytes: number): void {
  // By itself the main thread's nursery reaches 48 MiB.
  if (memoryBytes < GiB) setFlagsFromString("--semi-space-growth-factor=1");
  // Planning a wide job never pauses for a `HeapKeeper`, and V8 would let the heap grow fourfold meanwhile.
  if (memoryBytes < RESTRAINED_BYTES) setFlagsFromString(`--heap-growing-percent=${GROWTH_PERCENT}`);
}

/** The jobs that are running under a limit which restrains the heap. V8 has one setting for them all. */
const restrainedJobs = new Set<{ readonly hasRoom: boolean }>();

function setHeapGrowth(): void {
  const isFree = restrainedJobs.size > 0 && [...restrainedJobs].every(({ hasRoom }) => hasRoom);
  setFlagsFromString(`--heap-growing-percent=${isFree ? 0 : GROWTH_PERCENT}`);
}

/**
 * Lifts the restraint on growth while every running job started with a heap that could grow fourfold within a keeper's
 * allowance. A restrained V8 counts buffers as growth, and so collects after every few batches that a stream's reader
 * drops. It also refuses Node's own cached code, which makes each thread slower to start.
 */
export function relaxHeap(memoryBytes: number): Disposable | undefined {
  if (memoryBytes >= RESTRAINED_BYTES) return undefined;
  const job = { hasRoom: 4 * getHeapStatistics().used_heap_size <= memoryBytes * GARBAGE_SHARE };
  restrainedJobs.add(job);
  setHeapGrowth();
  return {
    [Symbol.dispose]() {
      restrainedJobs.delete(job);
      setHeapGrowth();
    },
  };
}

/** `buffers` lie outside the heap, and V8 is much slower to notice them. */
function usedBytes(): { all: number; buffers: number } {
  const { used_heap_size, external_memory } = getHeapStatistics();
  return { all: used_heap_size + external_memory, buffers: external_memory };
}

/** Collects one thread's garbage whenever it passes a share of the limit. Under an ample limit it never does. */
export class HeapKeeper {
  readonly #allowance: number;
  #floor = usedBytes();
  /** Collecting takes time in proportion to what is alive, so a large heap is allowed more garbage. */
  #aliveBytes = 0;
  #checkedAt = 0;
  #droppedBytes = 0;

  /** For the thread that plans a job and moves its tables, which is taken to have half of the limit. */
  static forMainThread(memoryBytes: number): HeapKeeper {
    return new HeapKeeper(memoryBytes / 2);
  }

  /** `bytes` is the memory that this thread's share of the job has. */
  constructor(bytes: number) {
    this.#allowance = Math.max(LEAST_GARBAGE_BYTES, bytes * GARBAGE_SHARE);
  }

  /**
   * Takes note of buffers that have just become garbage, and frees them while they are young. They hardly fill the
   * nursery, so they would pile up until V8 took them for growth, and collected everything ten times a second.
   */
  noteDropped(bytes: number): void {
    this.#droppedBytes += bytes;
    if (this.#droppedBytes < YOUNG_BUFFER_BYTES) return;
    this.#droppedBytes = 0;
    collector()({ type: "minor" });
  }

  /** Cheap enough to call for every batch. */
  check(): void {
    const now = steadyMilliseconds();
    if (now - this.#checkedAt < CHECK_MILLISECONDS) return;
    this.#checkedAt = now;
    const { all, buffers } = usedBytes();
    const floor = this.#floor;
    floor.all = Math.min(floor.all, all);
    floor.buffers = Math.min(floor.buffers, buffers);
    const allowance = Math.max(this.#allowance, this.#aliveBytes / 3);
    const headStart = this.#aliveBytes > 0 ? HEAD_START_BYTES : 0;
    if (all - floor.all < allowance + headStart && buffers - floor.buffers < allowance) return;
    collectGarbage();
    this.#floor = usedBytes();
    this.#aliveBytes = Math.min(MOST_ALIVE_BYTES, this.#floor.all - this.#floor.buffers);
    // A large host program makes collections slow, and then they must not take over.
    this.#checkedAt = steadyMilliseconds() + 2 * (steadyMilliseconds() - now);
  }
}
