// Statistics with one value for each position of lists that all have one length.
import { dataError, type FlatVector, type ListVector, type Scope, type Vector } from "@millrace/core";
import { flatten } from "@millrace/kernels";
import * as z from "zod";
import { numbersOf } from "./numbers.ts";
import type { RowStatistic } from "./statistic.ts";

/** A batch's elements, list after list. Missing lists have none, so element `i` is at position `i % size`. */
export interface Grid {
  readonly size: number;
  readonly elements: FlatVector;
}

export function requireSameSize(size: number, other: number): void {
  if (size === other) return;
  throw dataError(
    `perPosition needs lists of one length, but there are lists of ${Math.min(size, other)} and of ${Math.max(size, other)}. Pad them with ListSlice, or leave perPosition out.`,
  );
}

/** Undefined if every list is missing. */
export function gridOf(scope: Scope, vector: Vector): Grid | undefined {
  const { offsets, valid, elements, length } = vector as ListVector;
  let size: number | undefined;
  for (let row = 0; row < length; row++) {
    if (valid?.[row] === 0) continue;
    size ??= offsets[row + 1] - offsets[row];
    requireSameSize(size, offsets[row + 1] - offsets[row]);
  }
  return size === undefined ? undefined : { size, elements: flatten(scope, elements) as FlatVector };
}

/** One line of text, not a JSON array: there may be hundreds of thousands of positions. */
export const saveLine = (values: Float64Array): string => values.join(" ");

export const SavedLine = z.string().transform((text) => {
  let count = text === "" ? 0 : 1;
  for (let at = text.indexOf(" "); at >= 0; at = text.indexOf(" ", at + 1)) count++;
  const values = new Float64Array(count);
  for (let index = 0, start = 0; index < count; index++) {
    const end = index === count - 1 ? text.length : text.indexOf(" ", start);
    values[index] = Number(text.slice(start, end));
    start = end + 1;
  }
  return values;
});

/** Whether the lines of a saved state have one length, and hold only numbers. */
export const areAligned = (lines: readonly Float64Array[]): boolean =>
  lines.every((line) => line.length === lines[0].length && !line.includes(Number.NaN));

/** A position with no values has a minimum above its maximum. Null until a list has been seen. */
export type PositionRanges = { readonly mins: Float64Array; readonly maxes: Float64Array } | null;

const SavedRanges = z
  .object({ mins: SavedLine, maxes: SavedLine })
  .refine(({ mins, maxes }) => areAligned([mins, maxes]))
  .nullable();

export const positionRanges: RowStatistic<PositionRanges, PositionRanges> = {
  over: "rows",
  empty: () => null,
  add(state, [lists], { scope }) {
    const grid = gridOf(scope, lists);
    if (!grid) return state;
    const { size, elements } = grid;
    const { mins, maxes } = state ?? {
      mins: new Float64Array(size).fill(Number.POSITIVE_INFINITY),
      maxes: new Float64Array(size).fill(Number.NEGATIVE_INFINITY),
    };
    requireSameSize(size, mins.length);
    const numbers = numbersOf(scope, elements);
    for (let at = 0, { valid } = elements; at < numbers.length; ) {
      for (let position = 0; position < size; position++, at++) {
        if (valid && valid[at] === 0) continue;
        if (numbers[at] < mins[position]) mins[position] = numbers[at];
        if (numbers[at] > maxes[position]) maxes[position] = numbers[at];
      }
    }
    return { mins, maxes };
  },
  merge(left, right) {
    if (!left || !right) return left ?? right;
    requireSameSize(left.mins.length, right.mins.length);
    return {
      mins: left.mins.map((min, at) => Math.min(min, right.mins[at])),
      maxes: left.maxes.map((max, at) => Math.max(max, right.maxes[at])),
    };
  },
  finish: (state) => state,
  save: (state) => state && { mins: saveLine(state.mins), maxes: saveLine(state.maxes) },
  load: (saved) => SavedRanges.parse(saved),
};
