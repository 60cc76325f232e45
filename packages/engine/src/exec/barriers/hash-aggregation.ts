import { KiB, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { longestScalar, slice } from "@millrace/kernels";
import { type BarrierPlan, PartialGroups } from "@millrace/ops";
import { blockBytesFor, type MergeLayout } from "../../exchange/merge.ts";
import { removeRuns } from "../../exchange/runs.ts";
import { type SortedRun, sortedPieces, writeSortedRuns } from "../../exchange/sparse-index.ts";
import { rowsOf } from "../../table/stored-table.ts";
import type { TaskContext } from "../context.ts";
import { type GroupCount, hashingPays, isPromising } from "../hashing-pays.ts";
import { readSlots, type TaskRows } from "../pipeline/pipeline-reader.ts";
import { HashedGroups } from "./hashed-groups.ts";

/** After this many rows, the number of groups so far says how many there will be. */
const PROBE_ROWS = 64 * KiB;
/** A task that meets a longer value sorts its rows instead: each pick may hold that value, and a merge copies them all. */
const MOST_PICKED_BYTES = 16 * KiB;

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

  /** False if there are so many groups that sorting the rows would be faster, or a picked value is long. */
  async add(scope: Scope, columns: readonly Vector[]): Promise<boolean> {
    const isLong = (input: number) => longestScalar(scope, columns[input]) > MOST_PICKED_BYTES;
    if (this.#partial.picks.some(({ inputs }) => inputs.some(isLong))) return false;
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
  for await (const { scope, columns } of readSlots(context, rows, plan.inputs)) {
    if (await aggregator.add(scope, plan.admit(scope, columns))) continue;
    await removeRuns(context, aggregator.runs);
    return undefined;
  }
  await aggregator.spill();
  return aggregator.runs;
}
