import {
  type FlatVector,
  formatSize,
  locate,
  MemoryError,
  MiB,
  type Scope,
  sumOf,
  type Vector,
  vectorBytes,
  vectorOf,
} from "@millrace/core";
import { concat, dropMissing } from "@millrace/kernels";
import { type Aggregate, type BarrierPlan, oneGroup, type PlannedField } from "@millrace/ops";
import { RowBuffer } from "../../exchange/row-buffer.ts";
import { Sorter } from "../../exchange/sorter.ts";
import type { TaskResources } from "../../runtime/task.ts";
import { GroupCutter } from "./group-cutter.ts";

type InPieces = NonNullable<Aggregate["inPieces"]>;

const asOneGroup = (scope: Scope, { compute }: Aggregate, inputs: readonly Vector[]): Vector =>
  compute(scope, inputs, oneGroup(scope, inputs[0]));

const piecesOf = (aggregate: Aggregate): InPieces =>
  aggregate.inPieces ?? {
    shrink: (scope, inputs) => [asOneGroup(scope, aggregate, inputs)],
    finish: (scope, kept) => asOneGroup(scope, aggregate, kept),
  };

/** Of the arena. It leaves room for the copies that a list needs on its way into a file or a stream. */
const LIST_SHARE = 1 / 12;

/**
 * The longest list that passes what one cell may take. The task goes on without such lists, and is refused at its end,
 * so that it can name a limit that holds them all.
 */
class LongestList {
  readonly #capacity: number;
  readonly #mostBytes: number;
  #longest: { readonly place: string; readonly rows: number; readonly bytes: number } | undefined;

  constructor({ arena }: TaskResources) {
    this.#capacity = arena.capacity;
    this.#mostBytes = LIST_SHARE * arena.capacity;
  }

  get isTooLong(): boolean {
    return this.#longest !== undefined;
  }

  note(place: string, rows: number, bytes: number): void {
    if (bytes > (this.#longest?.bytes ?? this.#mostBytes)) this.#longest = { place, rows, bytes };
  }

  refuse(): void {
    if (!this.#longest) return;
    const { place, rows, bytes } = this.#longest;
    throw new MemoryError(
      `${place}: one group has ${rows} rows, and its list passes the ${formatSize(this.#mostBytes)} that one cell may ` +
        "take. Filter that key out, or raise the memory limit.",
      // Batches of another size leave other gaps.
      (1.05 * bytes * this.#capacity) / this.#mostBytes,
    );
  }
}

interface Folding {
  readonly field: PlannedField;
  readonly pieces: InPieces;
  readonly kept: RowBuffer;
  /** What it has given up, once some list has proved too long. */
  droppedBytes: number;
}

/** A group that is too large to hold, taken a piece at a time. */
class LargeGroup {
  readonly #plan: BarrierPlan;
  readonly #foldings: readonly Folding[];
  /** By input, for the aggregates that need its values in order. */
  readonly #sorted = new Map<number, { sorter: Sorter; total: number }>();
  readonly #longest: LongestList;
  #rows = 0;

  constructor(context: TaskResources, plan: BarrierPlan, longest: LongestList) {
    this.#longest = longest;
    const { arena, memory } = context;
    this.#plan = plan;
    this.#foldings = plan.fields.map((field) => ({
      field,
      pieces: piecesOf(field.aggregate!),
      kept: new RowBuffer(arena, plan.placeOf(field.name)),
      droppedBytes: 0,
    }));
    const inputs = new Set(this.#foldings.flatMap(({ field, pieces }) => (pieces.sorted ? field.inputs[0] : [])));
    for (const input of inputs) {
      const layout = { types: [plan.inputs[input].type], keys: [{ column: 0 }] };
      const budget = () => memory.reserve("largeGroup") / inputs.size;
      this.#sorted.set(input, { sorter: new Sorter(context, plan.barrier.label, layout, budget), total: 0 });
    }
  }

  async add(scope: Scope, columns: readonly Vector[]): Promise<void> {
    this.#rows += columns[0].length;
    for (const folding of this.#foldings)
      if (!folding.pieces.sorted)
        this.#keep(
          scope,
          folding,
          folding.field.inputs.map((at) => columns[at]),
        );
    for (const [input, values] of this.#sorted) {
      const present = dropMissing(scope, columns[input] as FlatVector);
      values.total += present.length;
      await values.sorter.append([present]);
    }
  }

  async finish(scope: Scope): Promise<Vector[]> {
    using pieceScope = scope.fork();
    const selected = new Map<PlannedField, Vector>();
    for (const [input, { sorter, total }] of this.#sorted) {
      const foldings = this.#foldings.filter(({ field, pieces }) => pieces.sorted && field.inputs[0] === input);
      const whole = foldings.every(({ pieces }) => pieces.selects) && sorter.takeUnsorted(pieceScope);
      if (whole) {
        for (const { field } of foldings)
          selected.set(
            field,
            concat(scope, [this.#located(field, () => asOneGroup(pieceScope, field.aggregate!, whole))]),
          );
        pieceScope.reset();
        continue;
      }
      const none = [vectorOf(scope, this.#plan.inputs[input].type, [])];
      let start = 0;
      for await (const { columns } of total > 0 ? sorter.sorted() : [{ columns: none }]) {
        for (const folding of foldings) this.#keep(pieceScope, folding, columns, { start, total });
        start += columns[0].length;
        pieceScope.reset();
      }
    }
    if (this.#longest.isTooLong) return [];
    return this.#foldings.map(
      ({ field, pieces, kept }) =>
        selected.get(field) ?? this.#located(field, () => pieces.finish(scope, kept.drain(scope))),
    );
  }

  async close(): Promise<void> {
    for (const { kept } of this.#foldings) kept[Symbol.dispose]();
    for (const { sorter } of this.#sorted.values()) await sorter[Symbol.asyncDispose]();
  }

  #keep(scope: Scope, folding: Folding, inputs: readonly Vector[], place = { start: 0, total: 0 }): void {
    const { field, pieces, kept } = folding;
    kept.append(this.#located(field, () => pieces.shrink(scope, inputs, place)));
    this.#longest.note(this.#plan.placeOf(field.name), this.#rows, folding.droppedBytes + kept.bytes);
    if (!this.#longest.isTooLong) return;
    folding.droppedBytes += kept.bytes;
    kept.clear();
  }

  #located<T>(field: PlannedField, work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw locate(error, this.#plan.placeOf(field.name));
    }
  }
}

/** The last group so far, which the next batch may continue. */
class OpenGroup implements AsyncDisposable {
  readonly #context: TaskResources;
  readonly #plan: BarrierPlan;
  readonly #rows: RowBuffer;
  #bytes = 0;
  #large: LargeGroup | undefined;
  readonly #longest: LongestList;

  constructor(context: TaskResources, plan: BarrierPlan, longest: LongestList) {
    this.#longest = longest;
    this.#context = context;
    this.#plan = plan;
    this.#rows = new RowBuffer(context.arena, plan.barrier.label);
  }

  get isEmpty(): boolean {
    return this.#rows.rows === 0 && !this.#large;
  }

  async add(scope: Scope, columns: readonly Vector[]): Promise<void> {
    if (this.#large) return this.#large.add(scope, columns);
    this.#rows.append(columns);
    this.#bytes += sumOf(columns, vectorBytes);
    if (this.#bytes <= (this.#context.tuning.tableBytes ?? MiB / 2)) return;
    this.#large = new LargeGroup(this.#context, this.#plan, this.#longest);
    await this.#large.add(scope, this.#rows.drain(scope));
  }

  /** The group's one row. It is then empty again. */
  async finish(scope: Scope): Promise<Vector[]> {
    const bounds = scope.copy(Int32Array, Int32Array.of(0, this.#rows.rows));
    const row = this.#large
      ? await this.#large.finish(scope)
      : this.#plan.aggregate(scope, this.#rows.drain(scope), bounds);
    await this.#large?.close();
    [this.#bytes, this.#large] = [0, undefined];
    return row;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#rows[Symbol.dispose]();
    await this.#large?.close();
  }
}

/** Turns sorted rows into one for each group, whatever its size. */
export async function* aggregateGroups(
  context: TaskResources,
  plan: BarrierPlan,
  sorted: AsyncIterable<readonly Vector[]>,
): AsyncGenerator<readonly Vector[]> {
  const longest = new LongestList(context);
  for await (const rows of groupRows(context, plan, sorted, longest)) if (!longest.isTooLong) yield rows;
  longest.refuse();
}

async function* groupRows(
  context: TaskResources,
  plan: BarrierPlan,
  sorted: AsyncIterable<readonly Vector[]>,
  longest: LongestList,
): AsyncGenerator<readonly Vector[]> {
  using scope = context.arena.open(plan.barrier.label);
  await using open = new OpenGroup(context, plan, longest);
  const keys = plan.keys.slice(0, plan.barrier.groupKeys).map(({ column }) => column);
  using cutter = new GroupCutter(context.arena, plan.barrier.label, keys);
  for await (const columns of sorted) {
    const { continued, whole, opened } = cutter.cut(scope, columns, plan.bounds(scope, columns));
    if (continued) await open.add(scope, continued);
    if (opened && !open.isEmpty) yield await open.finish(scope);
    if (whole) yield plan.aggregate(scope, whole.columns, whole.bounds);
    if (opened) await open.add(scope, opened);
    scope.reset();
  }
  if (!open.isEmpty) yield await open.finish(scope);
}
