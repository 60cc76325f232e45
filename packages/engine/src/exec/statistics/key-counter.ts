import {
  type Arena,
  arrayTypeOf,
  type DictionaryVector,
  type FixedVector,
  type FlatVector,
  isFloat,
  KiB,
  quote,
  type Scope,
  sumOf,
  vectorBytes,
} from "@millrace/core";
import {
  address,
  countEntries,
  hasRoomToSort,
  KEY_STEP,
  kernelsOf,
  rehearseSort,
  slice,
  type Weighted,
} from "@millrace/kernels";
import { type KeyedRequest, ranksOf } from "@millrace/ops";
import { blockBytesFor } from "../../exchange/merge.ts";
import type { SpillContext } from "../../exchange/runs.ts";
import { type SortedRows, type SortedRun, sortedPieces, writeSortedRuns } from "../../exchange/sparse-index.ts";
import type { Tuning } from "../../runtime/tuning.ts";
import { type GroupCount, hashingPays } from "../hashing-pays.ts";
import { DistinctCounts } from "./distinct-counts.ts";
import { bytesPerKey, countLayout, KeyCounts, mostNewKeys } from "./key-counts.ts";
import { type ListedValues, type NarrowableList, writeLists } from "./listed-values.ts";
import { RankedList } from "./ranked-list.ts";
import { ValueList } from "./value-list.ts";

/** A smaller table stays in the processor's cache. */
const LEAST_LISTED_KEYS = 16 * KiB;
/** With fewer strings for each distinct one, sorting them all takes less time than hashing them first. */
const LEAST_HASHED_REPEATS = 1.25;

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

type Counts = KeyCounts | ValueList | DistinctCounts;

export class KeyCounter {
  readonly request: KeyedRequest;
  counts: Counts;
  readonly runs: SortedRun[] = [];
  readonly lists: ListedValues[] = [];
  valueCount = 0;
  missingCount = 0;
  readonly wantsRanks: boolean;
  readonly #arena: Arena;
  /** The values that had been counted at the last spill. */
  #spilledCount = 0;
  #earlier: GroupCount = { rows: 1, groups: 1 };
  #mayGrow = false;
  #quantiles: number | undefined;
  #sealed: FlatVector[] | undefined;

  constructor(arena: Arena, request: KeyedRequest) {
    this.request = request;
    this.wantsRanks = ranksOf(request.statistic, 0) !== undefined;
    this.#arena = arena;
    this.counts = this.#openTable();
  }

  get hasSpilled(): boolean {
    return this.runs.length + this.lists.length > 0;
  }

  /** The values that it has counted since the last spill. */
  get heldCount(): number {
    return this.valueCount - this.#spilledCount;
  }

  /**
   * Whether to spill now, while the keys are few enough to be probed and sorted in the processor's cache. That pays
   * only for strings, each of which would otherwise miss the cache several times.
   */
  isDueToSpill(runKeys: number, taskRows: number): boolean {
    if (this.#mayGrow || !this.#countsStrings) return false;
    const now = { rows: this.heldCount, groups: this.counts.size };
    if (this.counts instanceof ValueList) return now.groups >= runKeys;
    if (now.groups > 0 && now.groups <= runKeys / 2) this.#earlier = now;
    if (now.groups < runKeys) return false;
    this.#mayGrow = hashingPays(this.#earlier, now, taskRows * this.request.inputs.length, Number.POSITIVE_INFINITY);
    return !this.#mayGrow;
  }

  /** The keys and counts that it holds, in order if they were listed. Nothing more can be added before `restart`. */
  seal(): FlatVector[] {
    this.#sealed ??= this.counts.seal();
    return this.#sealed;
  }

  /** As `seal`, but perhaps only those that the statistic will look at. Nothing may have been spilled. */
  sealWhole(): FlatVector[] {
    const { counts } = this;
    return counts instanceof RankedList
      ? counts.sealAround(ranksOf(this.request.statistic, this.valueCount)!)
      : this.seal();
  }

  /** Whether there is room to put all the counts in order at once. It seals them. */
  fitsOneSort(): boolean {
    return this.counts instanceof ValueList || hasRoomToSort(this.#arena, this.seal()[0].length);
  }

  /** Its values, if they can be spilled without being sorted. */
  narrowableList(): NarrowableList | undefined {
    const list = this.counts;
    if (!(list instanceof RankedList)) return undefined;
    this.#quantiles ??= countQuantiles(this.request);
    const scale = list.scaleThatNarrows(this.#quantiles);
    return scale && { list, scale };
  }

  /** Drops the counts, once they are spilled. Strings, or values to be ranked, that hardly repeated are listed next. */
  restart(): void {
    const wereDistinct = () => this.heldCount < LEAST_HASHED_REPEATS * this.seal()[0].length;
    const isRanked = this.counts instanceof RankedList || (this.wantsRanks && wereDistinct());
    const isListed = isRanked || (this.#countsStrings && wereDistinct());
    this.counts[Symbol.dispose]();
    const List = isRanked ? RankedList : ValueList;
    this.counts = isListed ? new List(this.#arena, valuesName(this.request)) : this.#openTable();
    this.#spilledCount = this.valueCount;
    this.#sealed = undefined;
  }

  get #countsStrings(): boolean {
    const { keyType, measures } = this.request.statistic;
    return !arrayTypeOf(keyType) && measures.length === 0;
  }

  #openTable(): KeyCounts {
    return new KeyCounts(this.#arena, `the counts of ${quote(this.request.name)}`, this.request.statistic);
  }
}

/** Among so many values, two ranks are neighbours only if they belong to one quantile. */
const countQuantiles = ({ statistic }: KeyedRequest): number =>
  ranksOf(statistic, 2 ** 40)!.filter((rank, at, ranks) => rank - 1 !== ranks[at - 1]).length;

/** Whether a table of counts gains too little on values of which it has seen `rows`, and found `keys` distinct. */
export const hardlyRepeat = (rows: number, keys: number, { tableBytes }: Tuning): boolean =>
  keys >= Math.min(LEAST_LISTED_KEYS, (tableBytes ?? Number.POSITIVE_INFINITY) / 64) && rows < 4 * keys;

const valuesName = ({ name }: KeyedRequest): string => `the values of ${quote(name)}`;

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

  open(request: KeyedRequest): KeyCounter {
    const counter = new KeyCounter(this.#context.arena, request);
    this.all.push(counter);
    this.#bytes += counter.counts.bytes;
    return counter;
  }

  async add(counter: KeyCounter, owner: Scope, keys: Weighted, inputs: readonly FlatVector[] = []): Promise<void> {
    const { values, weights } = keys;
    using scope = owner.fork();
    const stepKeys = mostNewKeys(counter.request.statistic);
    for (let done = 0; done < values.length; ) {
      const rest = (vector: FlatVector) => slice(scope, vector, done, values.length);
      const left = { values: rest(values), weights: weights?.subarray(done) ?? null };
      // Weighted keys are a dictionary's entries, which are distinct. Plain rows may be mostly repeats.
      const newKeys = Math.min(left.values.length, weights ? Number.POSITIVE_INFINITY : 8 * KEY_STEP, stepKeys);
      for (;;) {
        if (keys.isFinal) this.#stopHashing(counter);
        if (this.#makeRoom(counter, left.values, newKeys)) break;
        await this.spill([this.#largest(counter)]);
      }
      const { bytes } = counter.counts;
      const added = counter.counts.add(scope, left, inputs.map(rest));
      this.#bytes += counter.counts.bytes - bytes;
      const weight = left.weights ? kernelsOf(scope).sumWeights(address(scope, left.weights), added.rows) : added.rows;
      counter.missingCount += added.missing;
      counter.valueCount += weight - added.missing;
      done += added.rows;
      scope.reset();
    }
    if (counter.wantsRanks) this.#listIfDistinct(counter, scope);
    else rehearseSort(scope.arena, values, counter.counts.size);
    const { runKeys } = this.#plan;
    if (runKeys && !keys.isFinal && counter.isDueToSpill(runKeys, this.#taskRows)) await this.spill([counter]);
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
    const { bytes } = counts;
    const missing = counts.addByEntries(scope, keys, used, inputs);
    this.#bytes += counts.bytes - bytes;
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
    const owners: KeyCounter[] = [];
    function* sorted(): Generator<SortedRows> {
      for (const counter of held) {
        const layout = countLayout(counter.request.statistic);
        const columns = counter.seal();
        const rows = columns[0].length;
        const isList = counter.counts instanceof ValueList;
        // The other runs are taken to be like this one, but for a last, short one from each task.
        const runs = values / Math.max(rows, counter.heldCount) + tasks;
        const blockBytes = blockBytesFor(mergeBytes, runs);
        const pieces = isList
          ? [{ layout, rows, batches: [{ rows, columns }], blockBytes }]
          : sortedPieces(scope, layout, columns, blockBytes);
        for (const piece of pieces) {
          owners.push(counter);
          yield piece;
        }
        counter.restart();
      }
    }
    for (const [at, run] of (await writeSortedRuns(context, sorted())).entries()) owners[at].runs.push(run);
  }

  /** Floats are still hashed, since two with different bits may be one key. */
  #stopHashing(counter: KeyCounter): void {
    const { counts, request } = counter;
    if (!(counts instanceof KeyCounts) || counts.size > 0 || isFloat(request.statistic.keyType)) return;
    this.#bytes -= counts.bytes;
    counts[Symbol.dispose]();
    counter.counts = new DistinctCounts(this.#context.arena, `the counts of ${quote(request.name)}`);
  }

  /** For a statistic that wants only some ranks: moves the counts into a list, if its values hardly repeat. */
  #listIfDistinct(counter: KeyCounter, scope: Scope): void {
    const { counts: held, heldCount } = counter;
    if (!(held instanceof KeyCounts) || !hardlyRepeat(heldCount, held.size, this.#context.tuning)) return;
    using table = held;
    const list = new RankedList(this.#context.arena, valuesName(counter.request));
    this.#bytes -= table.bytes;
    const [keys, counts] = table.seal();
    const weights = scope.allocate(Uint32Array, keys.length);
    weights.set((counts as FixedVector<Float64Array>).values);
    counter.counts = list;
    for (let done = 0; done < keys.length; )
      done += list.add(scope, { values: slice(scope, keys, done, keys.length), weights: weights.subarray(done) }).rows;
    this.#bytes += list.bytes;
  }

  #largest(wanting: KeyCounter): KeyCounter {
    return this.all.reduce((a, b) => (b.counts.size > 0 && b.counts.bytes > a.counts.bytes ? b : a), wanting);
  }

  #makeRoom({ counts }: KeyCounter, keys: FlatVector, newKeys: number): boolean {
    const others = this.#bytes - counts.bytes;
    const fits = counts.makeRoom(keys, newKeys, this.#budget - others);
    this.#bytes = others + counts.bytes;
    return fits;
  }
}
