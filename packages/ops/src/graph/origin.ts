import type { Value } from "@millrace/core";
import type { Fitted } from "./graph.ts";
import type { Column, Slot } from "./nodes.ts";
import type { KeyedState } from "./statistic.ts";

/** Ids that stand for the entries of a vocabulary. */
export interface IdOrigin {
  readonly kind: "ids";
  /** The id of the vocabulary's first entry. */
  readonly firstId: number;
  /** The number of ids, from 0, that stand for padding, a missing value or an unknown one. */
  readonly reservedIds: number;
  readonly vocabulary: Fitted<KeyedState>;
  /** Turns a key of the table into what users see: for a tuple, its parts in a list. */
  readonly decodeKey?: (key: Value) => Value;
}

/** How a column's values follow from those of `source`, which is what `inverse` and `vocabulary` walk back along. */
export type Origin =
  | IdOrigin
  /** The same values, though perhaps converted, filled in, or in other rows or lists. */
  | { readonly kind: "same"; readonly source: Pick<Column, "slot"> }
  | { readonly kind: "function"; readonly source: Pick<Column, "slot">; readonly invert: (value: number) => number };

const origins = new WeakMap<Slot, Origin>();

/** Records where an operator's output comes from, and returns it. A step that has a `kernel` needs no such record. */
export function withOrigin<Output extends Pick<Column, "slot">>(column: Output, origin: Origin): Output {
  // A step that had nothing to do hands its input back.
  if (origin.kind === "ids" || origin.source.slot !== column.slot) origins.set(column.slot, origin);
  return column;
}

/** Undefined for an input, and for values that cannot be traced back. */
export function originOf(slot: Slot): Origin | undefined {
  const { node } = slot;
  if (origins.has(slot) || node.kind !== "step" || node.waits > 0) return origins.get(slot);
  const kernel = node.kernel?.();
  const source = { slot: node.inputs[0] };
  if (kernel?.kind === "fill" || kernel?.kind === "clip") return { kind: "same", source };
  if (kernel?.kind !== "rescale") return undefined;
  return { kind: "function", source, invert: (value) => value * kernel.divisor + kernel.centre.value };
}

/** The vocabulary behind a column, if its values are still that vocabulary's ids. */
export function idOriginOf(slot: Slot): IdOrigin | undefined {
  const origin = originOf(slot);
  if (origin?.kind === "same") return idOriginOf(origin.source.slot);
  return origin?.kind === "ids" ? origin : undefined;
}
