// How the components of a matrix are found, which follows from its width and never from the memory limit.
import { clamp, formatSize, KiB, MemoryError, quote, type Scope } from "@millrace/core";
import { type Matrix, paddedColumns, zeroMatrix } from "@millrace/kernels";
import type { ComponentsRequest, ComponentsStatistic, KeyedState } from "@millrace/ops";
import type { Run } from "../../exchange/runs.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import { arenaBytesFor } from "../../runtime/task-memory.ts";
import type { TaskContext } from "../context.ts";
import { Scatter, scatterBytes } from "./scatter.ts";
import { loadMatrix } from "./stored-matrix.ts";

/** Here a row of the covariance takes about as long as a row's share of all the passes that iterating would need. */
const MOST_NARROW_WIDTH = 512;
/** Vectors beyond those asked for keep the last component from converging slowly beside a close neighbour. */
const SPARE_VECTORS = 6;
const LEAST_BUFFER_ROWS = 4;

/** Short rows wait until they fill some of the cache. For long ones, more than 16 would cost memory and gain nothing. */
const mostBufferRows = (width: number): number => clamp(4 * Math.floor((8 * KiB) / width), 16, 256);

/** A basis of no fewer blocks than this has room to grow after a restart. */
export const LEAST_BASIS_BLOCKS = 4;

/** What a pass over a wide matrix leaves for the next. */
export interface Iteration {
  readonly passes: number;
  readonly width: number;
  /** Orthonormal blocks of vectors. The last is the one to multiply next. */
  readonly basis: readonly Run[];
  /** The scatter matrix in the terms of the others. */
  readonly projected?: Run;
}

/** The number of vectors that a pass multiplies by, or 0 if it computes the whole covariance. */
export function blockColumns(width: number, { components }: ComponentsStatistic): number {
  const columns = paddedColumns(components + SPARE_VECTORS);
  return width <= Math.max(MOST_NARROW_WIDTH, (LEAST_BASIS_BLOCKS + 1) * columns) ? 0 : columns;
}

export const iterationOf = ({ definition }: LoadedWorkflow, { id }: ComponentsRequest) =>
  (definition.fitted[id] as KeyedState | undefined)?.unfinished as Iteration | undefined;

/** Uniform about 0, from a hash of the seed and each place. */
function randomise({ values }: Matrix, seed: number): void {
  const mixed = (word: number) => {
    const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
    const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
    return twice ^ (twice >>> 16);
  };
  const start = mixed(seed + 1);
  for (let at = 0; at < values.length; at++) values[at] = mixed(start + Math.imul(at, 0x9e3779b9)) / 2 ** 31;
}

/** An empty sum for this pass, and the block that it multiplies by: a random one at first. */
export async function openScatter(
  context: TaskContext,
  scope: Scope,
  { name, statistic }: ComponentsRequest,
  { width, iteration, addsRows }: { width: number; iteration: Iteration | undefined; addsRows: boolean },
): Promise<{ scatter: Scatter; block: Matrix | undefined }> {
  const columns = blockColumns(width, statistic);
  const least = scatterBytes(width, columns, addsRows ? LEAST_BUFFER_ROWS : 2);
  const { freeBytes, capacity } = context.arena;
  if (least > freeBytes) {
    throw new MemoryError(
      `Out of memory: ${statistic.components} components of ${quote(name)}, whose lists have ${width} places, need ${formatSize(least)} in a thread.`,
      // The reader takes a share of any arena.
      Math.max(1.3 * arenaBytesFor(least), 1.2 * capacity),
    );
  }
  const spareRows =
    (context.memory.reserve("matrix", scatterBytes(width, columns, mostBufferRows(width))) - least) / (8 * width);
  const bufferRows = clamp(LEAST_BUFFER_ROWS + 4 * Math.floor(spareRows / 4), LEAST_BUFFER_ROWS, mostBufferRows(width));
  const block = columns > 0 ? zeroMatrix(scope, width, columns) : undefined;
  if (block && iteration) await loadMatrix(context, iteration.basis.at(-1)!, block.values);
  else if (block) randomise(block, statistic.seed);
  return { scatter: new Scatter(scope, width, block, addsRows ? bufferRows : 1), block };
}
