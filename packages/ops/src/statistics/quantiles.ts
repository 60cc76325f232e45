import { dataError, elementType, type FixedVector, quote } from "@millrace/core";
import { locateRanks, totalOf } from "@millrace/kernels";
import * as z from "zod";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import type { KeyedState, KeyFold } from "../graph/statistic.ts";
import { type Numeric, SavedNumber, saveNumber } from "./numbers.ts";

/** A quantile lies `steps / parts` of the way between two neighbouring values. */
export interface Quantile {
  readonly below: Numeric;
  readonly above: Numeric;
  readonly steps: number;
  readonly parts: number;
}

/** Where a quantile falls among the sorted values: `steps / parts` of the way from this rank to the next. */
export interface QuantilePlace {
  readonly rank: number;
  readonly steps: number;
  readonly parts: number;
}

/** The places of the `i / parts` quantiles. Whole numbers, so that nothing is rounded. */
function evenPlaces(count: number, parts: number): QuantilePlace[] {
  return Array.from({ length: parts - 1 }, (_, at) => {
    const position = BigInt(count - 1) * BigInt(at + 1);
    return { rank: Number(position / BigInt(parts)), steps: Number(position % BigInt(parts)), parts };
  });
}

/** The place of the quantile at a share from 0 to 1, rounded as NumPy's is. */
export function placeOfShare(count: number, share: number): QuantilePlace {
  const position = (count - 1) * share;
  return { rank: Math.floor(position), steps: position % 1, parts: 1 };
}

/** Keeps the values on either side of each quantile. */
function neighbours(places: readonly QuantilePlace[]): KeyFold {
  const pairs = places.map(({ rank, steps }) => [rank, steps > 0 ? rank + 1 : rank]);
  const wanted = [...new Set(pairs.flat())].sort((a, b) => a - b);
  const found = new Map<number, number | string>();
  let left: Float64Array | undefined;
  let seen = 0;
  return {
    ranks: wanted,
    add(scope, keys, counts) {
      left ??= Float64Array.from(wanted);
      const { rows } = locateRanks(scope, counts, left, seen);
      for (const row of rows) found.set(wanted[found.size], saveNumber((keys as FixedVector).values[row]));
      left = left.subarray(rows.length);
      seen += totalOf(scope, counts);
    },
    finish: () => pairs.map((pair) => pair.map((rank) => found.get(rank)!)),
  };
}

type Pairs = readonly (readonly Numeric[])[];

const SavedPairs = z.lazy(() => z.array(z.tuple([SavedNumber, SavedNumber])));

const isPlainPair = (pair: unknown): boolean => Array.isArray(pair) && pair.length === 2 && pair.every(Number.isFinite);

/** Every thread reads them each time that it plans, and the schema takes microseconds for each. */
const pairsIn = (folded: unknown): Pairs | undefined =>
  Array.isArray(folded) && folded.every(isPlainPair) ? folded : SavedPairs.safeParse(folded).data;

const quantilesOf = (places: readonly QuantilePlace[], pairs: Pairs): Quantile[] =>
  places.map(({ steps, parts }, at) => ({ below: pairs[at][0], above: pairs[at][1], steps, parts }));

/** Keeps one number for each place, or null if it is not finite. Thousands of pairs would take many times the memory. */
export function interpolated(places: readonly QuantilePlace[]): KeyFold {
  const fold = neighbours(places);
  const finite = (value: number) => (Number.isFinite(value) ? value : null);
  return { ...fold, finish: () => quantilesOf(places, pairsIn(fold.finish())!).map(interpolate).map(finite) };
}

export const damagedQuantiles = ({ name }: Column) =>
  dataError(`The saved quantiles of ${quote(name)} are damaged. Fit the workflow again.`);

/** Exact quantiles, at any size. `placesAmong` is told the number of values. There are none if there were no values. */
function fitQuantilesAt(
  graph: Graph,
  column: Column,
  placesAmong: (count: number) => readonly QuantilePlace[],
): Fitted<readonly Quantile[]> {
  const placesOf = (count: number) => (count > 0 ? placesAmong(count) : []);
  function quantilesIn({ valueCount, folded }: KeyedState): Quantile[] {
    const places = placesOf(valueCount);
    const pairs = pairsIn(folded);
    if (pairs?.length !== places.length) throw damagedQuantiles(column);
    return quantilesOf(places, pairs);
  }
  const { pass, result } = graph.countKeys(column.name, [column], {
    keyType: elementType(column.type),
    measures: [],
    result: {
      kind: "fold",
      start: (count) => neighbours(placesOf(count)),
      valuesOf: (state) => quantilesIn(state).map(interpolate),
    },
  });
  return { pass, result: result && quantilesIn(result) };
}

/** The exact `i / parts` quantiles, `i` from 1 to `parts - 1`. */
export const fitQuantiles = (graph: Graph, column: Column, parts: number): Fitted<readonly Quantile[]> =>
  fitQuantilesAt(graph, column, (count) => evenPlaces(count, parts));

/** The quantiles at shares from 0 to 1, interpolated linearly. */
export function fitQuantileValues(graph: Graph, column: Column, shares: readonly number[]): Fitted<readonly number[]> {
  const { pass, result } = fitQuantilesAt(graph, column, (count) => shares.map((share) => placeOfShare(count, share)));
  return { pass, result: result?.map(interpolate) };
}

/** Linear interpolation, rounded as NumPy's is. NaN between opposite infinities. */
export function interpolate(quantile: Quantile): number {
  const [below, above, share] = [Number(quantile.below), Number(quantile.above), quantile.steps / quantile.parts];
  if (below === above) return below;
  const span = above - below;
  if (!Number.isFinite(span)) return below * (1 - share) + above * share;
  return share < 0.5 ? below + span * share : above - span * (1 - share);
}
