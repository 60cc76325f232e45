import { type IdOrigin, MISSING_ID, numbersOf, type ValueStatistic } from "@millrace/ops";
import { addCount, addCounts, type Counts } from "./distribution.ts";

/** How many of a vocabulary's first entries are counted one by one. */
export const COUNTED_RANKS = 32;

/** What a vocabulary made of some values. */
export type IdUsage = {
  count: number;
  missing: number;
  unseen: number;
  /** By rank, for the first entries. */
  ranks: Counts;
  /** Entry k counts the values that need a vocabulary of `2 ** k` entries, and are not in one of half that size. */
  bySize: Counts;
};

/** The key of a rank in `bySize`. */
export const sizeClassOf = (rank: number): number => 32 - Math.clz32(rank);

export const mergeUsage = (a: IdUsage, b: IdUsage): IdUsage => ({
  count: a.count + b.count,
  missing: a.missing + b.missing,
  unseen: a.unseen + b.unseen,
  ranks: addCounts({ ...a.ranks }, b.ranks),
  bySize: addCounts({ ...a.bySize }, b.bySize),
});

export const idUsage = ({ firstId, reservedIds }: IdOrigin): ValueStatistic<IdUsage, IdUsage> => ({
  over: "values",
  empty: () => ({ count: 0, missing: 0, unseen: 0, ranks: {}, bySize: {} }),
  add(state, { values, weights }, { scope }) {
    const ids = numbersOf(scope, values);
    const [ranks, bySize] = [new Float64Array(COUNTED_RANKS), new Float64Array(33)];
    for (let row = 0; row < ids.length; row++) {
      const weight = weights ? weights[row] : 1;
      const rank = ids[row] - firstId;
      state.count += weight;
      if (values.valid?.[row] === 0 || (reservedIds > MISSING_ID && ids[row] === MISSING_ID)) state.missing += weight;
      else if (rank < 0) state.unseen += weight;
      else {
        bySize[sizeClassOf(rank)] += weight;
        if (rank < COUNTED_RANKS) ranks[rank] += weight;
      }
    }
    for (const [rank, count] of ranks.entries()) addCount(state.ranks, rank, count);
    for (const [size, count] of bySize.entries()) addCount(state.bySize, size, count);
    return state;
  },
  merge: mergeUsage,
  finish: (state) => state,
  save: (state) => state,
  load: (saved) => structuredClone(saved) as IdUsage,
});
