// Statistics with one value for each position of lists that all have one length.
import { bytesOf, dataError, type FlatVector, type ListVector, type Scope, type Vector } from "@millrace/core";
import { flatten } from "@millrace/kernels";
import * as z from "zod";
import type { RowStatistic } from "../graph/statistic.ts";
import { numbersOf } from "./numbers.ts";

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

/** The length of the first list that is not missing, or 0. */
export function positionsIn([lists]: readonly Vector[] = []): number {
  if (lists?.layout !== "list") return 0;
  const row = lists.valid?.subarray(0, lists.length).indexOf(1) ?? 0;
  return row < 0 || lists.length === 0 ? 0 : lists.offsets[row + 1] - lists.offsets[row];
}

const PACKINGS = { uint8: Uint8Array, int16: Int16Array, float32: Float32Array, float64: Float64Array };
/** A whole number of base64's groups, and few enough to pass as arguments. */
const CHUNK_BYTES = 3 * 1024;

/** The narrowest type that is exact, then the values in base64: there may be hundreds of thousands of positions. */
export function saveLine(values: Float64Array): string {
  const [name, Packed] = Object.entries(PACKINGS).find(([, Type]) => {
    const cell = new Type(1);
    for (let at = 0; at < values.length; at++) {
      cell[0] = values[at];
      if (cell[0] !== values[at]) return false;
    }
    return true;
  })!;
  const bytes = bytesOf(new Packed(values));
  const pieces = [`${name}:`];
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES)
    pieces.push(btoa(Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + CHUNK_BYTES))));
  return pieces.join("");
}

/** About the number of values in a saved line. */
export function savedLength(text: string): number {
  return (0.75 * text.length) / PACKINGS[text.slice(0, text.indexOf(":")) as keyof typeof PACKINGS].BYTES_PER_ELEMENT;
}

export const SavedLine = z.lazy(() =>
  z
    .string()
    .regex(/^(uint8|int16|float32|float64):/)
    .transform((text) => {
      const colon = text.indexOf(":");
      const characters = atob(text.slice(colon + 1));
      const bytes = new Uint8Array(characters.length);
      for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
      const packed = new PACKINGS[text.slice(0, colon) as keyof typeof PACKINGS](bytes.buffer);
      return packed instanceof Float64Array ? packed : new Float64Array(packed);
    }),
);

/** Whether the lines of a saved state have one length, and hold only numbers. */
export const areAligned = (lines: readonly Float64Array[]): boolean =>
  lines.every((line) => line.length === lines[0].length && !line.includes(Number.NaN));

/** A position with no values has a minimum above its maximum. Null until a list has been seen. */
export type PositionRanges = { readonly mins: Float64Array; readonly maxes: Float64Array } | null;

const SavedRanges = z.lazy(() =>
  z
    .object({ mins: SavedLine, maxes: SavedLine })
    .refine(({ mins, maxes }) => areAligned([mins, maxes]))
    .nullable(),
);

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
        // Adding zero turns -0 into 0, so that it does not matter which came first.
        if (numbers[at] < mins[position]) mins[position] = numbers[at] + 0;
        if (numbers[at] > maxes[position]) maxes[position] = numbers[at] + 0;
      }
    }
    return { mins, maxes };
  },
  // Two lines of float64, and the same as text.
  heldBytes: (state, columns) => 40 * (state?.mins.length ?? positionsIn(columns)),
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
