// Steps that compare a row with a fixed number of its neighbours, as DifferenceLag does. Unlike a Window, they sort
// nothing. A task reads beyond its own slices to find the neighbours, and computes the step for all its rows at the
// start. The results wait in scratch, and are read back batch by batch.
import type { DataType, Scope, Vector } from "@millrace/core";
import { concat, repeat, slice } from "@millrace/kernels";
import type { StepNode } from "@millrace/ops";
import { readJson } from "@millrace/storage";
import { RunCursor } from "../../exchange/run-cursor.ts";
import { type Run, removeRuns, SpillWriter } from "../../exchange/runs.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import { type Slice, type StoredFile, slicesOf } from "../../table/stored-table.ts";
import type { TaskContext } from "../context.ts";
import type { PipelineBatch } from "./batch-computer.ts";
import { WHOLE_TABLE } from "./window-results.ts";

/** Computes the step's inputs over any slices. */
type Read = (slices: readonly Slice[]) => AsyncIterable<PipelineBatch>;

const noRows = (scope: Scope, types: readonly DataType[]): Vector[] =>
  types.map((type) => repeat(scope, type, null, 0));

/** Some consecutive rows, held from one batch to the next. */
class HeldRows implements Disposable {
  columns: readonly Vector[];
  #scope: Scope;

  constructor(context: TaskContext, { inputs, label }: StepNode) {
    this.#scope = context.arena.open(label);
    this.columns = noRows(
      this.#scope,
      inputs.map(({ type }) => type),
    );
  }

  get rows(): number {
    return this.columns[0].length;
  }

  append(added: readonly Vector[]): void {
    using old = this.#scope;
    this.#scope = old.fork();
    this.columns = this.columns.map((column, at) => concat(this.#scope, [column, added[at]]));
  }

  keep(start: number, end = this.rows): void {
    this.columns = this.columns.map((column) =>
      slice(this.#scope, column, Math.max(0, start), Math.min(end, this.rows)),
    );
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}

const between = (all: readonly Slice[], from: number, to: number): Slice[] =>
  all.flatMap((whole) => {
    const [first, end] = [Math.max(from, whole.ordinal), Math.min(to, whole.ordinal + whole.rows)];
    return first < end
      ? { ...whole, start: whole.start + first - whole.ordinal, rows: end - first, ordinal: first }
      : [];
  });

const endOf = (slices: readonly Slice[]): number => slices.at(-1)!.ordinal + slices.at(-1)!.rows;

/** Finds `count` rows that end at `edge`, or with a `direction` of 1 start there. A filter may have thinned them out. */
async function findNeighbours(
  found: HeldRows,
  read: Read,
  all: readonly Slice[],
  edge: number,
  direction: 1 | -1,
  count: number,
) {
  const available = direction < 0 ? edge : endOf(all) - edge;
  for (let span = count, searched = 0; found.rows < count && searched < available; span = 8 * span + 1024) {
    found.keep(0, 0);
    for await (const { columns } of read(
      direction < 0 ? between(all, edge - span, edge) : between(all, edge, edge + span),
    )) {
      found.append(columns);
      if (direction < 0) found.keep(found.rows - count);
      else if (found.rows >= count) break;
    }
    searched = span;
  }
}

async function computeRange(
  context: TaskContext,
  step: StepNode,
  read: Read,
  all: readonly Slice[],
  own: readonly Slice[],
  writer: SpillWriter,
) {
  const { before, after } = step.frame!;
  const run = step.bind(undefined as never);
  using scope = context.arena.open(step.label);
  using held = new HeldRows(context, step);
  await findNeighbours(held, read, all, own[0].ordinal, -1, before);
  let next = held.rows;
  const emitUpTo = async (end: number) => {
    if (end <= next) return;
    const results = run(scope, held.columns, { rows: held.rows, ordinal: 0 });
    await writer.append(
      0,
      results.map((result) => slice(scope, result, next, end)),
    );
    scope.reset();
    held.keep(end - before);
    next = Math.min(end, before);
  };
  for await (const { columns } of read(own)) {
    held.append(columns);
    await emitUpTo(held.rows - after);
  }
  using following = new HeldRows(context, step);
  await findNeighbours(following, read, all, endOf(own), 1, after);
  const end = held.rows;
  held.append(following.columns);
  await emitUpTo(end);
}

/** A step's results for a task's rows, which stand in for running it. */
export class FramedStep {
  readonly #context: TaskContext;
  readonly #types: readonly DataType[];
  readonly #results: Run;
  #cursor: RunCursor | undefined;

  static async compute(
    context: TaskContext,
    workflow: LoadedWorkflow,
    step: StepNode,
    slices: readonly Slice[],
    read: Read,
  ): Promise<FramedStep> {
    const files = (await readJson<StoredFile[]>(context.store, workflow.tables[WHOLE_TABLE].uri))!;
    const all = slicesOf({ files });
    await using writer = await SpillWriter.open(context);
    for (let first = 0, end = 1; first < slices.length; first = end++) {
      while (slices[end]?.ordinal === slices[end - 1].ordinal + slices[end - 1].rows) end++;
      await computeRange(context, step, read, all, slices.slice(first, end), writer);
    }
    const framed = new FramedStep(
      context,
      step.outputs.map(({ type }) => type),
      (await writer.finish(1))[0],
    );
    await framed.rewind();
    return framed;
  }

  private constructor(context: TaskContext, types: readonly DataType[], results: Run) {
    this.#context = context;
    this.#types = types;
    this.#results = results;
  }

  async answer(scope: Scope, input: Vector): Promise<readonly Vector[]> {
    const pieces = await this.#cursor!.take(scope, input.length);
    return noRows(scope, this.#types).map((none, at) => concat(scope, [none, ...pieces.map((piece) => piece[at])]));
  }

  checkpoint(): () => void {
    return this.#cursor!.checkpoint();
  }

  async rewind(): Promise<void> {
    await this.#cursor?.close();
    [this.#cursor] = await RunCursor.openAll(this.#context, [this.#results], this.#types);
  }

  async remove(): Promise<void> {
    await this.#cursor?.close();
    await removeRuns(this.#context, [this.#results]);
  }
}
