// For operators that take lists as the rows of a matrix.
import { dataError, type ListVector, quote, typeName, usageError } from "@millrace/core";
import * as z from "zod";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import type { RowStatistic } from "../graph/statistic.ts";

export const unequalLengths = (name: string, length: number, other: number) =>
  dataError(
    `${quote(name)} needs lists of one length, but has lists of ${Math.min(length, other)} and of ${Math.max(length, other)}. Pad or cut them with ListSlice.`,
  );

/** The length that all the lists have, which must be `expected` if that is given. Missing lists have any. */
export function commonLength(name: string, { offsets, valid, length }: ListVector, expected?: number) {
  let common = expected;
  for (let row = 0; row < length; row++) {
    const own = offsets[row + 1] - offsets[row];
    if (own === common || valid?.[row] === 0) continue;
    if (common !== undefined) throw unequalLengths(name, common, own);
    common = own;
  }
  return common;
}

export function requireFlatLists({ name, type }: Column, remedy: string): void {
  if (type.kind !== "list" || type.element.kind === "list")
    throw usageError(`${quote(name)} is ${typeName(type)}, but this needs lists of numbers. ${remedy}`);
}

const lengthOfLists = (name: string): RowStatistic<number | null, number> => ({
  over: "rows",
  empty: () => null,
  add: (length, [lists]) => commonLength(name, lists as ListVector, length ?? undefined) ?? null,
  merge(left, right) {
    if (left !== null && right !== null && left !== right) throw unequalLengths(name, left, right);
    return left ?? right;
  },
  finish(length) {
    if (length !== null) return length;
    throw dataError(`${quote(name)} had no lists to fit on, so its length is unknown. Leave it out.`);
  },
  save: (length) => length,
  load: (saved) => z.int().min(0).nullable().parse(saved),
});

/** The length that the type or the properties fix, if they do. */
export function statedLength(column: Column): number | undefined {
  const { fitted, slot, properties } = column;
  const type = fitted?.slot === slot ? fitted.type : column.type;
  const { min, max } = properties.value_count ?? {};
  return (type.kind === "list" ? type.size : undefined) ?? (min === max ? max : undefined);
}

/** The one length of a column's lists. It takes a pass only if nothing states it. */
export function fitListLength(graph: Graph, column: Column): Fitted<number> {
  const stated = statedLength(column);
  if (stated !== undefined) return { pass: 0, result: stated };
  // An operator before this one may state it once that is fitted, as OneHot does.
  const { waits } = column.slot.node;
  return waits > 0
    ? { pass: waits, result: undefined }
    : graph.summarise(column.name, [column], lengthOfLists(column.name));
}
