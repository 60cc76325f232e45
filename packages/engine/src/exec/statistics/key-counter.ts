import {
  type Arena,
  arrayTypeOf,
  type FixedVector,
  type FlatVector,
  isFloat,
  KiB,
  quote,
  type Scope,
} from "@millrace/core";
import { countValid, hasRoomToSort, slice, type Weighted } from "@millrace/kernels";
import type { KeyedRequest } from "@millrace/ops";
import type { SortedRun } from "../../exchange/sparse-index.ts";
import type { Tuning } from "../../runtime/tuning.ts";
import { drawsOnFewerThan, type GroupCount, hashingPays } from "../hashing-pays.ts";
import { DistinctCounts } from "./distinct-counts.ts";
import { KeyCounts } from "./key-counts.ts";
import { KeyForecast } from "./key-forecast.ts";
import { countQuantiles, type ListedValues, type NarrowableList, ranksOf, valuesName } from "./listed-values.ts";
import { RankedList } from "./ranked-list.ts";
import type { CountedFor, SharedCounts } from "./shared-counts.ts";
import { LISTED_FLOAT_BYTES, sumWeights, ValueList } from "./value-list.ts";

/** A smaller table stays in the processor's cache. */
const LEAST_LISTED_KEYS = 16 * KiB;
/** So few floats take less time to list and narrow down than to hash until it shows whether they repeat. */
const MOST_UNTRIED_FLOATS = 128 * KiB;
/** With fewer strings for each distinct one, sorting them all takes less time than hashing them first. */
const LEAST_HASHED_REPEATS = 1.25;

type Counts = KeyCounts | ValueList | DistinctCounts;

const countsName = ({ name }: KeyedRequest): string => `the counts of ${quote(name)}`;

/** Whether a table of counts gains too little on values of which it has seen `rows`, and found `keys` distinct. */
const hardlyRepeat = (rows: number, keys: number, { tableBytes }: Tuning): boolean =>
  keys >= Math.min(LEAST_LISTED_KEYS, (tableBytes ?? Number.POSITIVE_INFINITY) / 64) && rows < 4 * keys;

/** One task's counts of one key, in whichever form suits the values that it has seen. */
export class KeyCounter {
  readonly request: KeyedRequest;
  counts: Counts;
  /** The statistics that it counts for, each with the runs that have been spilled. */
  readonly members: readonly (CountedFor & { readonly runs: SortedRun[] })[];
  readonly lists: ListedValues[] = [];
  valueCount = 0;
  missingCount = 0;
  readonly wantsRanks: boolean;
  readonly #arena: Arena;
  /** The values that had been counted at the last spill. */
  #spilledCount = 0;
  /** Lists may have any number more. */
  readonly #taskValues: number;
  #forecast: KeyForecast;
  /** The values, missing or not, that it had been given at the last spill. */
  #spilledValues = 0;
  #earlier: GroupCount = { rows: 1, groups: 1 };
  #mayGrow = false;
  #quantiles: number | undefined;
  #sealed: FlatVector[] | undefined;

  constructor(arena: Arena, { request, members }: SharedCounts, taskRows: number) {
    this.request = request;
    this.members = members.map((member) => ({ ...member, runs: [] }));
    this.#taskValues = taskRows * (request.statistic.measures.length > 0 ? 1 : request.inputs.length);
    this.#forecast = new KeyForecast(this.#taskValues);
    this.wantsRanks = ranksOf(request.statistic, 0) !== undefined;
    this.#arena = arena;
    this.counts = this.#openTable();
  }

  get hasSpilled(): boolean {
    return this.members[0].runs.length + this.lists.length > 0;
  }

  /** The values that it has counted since the last spill. */
  get heldCount(): number {
    return this.valueCount - this.#spilledCount;
  }

  /** As `KeyCounts.makeRoom`. Given `runKeys`, it will be asked whether it `isDueToSpill` with that many. */
  makeRoom(keys: FlatVector, newKeys: number, mostBytes: number, runKeys = 0): boolean {
    const { counts } = this;
    if (!(counts instanceof KeyCounts)) return counts.makeRoom(keys, newKeys, mostBytes);
    this.#forecast.note({ rows: this.valueCount + this.missingCount - this.#spilledValues, groups: counts.size });
    const maySpill = this.#missesCacheOften && !this.#mayGrow && counts.size < 2 * runKeys;
    return counts.makeRoom(keys, newKeys, mostBytes, () => (maySpill ? undefined : this.#forecast.growth));
  }

  /** Whether to spill now, while the keys are few enough to be probed and sorted in the processor's cache. */
  isDueToSpill(runKeys: number): boolean {
    if (this.#mayGrow || !this.#missesCacheOften) return false;
    const now = { rows: this.heldCount, groups: this.counts.size };
    if (this.counts instanceof ValueList) return now.groups >= runKeys;
    if (now.groups > 0 && now.groups <= runKeys / 2) this.#earlier = now;
    if (now.groups < runKeys) return false;
    // States take much longer to merge than counts, so far fewer repeats make a large table of them pay.
    this.#mayGrow = this.#countsStrings
      ? hashingPays(this.#earlier, now, this.#taskValues, Number.POSITIVE_INFINITY)
      : drawsOnFewerThan(now, this.#taskValues);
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
    this.#quantiles ??= countQuantiles(this.request.statistic);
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
    this.#spilledValues = this.valueCount + this.missingCount;
    this.#forecast = new KeyForecast(this.#taskValues - this.#spilledValues);
    this.#sealed = undefined;
  }

  /** For keys that will each come once. Floats are still hashed, since two with different bits may be one key. */
  stopHashing(): void {
    const { counts, request } = this;
    if (!(counts instanceof KeyCounts) || counts.size > 0 || isFloat(request.statistic.keyType)) return;
    counts[Symbol.dispose]();
    this.counts = new DistinctCounts(this.#arena, countsName(request));
  }

  /**
   * For a statistic that wants only some ranks: moves the counts into a list, if its values hardly repeat, or are a few
   * floats that fit in `shareBytes`. If nothing is counted yet and `next` is a dictionary's entries, their weights decide,
   * so that they need not be hashed.
   */
  listIfDistinct(scope: Scope, tuning: Tuning, next: Weighted, shareBytes: number): void {
    if (!(this.counts instanceof KeyCounts)) return;
    const entries = next.weights && this.counts.size === 0 ? next : undefined;
    const rows = entries ? sumWeights(scope, entries) : this.heldCount;
    const areFew = this.valueCount === 0 && this.#startsFewFloats(scope, next, shareBytes);
    if (!areFew && !hardlyRepeat(rows, entries?.values.length ?? this.counts.size, tuning)) return;
    using table = this.counts;
    const list = new RankedList(this.#arena, valuesName(this.request));
    const [keys, counts] = table.seal();
    const weights = scope.allocate(Uint32Array, keys.length);
    weights.set((counts as FixedVector<Float64Array>).values);
    this.counts = list;
    for (let done = 0; done < keys.length; )
      done += list.add(scope, { values: slice(scope, keys, done, keys.length), weights: weights.subarray(done) }).rows;
  }

  /** Whether these plain values start a list that is short, not empty, and sure to fit. */
  #startsFewFloats(scope: Scope, { values, weights }: Weighted, shareBytes: number): boolean {
    const most = Math.min(MOST_UNTRIED_FLOATS, shareBytes / LISTED_FLOAT_BYTES);
    if (weights || this.#taskValues > most || !this.request.inputs.every(({ type }) => isFloat(type))) return false;
    return !values.valid || countValid(scope, values.valid) > 0;
  }

  get #countsStrings(): boolean {
    const { keyType, measures } = this.request.statistic;
    return !arrayTypeOf(keyType) && measures.length === 0;
  }

  /** Whether a key of a large table would miss the cache several times: for its bytes, or for its measures. */
  get #missesCacheOften(): boolean {
    const { keyType, measures } = this.request.statistic;
    return !arrayTypeOf(keyType) || measures.length > 0;
  }

  #openTable(): KeyCounts {
    return new KeyCounts(this.#arena, countsName(this.request), this.request.statistic);
  }
}
