import { clamp, KiB } from "@millrace/core";
import { type IdOrigin, MISSING_ID, numbersOf, type ValueStatistic } from "@millrace/ops";

/** How many of each vocabulary's first entries are counted one by one. */
export const countedRanks = (vocabularies: number): number =>
  clamp(Math.floor((128 * KiB) / vocabularies), 32, 4 * KiB);

/** What a vocabulary made of some values. Its lists end with their last count above 0. */
export type IdUsage = {
  count: number;
  missing: number;
  unseen: number;
  /** By rank, for the first entries. */
  ranks: number[];
  /** Entry k counts the values that need a vocabulary of `2 ** k` entries, and are not in one of half that size. */
  bySize: number[];
};

/** The place of a rank in `bySize`. */
export const sizeClassOf = (rank: number): number => 32 - Math.clz32(rank);

export function addCount(counts: number[], at: number, count: number): void {
  while (counts.length <= at) counts.push(0);
  counts[at] += count;
}

const addCounts = (a: readonly number[], b: readonly number[]): number[] =>
  Array.from({ length: Math.max(a.length, b.length) }, (_, at) => (a[at] ?? 0) + (b[at] ?? 0));

export const mergeUsage = (a: IdUsage, b: IdUsage): IdUsage => ({
  count: a.count + b.count,
  missing: a.missing + b.missing,
  unseen: a.unseen + b.unseen,
  ranks: addCounts(a.ranks, b.ranks),
  bySize: addCounts(a.bySize, b.bySize),
});

export const idUsage = ({ firstId, reservedIds }: IdOrigin, counted: number): ValueStatistic<IdUsage, IdUsage> => ({
  over: "values",
  empty: () => ({ count: 0, missing: 0, unseen: 0, ranks: [], bySize: [] }),
  add(state, { values, weights }, { scope }) {
    const ids = numbersOf(scope, values);
    for (let row = 0; row < ids.length; row++) {
      const weight = weights ? weights[row] : 1;
      const rank = ids[row] - firstId;
      state.count += weight;
      if (values.valid?.[row] === 0 || (reservedIds > MISSING_ID && ids[row] === MISSING_ID)) state.missing += weight;
      else if (rank < 0) state.unseen += weight;
      else {
        addCount(state.bySize, sizeClassOf(rank), weight);
        if (rank < counted) addCount(state.ranks, rank, weight);
      }
    }
    return state;
  },
  merge: mergeUsage,
  finish: (state) => state,
  save: (state) => state,
  load: (saved) => structuredClone(saved) as IdUsage,
});
