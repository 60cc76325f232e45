import type { FixedVector } from "@millrace/core";
import * as z from "zod";
import type { ValueStatistic } from "../graph/statistic.ts";
import { UNCOMPILED } from "../spec/validate.ts";
import { type Numeric, SavedNumber, saveNumber } from "./numbers.ts";

/** Null where there were no values. */
export type Range = { readonly min: Numeric; readonly max: Numeric } | null;

function merge(a: Range, b: Range): Range {
  if (!a || !b) return a ?? b;
  return { min: (b.min < a.min ? b : a).min, max: (b.max > a.max ? b : a).max };
}

const SavedRange = z.lazy(() => z.object({ min: SavedNumber, max: SavedNumber }).nullable());

/** The least and the greatest of some numbers. */
export const range: ValueStatistic<Range, Range> = {
  over: "values",
  empty: () => null,
  async add(state, { values }, { scope, device }) {
    const pair = (await device.extremes(scope, values)) as FixedVector | undefined;
    return pair ? merge(state, { min: pair.values[0], max: pair.values[1] }) : state;
  },
  accumulate: (device) => device.accumulateRange?.(),
  ofRepeats: (value) => ({ min: value, max: value }),
  merge,
  finish: (state) => state,
  save: (state) => state && { min: saveNumber(state.min), max: saveNumber(state.max) },
  load: (saved) => SavedRange.parse(saved, UNCOMPILED),
};
