// A window gives each row aggregates over a frame: some neighbouring rows, once its partition is sorted.
import type { ColumnSchema, DataType, FixedVector, Scope, Vector } from "@millrace/core";
import { address, type Frames, kernelsOf, wideValues } from "@millrace/kernels";
import type { Column, Slot } from "./nodes.ts";

/** Where a frame starts or ends: after the last row that lies this far back, or further. */
export type FrameEdge =
  | { readonly by: "rows"; readonly back: number }
  | { readonly by: "integer"; readonly back: bigint }
  /** Unless it `passesTies`, a row must lie further back than that. */
  | { readonly by: "float"; readonly back: number; readonly passesTies: boolean };

export interface WindowFrame {
  readonly start: FrameEdge;
  readonly end: FrameEdge;
}

/**
 * Computes one aggregate over frames. A partition that does not fit is read in blocks, of which only the two with the
 * frames' edges are at hand. Those between them, the gap, are known to the state as they `enter` and `leave` in turn.
 */
export interface FrameState {
  enter(scope: Scope, block: Vector): void;
  leave(scope: Scope, block: Vector): void;
  /** If there is a gap, it lies before row `gapAt` of the values, and within every frame. */
  compute(scope: Scope, values: Vector, frames: Frames, gapAt: number): Vector;
  /** Frees what it holds of the gap. */
  close?(): void;
}

export interface FrameAggregate {
  readonly type: DataType;
  /** Set if a result holds every value of its frame. */
  readonly isList?: boolean;
  /** The state takes its memory from `owner`. */
  open(owner: Scope): FrameState;
}

export interface WindowOptions {
  /** Scalar columns. A missing key is a key. */
  readonly partitionBy: readonly Column[];
  /** A row in which it is missing is in no frame, and its results are missing. Ties keep their order. */
  readonly orderBy: Column;
  readonly frame: WindowFrame;
  readonly fields: readonly {
    readonly source: Column;
    readonly schema: Omit<ColumnSchema, "type">;
    readonly aggregate: FrameAggregate;
  }[];
}

/**
 * What a step that is a window has. Its inputs are the partition's keys, the order, the ordinals, and the sources.
 * One with no frame marks the first row of each partition instead, and its inputs are one key and the ordinals.
 */
export interface Window {
  readonly id: string;
  readonly label: string;
  readonly partitionNames: readonly string[];
  readonly frame?: WindowFrame;
  readonly fields: readonly { readonly name: string; readonly source: Slot; readonly aggregate: FrameAggregate }[];
}

/** Sorted rows of one or more partitions. */
export interface OrderedRows {
  readonly order: Vector;
  /** Partition `i` is rows `bounds[i]` up to `bounds[i + 1]`. */
  readonly bounds: Int32Array;
  /** For a block of one partition: the number of its rows that come before. */
  readonly first: number;
}

function rowEdges(edges: Int32Array, bounds: Int32Array, otherBounds: Int32Array, shift: number): void {
  for (let group = 0; group + 1 < bounds.length; group++) {
    const [low, high] = [otherBounds[group], otherBounds[group + 1]];
    for (let row = bounds[group], end = bounds[group + 1]; row < end; row++)
      edges[row] = Math.min(high, Math.max(low, row + shift));
  }
}

/** For each of `rows`, where an edge of its frame lies among `others`, or the nearer end of them. */
export function findEdges(scope: Scope, edge: FrameEdge, rows: OrderedRows, others: OrderedRows): Int32Array {
  const edges = scope.allocate(Int32Array, rows.order.length);
  if (edge.by === "rows") {
    // The clamp keeps the loop on small integers when the frame has no start.
    const shift = Math.max(-edges.length, Math.min(others.order.length, rows.first - others.first + 1 - edge.back));
    rowEdges(edges, rows.bounds, others.bounds, shift | 0);
    return edges;
  }
  using temporary = scope.fork();
  const [times, otherTimes] = [rows, others].map(({ order }) => wideValues(temporary, order as FixedVector));
  const at = (array: ArrayBufferView) => address(temporary, array);
  const both = [at(times), at(rows.bounds), at(otherTimes), at(others.bounds), rows.bounds.length - 1] as const;
  if (edge.by === "float") kernelsOf(scope).floatEdges(...both, +edge.passesTies, edge.back, edges.byteOffset);
  else kernelsOf(scope).integerEdges(...both, +(times instanceof BigUint64Array), edge.back, edges.byteOffset);
  return edges;
}
