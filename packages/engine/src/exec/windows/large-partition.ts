// A partition that does not fit lies in scratch, sorted. It is read by one cursor for the rows themselves and one for
// each edge of each window, so a frame may be far longer than memory. The aggregates' states stand in for the blocks
// between a frame's edges.
import type { DataType, MemoryError, Scope, Vector } from "@millrace/core";
import { concat, slice } from "@millrace/kernels";
import {
  type FramedRows,
  type FrameEdge,
  type FrameState,
  findEdges,
  type OrderedRows,
  oneGroup,
  type WindowPiece,
  type WindowPlan,
} from "@millrace/ops";
import { type ReadContext, type Run, readRun } from "../../exchange/runs.ts";
import { inputLayout } from "./window-input.ts";

/** Takes the results for some of the sorted rows in `columns`. Neither lasts beyond the call. */
export type ResultSink = (columns: readonly Vector[], piece: WindowPiece) => Promise<void>;

class BlockCursor {
  columns: readonly Vector[] = [];
  /** The rows before its block, and those up to the block's end. */
  first = 0;
  end = 0;
  readonly #total: number;
  readonly #blocks: ReturnType<typeof readRun>;

  constructor(context: ReadContext, run: Run, types: readonly DataType[]) {
    this.#total = run.rows;
    this.#blocks = readRun(context, run, types);
  }

  get hasMore(): boolean {
    return this.end < this.#total;
  }

  async advance(): Promise<void> {
    const { rows, columns } = (await this.#blocks.next()).value!;
    [this.columns, this.first, this.end] = [columns, this.end, this.end + rows];
  }

  async close(): Promise<void> {
    await this.#blocks.return();
  }
}

const orderedRowsOf = (scope: Scope, order: Vector, first: number): OrderedRows => ({
  order,
  first,
  bounds: oneGroup(scope, order),
});

/** The two edges of one window's frame. */
class FrameCursor {
  readonly trail: BlockCursor;
  readonly lead: BlockCursor;
  readonly #plan: WindowPlan;
  readonly #frame: number;
  readonly #states: readonly FrameState[];

  constructor(plan: WindowPlan, frame: number, states: readonly FrameState[], open: () => BlockCursor) {
    this.#plan = plan;
    this.#frame = frame;
    this.#states = states;
    this.trail = open();
    this.lead = open();
  }

  /** Moves to the blocks that hold the edges of the first row's frame. Gives the frames that have theirs in those too. */
  async framesOf(scope: Scope, rows: OrderedRows): Promise<FramedRows> {
    const { trail, lead } = this;
    const { start, end } = this.#plan.frames[this.#frame];
    const firstRow = orderedRowsOf(scope, slice(scope, rows.order, 0, 1), rows.first);
    using step = scope.fork();
    const isBehind = (cursor: BlockCursor, edge: FrameEdge) =>
      cursor.hasMore && this.#edges(step, cursor, edge, firstRow).length === 0;
    // The trail goes first where it can, so that blocks which no frame holds never enter the gap.
    for (; ; step.reset()) {
      if (trail.first < lead.first && isBehind(trail, start)) {
        await trail.advance();
        if (trail.first < lead.first) this.#tell(step, "leave", trail);
      } else if (isBehind(lead, end)) {
        if (trail.first < lead.first) this.#tell(step, "enter", lead);
        await lead.advance();
      } else break;
    }
    const [starts, ends] = [this.#edges(scope, trail, start, rows), this.#edges(scope, lead, end, rows)];
    if (trail.first === lead.first) return { starts, ends, columns: lead.columns, gapAt: 0, gapRows: 0 };
    const gapAt = trail.end - trail.first;
    shiftAll(ends, gapAt);
    const columns = trail.columns.map((column, at) => concat(scope, [column, lead.columns[at]]));
    return { starts, ends, columns, gapAt, gapRows: lead.first - trail.end };
  }

  /** The edges of as many of the rows as have theirs in the cursor's block. */
  #edges(scope: Scope, cursor: BlockCursor, edge: FrameEdge, rows: OrderedRows): Int32Array {
    const block = orderedRowsOf(scope, cursor.columns[this.#plan.order], cursor.first);
    const edges = findEdges(scope, edge, rows, block);
    const beyond = cursor.hasMore ? edges.indexOf(block.order.length) : -1;
    return beyond < 0 ? edges : edges.subarray(0, beyond);
  }

  #tell(scope: Scope, event: "enter" | "leave", { columns }: BlockCursor): void {
    for (const [at, { frame, input }] of this.#plan.fields.entries())
      if (frame === this.#frame) this.#states[at]?.[event](scope, columns[input]);
  }
}

function shiftAll(values: Int32Array, shift: number): void {
  for (let at = 0; at < values.length; at++) values[at] += shift;
}

type Visitor = (scope: Scope, columns: readonly Vector[], framed: readonly FramedRows[]) => Promise<void> | void;

/** Goes through all the rows, as many at a time as need no cursor to move. */
async function visitFrames(
  context: ReadContext,
  plan: WindowPlan,
  run: Run,
  states: readonly FrameState[],
  visit: Visitor,
): Promise<void> {
  using scope = context.arena.open(plan.label);
  const cursors: BlockCursor[] = [];
  const open = () => cursors[cursors.push(new BlockCursor(context, run, inputLayout(plan).types)) - 1];
  const current = open();
  const frames = plan.frames.map((_, frame) => new FrameCursor(plan, frame, states, open));
  try {
    for (const cursor of cursors) await cursor.advance();
    for (let row = 0; row < run.rows; scope.reset()) {
      if (row === current.end) await current.advance();
      const left = current.columns.map((all) => slice(scope, all, row - current.first, current.end - current.first));
      const rows = orderedRowsOf(scope, left[plan.order], row);
      const framed: FramedRows[] = [];
      for (const frame of frames) framed.push(await frame.framesOf(scope, rows));
      const count = Math.min(...framed.flatMap(({ starts, ends }) => [starts.length, ends.length]));
      const cut = (all: FramedRows) => ({
        ...all,
        starts: all.starts.subarray(0, count),
        ends: all.ends.subarray(0, count),
      });
      await visit(scope, left, framed.map(cut));
      row += count;
    }
  } finally {
    for (const cursor of cursors) await cursor.close();
  }
}

/** Computes the windows over a run that holds one sorted partition. */
export async function overLargePartition(context: ReadContext, plan: WindowPlan, run: Run, sink: ResultSink) {
  // Lists that grow row by row would fill the disk long before one of them passed the limit.
  let refusal: MemoryError | undefined;
  if (plan.fields.some(({ aggregate }) => aggregate.isList))
    await visitFrames(context, plan, run, [], (scope, _columns, framed) => {
      refusal = plan.listRefusal(scope, framed, refusal);
    });
  if (refusal) throw refusal;
  using held = context.arena.open(plan.label);
  const states = plan.openStates(held);
  try {
    await visitFrames(context, plan, run, states, async (scope, columns, framed) => {
      for (const piece of plan.pieces(scope, states, framed)) await sink(columns, piece);
    });
  } finally {
    for (const state of states) state.close?.();
  }
}
