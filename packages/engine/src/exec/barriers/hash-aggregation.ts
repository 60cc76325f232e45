import { type Arena, arrayTypeOf, clamp, KiB, MiB, type Scope, sumOf, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { type AddRows, GroupPartitions, GroupStates, GroupTable, slice } from "@millrace/kernels";
import { type BarrierPlan, PartialGroups } from "@millrace/ops";
import { blockBytesFor, type MergeLayout } from "../../exchange/merge.ts";
import { rowsPerBytes } from "../../exchange/runs.ts";
import { type SortedRun, sortedPieces, writeSortedRuns } from "../../exchange/sparse-index.ts";
import { rowsOf } from "../../table/stored-table.ts";
import type { TaskContext } from "../context.ts";
import { type GroupCount, hashingPays, isPromising } from "../hashing-pays.ts";
import { readSlots, type TaskRows } from "../pipeline/pipeline-reader.ts";

/** With fewer rows at a time, each accumulator would find its states pushed out of the cache by the others'. */
const STEP_ROWS = 256 * KiB;
/** About what numbering a row takes while its step lasts. */
const STEP_ROW_BYTES = 64;
/** The part of the task's grant that one step may add to its groups. */
const STEP_SHARE = 1 / 16;
/** The part for keys' dictionaries. One that filled the grant would cause a spill, and be numbered again, at every step. */
const DICTIONARY_SHARE = 1 / 2;
/** After this many rows, the number of groups so far says how many there will be. */
const PROBE_ROWS = 64 * KiB;
/** States that take more than this miss the processor's cache, so their rows are partitioned first. */
const CACHED_STATE_BYTES = 2 * MiB;
/** The most rows that wait in those partitions, and the part of the grant that they may take. */
const WAITING = { rows: MiB, share: 1 / 4 };

export function partialLayout(partial: PartialGroups): MergeLayout {
  return {
    types: partial.types,
    keys: partial.keyInputs.map((_, column) => ({ column })),
    *combine(scope, rows): Generator<Batch> {
      const columns = partial.merge(scope, rows);
      yield { rows: columns[0].length, columns };
    },
  };
}

/** The states of the groups of some rows, in memory. */
class HashedGroups implements Disposable {
  rows = 0;
  readonly #partial: PartialGroups;
  readonly #table: GroupTable;
  readonly #scope: Scope;
  readonly #states: readonly GroupStates[];
  readonly #stateBytes: number;
  /** The columns that the accumulators read, each once. */
  readonly #inputs: readonly number[];
  #partitions: GroupPartitions | undefined;

  constructor(arena: Arena, owner: string, partial: PartialGroups) {
    this.#partial = partial;
    this.#table = new GroupTable(arena, owner, partial.types.slice(0, partial.keyInputs.length));
    this.#scope = arena.open(owner);
    this.#states = partial.states.map(({ accumulator }) => new GroupStates(this.#scope, accumulator));
    this.#stateBytes = sumOf(partial.states, ({ accumulator }) => accumulator.stateBytes);
    this.#inputs = [...new Set(partial.states.map(({ input }) => input))];
  }

  get size(): number {
    return this.#table.size;
  }

  /** What the groups so far need, which is less than is held once the states have room to spare. */
  get bytes(): number {
    return this.#table.bytes + this.size * this.#stateBytes + (this.#partitions?.bytes ?? 0);
  }

  /** The rows to add at a time, so that even if each is a new group, they take a small part of the budget. */
  stepRows(columns: readonly Vector[], budget: number): number {
    const keys = this.#partial.keyInputs.map((at) => columns[at]);
    const keyRows = keys.some(({ type }) => !arrayTypeOf(type)) ? rowsPerBytes(keys, budget * STEP_SHARE) : STEP_ROWS;
    return Math.min(STEP_ROWS, keyRows, Math.ceil((budget * STEP_SHARE) / (STEP_ROW_BYTES + this.#stateBytes)));
  }

  add(scope: Scope, columns: readonly Vector[], budget: number): void {
    const groups = this.#table.intern(
      scope,
      this.#partial.keyInputs.map((at) => columns[at]),
      budget * DICTIONARY_SHARE,
    );
    const room = Math.floor(clamp(budget / this.bytes, 1, 3) * this.size);
    for (const states of this.#states) states.reserve(this.size, room);
    const inputs = this.#inputs.map((at) => columns[at]);
    this.#partitions ??= this.#partitionsFor(inputs, budget);
    if (this.#partitions) this.#partitions.add(scope, this.size, groups, inputs);
    else this.#accumulate(scope, groups, inputs);
    this.rows += groups.length;
  }

  /** A row for each group, in no order. Nothing more can be added. */
  seal(): Vector[] {
    this.#partitions?.flush();
    this.#partitions?.[Symbol.dispose]();
    const packed = this.#partial.states.map(({ accumulator }, at) =>
      accumulator.pack(this.#scope, this.#states[at].first(this.size)),
    );
    return [...this.#table.seal(this.#scope), ...packed];
  }

  [Symbol.dispose](): void {
    this.#table[Symbol.dispose]();
    this.#scope[Symbol.dispose]();
    this.#partitions?.[Symbol.dispose]();
  }

  readonly #accumulate: AddRows = (scope, groups, inputs, range) => {
    for (const [at, { accumulator, input }] of this.#partial.states.entries()) {
      if (range) this.#states[at].prefetch(...range);
      accumulator.add(scope, this.#states[at].all, groups, [inputs[this.#inputs.indexOf(input)]]);
    }
  };

  /** They pay once there are many rows and most repeat a group, unless they take room that groups need. */
  #partitionsFor(inputs: readonly Vector[], budget: number): GroupPartitions | undefined {
    const types = inputs.map(({ type }) => type);
    const rowBytes = GroupPartitions.rowBytes(types);
    const isSettled = this.rows >= Math.max(4 * PROBE_ROWS, 2 * this.size) && this.bytes < budget / 2;
    if (!rowBytes || !isSettled || this.size * this.#stateBytes <= CACHED_STATE_BYTES) return undefined;
    const rows = Math.min(WAITING.rows, (budget * WAITING.share) / rowBytes);
    return new GroupPartitions(this.#scope.arena, this.#scope.owner, types, rows, this.#accumulate);
  }
}

/** Aggregates one task's rows within a budget, and writes a sorted run of groups whenever that is used up. */
class HashAggregator implements Disposable {
  readonly runs: SortedRun[] = [];
  readonly #context: TaskContext;
  readonly #plan: BarrierPlan;
  readonly #partial: PartialGroups;
  readonly #taskRows: number;
  readonly #mergeBytes: number;
  #groups: HashedGroups;
  #isProbing: boolean;
  #probeRows = PROBE_ROWS;
  /** The last count in the first half of the probe. */
  #earlier: GroupCount = { rows: 1, groups: 1 };

  constructor(context: TaskContext, plan: BarrierPlan, taskRows: number, mergeBytes: number) {
    this.#mergeBytes = mergeBytes;
    this.#context = context;
    this.#plan = plan;
    this.#partial = PartialGroups.of(plan)!;
    this.#taskRows = taskRows;
    this.#groups = this.#open();
    this.#isProbing = context.tuning.byHash === undefined;
  }

  /** False if there are so many groups that sorting the rows would be faster. */
  async add(scope: Scope, columns: readonly Vector[]): Promise<boolean> {
    const budget = this.#context.memory.reserve("counts");
    for (let start = 0; start < columns[0].length; ) {
      start = this.#addUntilFull(scope, columns, start, budget);
      const { rows, size, bytes } = this.#groups;
      if (this.#isProbing && (rows >= this.#probeRows || bytes > budget)) {
        const now = { rows, groups: size };
        const outlook = [this.#earlier, now, this.#taskRows, (size * budget) / bytes] as const;
        if (hashingPays(...outlook)) this.#isProbing = false;
        else if (bytes <= budget && isPromising(...outlook)) [this.#earlier, this.#probeRows] = [now, 2 * rows];
        else return false;
      }
      if (bytes > budget) await this.spill();
    }
    return true;
  }

  async spill(): Promise<void> {
    if (this.#groups.size === 0) return;
    {
      using groups = this.#groups;
      using scope = this.#context.arena.open(this.#plan.barrier.label);
      // A merge's rounds are no larger than its runs' blocks, and each round has a cost for every aggregate.
      const blockBytes = blockBytesFor(this.#mergeBytes, Math.max(this.runs.length + 1, this.#taskRows / groups.rows));
      const pieces = sortedPieces(scope, partialLayout(this.#partial), groups.seal(), blockBytes);
      this.runs.push(...(await writeSortedRuns(this.#context, pieces)));
    }
    this.#groups = this.#open();
  }

  [Symbol.dispose](): void {
    this.#groups[Symbol.dispose]();
  }

  #open(): HashedGroups {
    return new HashedGroups(this.#context.arena, this.#plan.barrier.label, this.#partial);
  }

  /** Gives the row that it stopped at. It also stops when the probe is due. */
  #addUntilFull(owner: Scope, columns: readonly Vector[], first: number, budget: number): number {
    using scope = owner.fork();
    const [groups, { length }] = [this.#groups, columns[0]];
    const step = Math.min(groups.stepRows(columns, budget), this.#isProbing ? PROBE_ROWS / 4 : length);
    let start = first;
    do {
      const end = Math.min(length, start + step);
      groups.add(
        scope,
        columns.map((column) => slice(scope, column, start, end)),
        budget,
      );
      scope.reset();
      start = end;
      if (this.#isProbing && groups.rows <= PROBE_ROWS / 2) this.#earlier = { rows: groups.rows, groups: groups.size };
    } while (start < length && groups.bytes <= budget && !(this.#isProbing && groups.rows >= this.#probeRows));
    return start;
  }
}

/** Aggregates some rows by hash, and writes their groups as runs to merge in `mergeBytes`. It gives none if that does not pay. */
export async function aggregateByHash(context: TaskContext, plan: BarrierPlan, rows: TaskRows, mergeBytes: number) {
  using aggregator = new HashAggregator(context, plan, rowsOf(rows.slices), mergeBytes);
  for await (const { scope, columns } of readSlots(context, rows, plan.inputs))
    if (!(await aggregator.add(scope, plan.admit(scope, columns)))) return undefined;
  await aggregator.spill();
  return aggregator.runs;
}
