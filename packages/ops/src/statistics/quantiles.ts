import { dataError, elementType, type FixedVector, quote } from "@millrace/core";
import * as z from "zod";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import type { KeyFold } from "../graph/statistic.ts";
import { type Numeric, SavedNumber, saveNumber } from "./numbers.ts";

/** A quantile lies `steps / parts` of the way between two neighbouring values. */
export interface Quantile {
  readonly below: Numeric;
  readonly above: Numeric;
  readonly steps: number;
  readonly parts: number;
}

/** Where each quantile falls among the sorted values. Whole numbers, so that nothing is rounded. */
function positions(count: number, parts: number): { rank: number; steps: number }[] {
  return Array.from({ length: count > 0 ? parts - 1 : 0 }, (_, at) => {
    const position = BigInt(count - 1) * BigInt(at + 1);
    return { rank: Number(position / BigInt(parts)), steps: Number(position % BigInt(parts)) };
  });
}

/** Keeps the values on either side of each quantile. */
function neighbours(count: number, parts: number): KeyFold {
  const pairs = positions(count, parts).map(({ rank, steps }) => [rank, steps > 0 ? rank + 1 : rank]);
  const wanted = [...new Set(pairs.flat())].sort((a, b) => a - b);
  const found = new Map<number, number | string>();
  let seen = 0;
  return {
    ranks: wanted,
    add(_scope, keys, counts) {
      for (let row = 0; row < keys.length && found.size < wanted.length; row++) {
        seen += counts[row];
        while (wanted[found.size] < seen) found.set(wanted[found.size], saveNumber((keys as FixedVector).values[row]));
      }
    },
    finish: () => pairs.map((pair) => pair.map((rank) => found.get(rank)!)),
  };
}

const SavedPairs = z.array(z.tuple([SavedNumber, SavedNumber]));

/** The exact `i / parts` quantiles, `i` from 1 to `parts - 1`, at any size. There are none if there were no values. */
export function fitQuantiles(graph: Graph, column: Column, parts: number): Fitted<readonly Quantile[]> {
  const { pass, result } = graph.countKeys(column.name, [column], {
    keyType: elementType(column.type),
    measures: [],
    result: { kind: "fold", start: (count) => neighbours(count, parts) },
  });
  if (!result) return { pass, result };
  const places = positions(result.valueCount, parts);
  const { data: pairs } = SavedPairs.safeParse(result.folded);
  if (pairs?.length !== places.length)
    throw dataError(`The saved quantiles of ${quote(column.name)} are damaged. Fit the workflow again.`);
  return { pass, result: pairs.map(([below, above], at) => ({ below, above, steps: places[at].steps, parts })) };
}

/** Linear interpolation, rounded as NumPy's is. NaN between opposite infinities. */
export function interpolate(quantile: Quantile): number {
  const [below, above, share] = [Number(quantile.below), Number(quantile.above), quantile.steps / quantile.parts];
  if (below === above) return below;
  const span = above - below;
  if (!Number.isFinite(span)) return below * (1 - share) + above * share;
  return share < 0.5 ? below + span * share : above - span * (1 - share);
}
