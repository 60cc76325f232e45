import {
  arrayTypeOf,
  type DataType,
  type FlatVector,
  formatCount,
  formatSize,
  INT32,
  located,
  MemoryError,
  MiB,
  quote,
  type Scope,
  sumOf,
  type Vector,
  valueAt,
  vectorBytes,
} from "@millrace/core";
import {
  concat,
  countValid,
  type Frames,
  flatten,
  nonZeroRows,
  repeat,
  sequence,
  take,
  takeOrMissing,
  validityOf,
} from "@millrace/kernels";
import { groupBounds, oneGroup, orderOf } from "./groups.ts";
import { marksFirsts, nodesBehind, type Slot, type StepNode } from "./nodes.ts";
import { type FrameAggregate, type FrameState, findEdges, type WindowFrame } from "./window.ts";

/** A list is copied several times on its way back into row order, and then into a file. */
const LIST_SHARE = 1 / 64;
const MOST_PIECE_BYTES = 2 * MiB;

export interface WindowField {
  readonly place: string;
  /** Positions among the plan's inputs, and among its frames. */
  readonly input: number;
  readonly frame: number;
  readonly aggregate: FrameAggregate;
}

/** The frames of some consecutive rows, over `columns` and `gapRows` more rows that lie before row `gapAt`. */
export interface FramedRows extends Frames {
  readonly columns: readonly Vector[];
  readonly gapAt: number;
  readonly gapRows: number;
}

/** The results for rows `start` up to `end`. */
export interface WindowPiece {
  readonly start: number;
  readonly end: number;
  readonly results: readonly Vector[];
}

/** A window's inputs before its sources: the partition's keys, the order, and the ordinals. */
const sortedBy = ({ inputs, window }: StepNode): readonly Slot[] => inputs.slice(0, window!.partitionNames.length + 2);

/** The rows that have a place in the order, or undefined if all do. */
export function orderedRows(scope: Scope, order: Vector): Int32Array | undefined {
  const valid = validityOf(scope, order);
  return valid?.includes(0) ? nonZeroRows(scope, valid) : undefined;
}

/** Results for `length` rows, of which those at `rows` have one each, in that order. */
export function spreadResults(scope: Scope, results: readonly Vector[], rows: Int32Array, length: number): Vector[] {
  const sources = scope.allocate(Int32Array, length).fill(-1);
  for (let at = 0; at < rows.length; at++) sources[rows[at]] = at;
  return results.map((result) => (rows.length === length ? take : takeOrMissing)(scope, result, sources));
}

/** Windows that share one sort. Its methods work on rows in memory, as a column for each of `inputs`. */
export class WindowPlan {
  readonly steps: readonly StepNode[];
  readonly ids: readonly string[];
  readonly label: string;
  /** The partition's keys, the order, the ordinals, and then any other sources. */
  readonly inputs: readonly Slot[];
  /** The position of the order among the inputs, which is also the number of the partition's keys. */
  readonly order: number;
  /** The position of the ordinals. */
  readonly ordinals: number;
  /** If so, only the first row of each partition has a result: which copy of its row it is. */
  readonly marksFirsts: boolean;
  readonly frames: readonly WindowFrame[];
  /** Of all the steps, in order. */
  readonly fields: readonly WindowField[];
  readonly types: readonly DataType[];

  constructor(steps: readonly StepNode[]) {
    const windows = steps.map(({ window }) => window!);
    const leading = sortedBy(steps[0]);
    const sources = new Set(windows.flatMap(({ fields }) => fields.map(({ source }) => source)));
    this.steps = steps;
    this.ids = windows.map(({ id }) => id);
    this.label = windows[0].label;
    this.inputs = [...leading, ...[...sources].filter((source) => !leading.includes(source))];
    this.order = windows[0].partitionNames.length;
    this.ordinals = leading.length - 1;
    this.frames = windows.flatMap(({ frame }) => frame ?? []);
    this.marksFirsts = marksFirsts(steps[0]);
    this.fields = windows.flatMap(({ fields, label }, frame) =>
      fields.map(({ name, source, aggregate }) => {
        return { place: `${quote(name)} of ${label}`, input: this.inputs.indexOf(source), frame, aggregate };
      }),
    );
    this.types = this.marksFirsts ? [INT32] : this.fields.map(({ aggregate }) => aggregate.type);
  }

  /** Where each partition of sorted rows starts, and where the last ends. */
  bounds(scope: Scope, columns: readonly Vector[]): Int32Array {
    const keys = columns.slice(0, this.order) as FlatVector[];
    return keys.length > 0 ? groupBounds(scope, keys) : oneGroup(scope, columns[0]);
  }

  /** The results for sorted rows that make up whole partitions. Each piece lasts until the next. */
  *overPartitions(owner: Scope, columns: readonly Vector[], bounds: Int32Array): Generator<WindowPiece> {
    using scope = owner.fork();
    const rows = { order: columns[this.order], bounds, first: 0 };
    const framed = this.frames.map(({ start, end }): FramedRows => {
      const [starts, ends] = [start, end].map((edge) => findEdges(scope, edge, rows, rows));
      return { starts, ends, columns, gapAt: 0, gapRows: 0 };
    });
    const refusal = this.listRefusal(scope, framed);
    if (refusal) throw refusal;
    yield* this.pieces(scope, this.openStates(scope), framed);
  }

  openStates(owner: Scope): FrameState[] {
    return this.fields.map(({ aggregate }) => aggregate.open(owner));
  }

  /** The results for some rows, given their frames in each window. Lists multiply rows, so they come a few at a time. */
  *pieces(owner: Scope, states: readonly FrameState[], framed: readonly FramedRows[]): Generator<WindowPiece> {
    using scope = owner.fork();
    const { length } = framed[0].starts;
    const mostBytes = Math.min(MOST_PIECE_BYTES, LIST_SHARE * scope.arena.capacity);
    const rowBytes = sumOf(this.fields, ({ aggregate, frame, input }) =>
      aggregate.isList || arrayTypeOf(aggregate.type) ? 9 : presentValueBytes(scope, framed[frame].columns[input]),
    );
    const lists = this.#lists(framed);
    for (let start = 0, end = 0; start < length; start = end) {
      end = lists.length > 0 ? pieceEnd(lists, start, rowBytes, mostBytes) : start + Math.ceil(mostBytes / rowBytes);
      end = Math.min(end, length);
      const results = this.fields.map(({ place, input, frame }, at) => {
        const { starts, ends, columns, gapAt } = framed[frame];
        const frames = { starts: starts.subarray(start, end), ends: ends.subarray(start, end) };
        return located(place, () => states[at].compute(scope, columns[input], frames, gapAt));
      });
      yield { start, end, results };
      scope.reset();
    }
  }

  /** Of the lists that would not fit, the refusal of the longest, unless an `earlier` refusal needs more. */
  listRefusal({ arena }: Scope, framed: readonly FramedRows[], earlier?: MemoryError): MemoryError | undefined {
    let refusal = earlier;
    for (const { field, rows, valueBytes } of this.#lists(framed)) {
      const row = longestFrame(rows);
      const length = rows.ends[row] - rows.starts[row] + rows.gapRows;
      const neededBytes = (length * valueBytes) / LIST_SHARE;
      if (neededBytes <= (refusal?.neededBytes ?? arena.capacity)) continue;
      const key = this.steps[0].window!.partitionNames.map(
        (name, at) => `${quote(name)} is ${String(valueAt(rows.columns[at], rows.starts[row]) ?? "missing")}`,
      );
      refusal = new MemoryError(
        `${field.place}: a frame ${key.length > 0 ? `where ${key.join(" and ")} ` : ""}has ${formatCount(length)} rows, ` +
          `and its list passes the ${formatSize(LIST_SHARE * arena.capacity)} that one cell may take. ` +
          "Shorten the frame with rows or range, or filter that key out.",
        neededBytes,
      );
    }
    return refusal;
  }

  /** The whole dataset at once. */
  run(scope: Scope, inputs: readonly Vector[]): Vector[] {
    const all = inputs.map((input) => flatten(scope, input));
    const { length } = all[0];
    const kept = orderedRows(scope, all[this.order]) ?? sequence(scope, length);
    if (kept.length === 0) return this.types.map((type) => repeat(scope, type, null, length));
    const keys = all.slice(0, this.order + 1).map((key) => ({ values: take(scope, key as FlatVector, kept) }));
    const rows = orderOf(scope, keys);
    for (let at = 0; at < rows.length; at++) rows[at] = kept[rows[at]];
    const sorted = all.map((column) => take(scope, column, rows));
    const pieces: Vector[][] = this.fields.map(() => []);
    for (const { results } of this.overPartitions(scope, sorted, this.bounds(scope, sorted)))
      for (const [at, result] of results.entries()) pieces[at].push(concat(scope, [result]));
    const results = pieces.map((parts) => concat(scope, parts));
    return spreadResults(scope, results, rows, length);
  }

  #lists(framed: readonly FramedRows[]): ListFrames[] {
    return this.fields.flatMap((field) => {
      if (!field.aggregate.isList) return [];
      const rows = framed[field.frame];
      const values = rows.columns[field.input];
      return { field, rows, valueBytes: vectorBytes(values) / values.length };
    });
  }
}

interface ListFrames {
  readonly field: WindowField;
  readonly rows: FramedRows;
  /** The mean size of a value. */
  readonly valueBytes: number;
}

/** The mean size of the values that are not missing, since a forward fill copies those into the other rows. */
function presentValueBytes(scope: Scope, values: Vector): number {
  const valid = validityOf(scope, values);
  if (!valid) return vectorBytes(values) / values.length;
  const present = countValid(scope, valid);
  return 5 + Math.max(0, vectorBytes(values) - 5 * values.length) / Math.max(1, present);
}

function longestFrame({ starts, ends }: Frames): number {
  let longest = 0;
  for (let row = 1; row < starts.length; row++)
    if (ends[row] - starts[row] > ends[longest] - starts[longest]) longest = row;
  return longest;
}

function pieceEnd(lists: readonly ListFrames[], start: number, rowBytes: number, mostBytes: number): number {
  let end = start;
  for (let bytes = 0; bytes < mostBytes && end < lists[0].rows.starts.length; end++) {
    bytes += rowBytes;
    for (const { rows, valueBytes } of lists) bytes += valueBytes * (rows.ends[end] - rows.starts[end] + rows.gapRows);
  }
  return end;
}

/**
 * The windows that one scan computes the slots from, but for those that are `done`. They come in an order in which
 * they can run. Those that have one partition and order, and do not read each other, are in one plan.
 */
export function windowsBehind(slots: readonly Slot[], done: readonly string[] = []): WindowPlan[] {
  const depths = new Map<number, number>();
  const sets = new Map<string, { depth: number; steps: StepNode[] }>();
  for (const node of nodesBehind(slots)) {
    const isWaiting = node.kind === "step" && node.window !== undefined && !done.includes(node.window.id);
    const depth = node.inputs.reduce((most, input) => Math.max(most, depths.get(input.node.id)!), 0) + +isWaiting;
    depths.set(node.id, depth);
    if (!isWaiting) continue;
    const key = [depth, ...sortedBy(node).map((slot) => `${slot.node.id}.${slot.node.outputs.indexOf(slot)}`)].join();
    if (!sets.has(key)) sets.set(key, { depth, steps: [] });
    sets.get(key)!.steps.push(node);
  }
  return [...sets.values()].sort((a, b) => a.depth - b.depth).map(({ steps }) => new WindowPlan(steps));
}
