import { type DictionaryVector, type FlatVector, type Scope, sumOf, vectorBytes } from "@millrace/core";
import { countEntries, KEY_STEP, rehearseSort, slice, type Weighted } from "@millrace/kernels";
import { blockBytesFor } from "../../exchange/merge.ts";
import type { SpillContext } from "../../exchange/runs.ts";
import { type SortedRows, type SortedRun, sortedPieces, writeSortedRuns } from "../../exchange/sparse-index.ts";
import { KeyCounter } from "./key-counter.ts";
import { bytesPerKey, countLayout, type KeyCounts, mostNewKeys } from "./key-counts.ts";
import { type ListedValues, writeLists } from "./listed-values.ts";
import type { SharedCounts } from "./shared-counts.ts";
import { sumWeights, ValueList } from "./value-list.ts";

/** The part of the budget that the entries of one dictionary may take, should they all be new. */
const ENTRIES_SHARE = 1 / 8;

/** One task's share of a keyed statistic: runs of partial counts, each sorted by key, and any values that were not sorted. */
export interface KeyedPartial {
  readonly runs: readonly SortedRun[];
  readonly lists?: readonly ListedValues[];
  readonly valueCount: number;
  readonly missingCount: number;
}

/** What a task knows of the runs that all the tasks of a statistic will write. */
export interface RunPlan {
  /** About how many values they count together. */
  readonly values: number;
  readonly tasks: number;
  /** The memory in which they will be merged. */
  readonly mergeBytes: number;
  /**
   * For counts that will be merged with other tasks' anyway: a table with this many keys is spilled, unless so many
   * rows repeat them that a large one would pay.
   */
  readonly runKeys?: number;
}

/** A task's counters, which share a budget. When one cannot grow, the largest spills. */
export class KeyCounters implements Disposable {
  readonly all: KeyCounter[] = [];
  readonly #context: SpillContext;
  readonly #budget: number;
  readonly #plan: RunPlan;
  readonly #taskRows: number;
  #bytes = 0;

  constructor(context: SpillContext, budget: number, plan: RunPlan, taskRows: number) {
    this.#plan = plan;
    this.#taskRows = taskRows;
    this.#context = context;
    this.#budget = budget;
  }

  open(shared: SharedCounts): KeyCounter {
    const counter = new KeyCounter(this.#context.arena, shared, this.#taskRows);
    this.all.push(counter);
    this.#bytes += counter.counts.bytes;
    return counter;
  }

  async add(counter: KeyCounter, owner: Scope, keys: Weighted, inputs: readonly FlatVector[] = []): Promise<void> {
    const { values, weights } = keys;
    using scope = owner.fork();
    const stepKeys = mostNewKeys(counter.request.statistic);
    const shareBytes = this.#budget / this.all.length;
    for (let done = 0; done < values.length; ) {
      const rest = (vector: FlatVector) => slice(scope, vector, done, values.length);
      const left = { values: rest(values), weights: weights?.subarray(done) ?? null };
      // Weighted keys are a dictionary's entries, which are distinct. Plain rows may be mostly repeats.
      const newKeys = Math.min(left.values.length, weights ? Number.POSITIVE_INFINITY : 8 * KEY_STEP, stepKeys);
      if (counter.wantsRanks)
        this.#tracking(counter, () => counter.listIfDistinct(scope, this.#context.tuning, left, shareBytes));
      for (;;) {
        if (keys.isFinal) this.#tracking(counter, () => counter.stopHashing());
        if (this.#makeRoom(counter, left.values, newKeys)) break;
        await this.spill([this.#largest(counter)]);
      }
      const added = this.#tracking(counter, () => counter.counts.add(scope, left, inputs.map(rest)));
      counter.missingCount += added.missing;
      counter.valueCount += sumWeights(scope, left, added.rows) - added.missing;
      done += added.rows;
      scope.reset();
    }
    if (!counter.wantsRanks) rehearseSort(scope.arena, values, counter.counts.size);
    const { runKeys } = this.#plan;
    if (runKeys && !keys.isFinal && counter.isDueToSpill(runKeys)) await this.spill([counter]);
  }

  /** Adds rows with measures, hashing each entry of their dictionary once. False if that would not pay, or not fit. */
  tryToAddByEntries(counter: KeyCounter, owner: Scope, keys: DictionaryVector, inputs: readonly FlatVector[]): boolean {
    const { entries } = keys.dictionary;
    const mostBytes = vectorBytes(entries) + entries.length * bytesPerKey(counter.request.statistic);
    if (2 * entries.length > keys.length || mostBytes > this.#budget * ENTRIES_SHARE) return false;
    using scope = owner.fork();
    const used = countEntries(scope, keys);
    if (!this.#makeRoom(counter, used.values, used.values.length)) return false;
    const counts = counter.counts as KeyCounts;
    const missing = this.#tracking(counter, () => counts.addByEntries(scope, keys, used, inputs));
    counter.missingCount += missing;
    counter.valueCount += keys.length - missing;
    return true;
  }

  /** Writes what the counters hold, and empties them. */
  async spill(counters: readonly KeyCounter[]): Promise<void> {
    const holding = () => counters.filter(({ counts }) => counts.size > 0);
    await this.#spillLists(holding());
    await this.#spillSorted(holding());
    this.#bytes = sumOf(this.all, ({ counts }) => counts.bytes);
  }

  [Symbol.dispose](): void {
    for (const { counts } of this.all) counts[Symbol.dispose]();
  }

  async #spillLists(held: readonly KeyCounter[]): Promise<void> {
    const lists = held.flatMap((counter) => {
      const list = counter.narrowableList();
      return list ? { ...list, counter } : [];
    });
    if (lists.length === 0) return;
    for (const [at, written] of (await writeLists(this.#context, lists)).entries()) {
      lists[at].counter.lists.push(written);
      lists[at].counter.restart();
    }
  }

  /** The runs share one object. */
  async #spillSorted(held: readonly KeyCounter[]): Promise<void> {
    if (held.length === 0) return;
    const context = this.#context;
    const { values, tasks, mergeBytes } = this.#plan;
    using scope = context.arena.open("sorting counts");
    const destinations: SortedRun[][] = [];
    function* sorted(): Generator<SortedRows> {
      for (const counter of held) {
        const sealed = counter.seal();
        const rows = sealed[0].length;
        const isList = counter.counts instanceof ValueList;
        // The other runs are taken to be like this one, but for a last, short one from each task.
        const runs = values / Math.max(rows, counter.heldCount) + tasks;
        const blockBytes = blockBytesFor(mergeBytes, runs);
        for (const member of counter.members) {
          const layout = countLayout(member.request.statistic);
          const columns = member.columns.map((at) => sealed[at]);
          const pieces = isList
            ? [{ layout, rows, batches: [{ rows, columns }], blockBytes }]
            : sortedPieces(scope, layout, columns, blockBytes);
          for (const piece of pieces) {
            destinations.push(member.runs);
            yield piece;
          }
        }
        counter.restart();
      }
    }
    for (const [at, run] of (await writeSortedRuns(context, sorted())).entries()) destinations[at].push(run);
  }

  /** Does something that may change what a counter holds. */
  #tracking<Result>(counter: KeyCounter, change: () => Result): Result {
    const { bytes } = counter.counts;
    const result = change();
    this.#bytes += counter.counts.bytes - bytes;
    return result;
  }

  #largest(wanting: KeyCounter): KeyCounter {
    return this.all.reduce((a, b) => (b.counts.size > 0 && b.counts.bytes > a.counts.bytes ? b : a), wanting);
  }

  #makeRoom(counter: KeyCounter, keys: FlatVector, newKeys: number): boolean {
    const { counts } = counter;
    const others = this.#bytes - counts.bytes;
    // An empty table always takes its first keys, which for many tables of large states would add up past any budget.
    if (counts.size === 0 && others > this.#budget && this.#largest(counter) !== counter) return false;
    const fits = counter.makeRoom(keys, newKeys, this.#budget - others, this.#plan.runKeys);
    this.#bytes = others + counts.bytes;
    return fits;
  }
}
