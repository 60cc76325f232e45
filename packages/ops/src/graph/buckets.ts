import type { Column, Slot } from "./nodes.ts";
import { originOf } from "./origin.ts";

/** Ids that stand for many values each, so that there is no way back from them. */
export type Buckets =
  | { readonly kind: "hash"; readonly count: number }
  /** Id n is for the values that reach n of the boundaries. */
  | { readonly kind: "ranges"; readonly boundaries: readonly (number | bigint)[] };

const recorded = new WeakMap<Slot, Buckets>();

/** Records what the ids of an operator's output stand for, and returns it. */
export function withBuckets(column: Column, buckets: Buckets): Column {
  recorded.set(column.slot, buckets);
  return column;
}

/** The buckets behind a column, if its values are still their ids. */
export function bucketsOf(slot: Slot): Buckets | undefined {
  const origin = originOf(slot);
  return origin?.kind === "same" ? bucketsOf(origin.source.slot) : recorded.get(slot);
}
