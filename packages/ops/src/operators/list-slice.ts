import {
  addTags,
  clamp,
  type DataType,
  elementType,
  isNested,
  type ListVector,
  listVector,
  quote,
  type Scope,
  typeName,
  usageError,
  type Value,
  vectorOf,
  withoutIds,
} from "@millrace/core";
import { address, checkOffset, concat, kernelsOf, take } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { withOrigin } from "../graph/origin.ts";
import { typeBytes } from "../graph/row-bytes.ts";
import { defineOperator } from "../spec/operator.ts";
import { Constant, constantFor, isId } from "../spec/options.ts";

const MOST_PADDED = 2 ** 24;

interface Window {
  readonly start: number;
  readonly end: number;
  /** The most elements that it can take. Infinite if that depends on the list. */
  readonly width: number;
}

function windowOf({ start, end }: { start: number; end?: number }): Window {
  if (end === undefined && start > 0) return { start: 0, end: start, width: start };
  const last = end ?? Number.POSITIVE_INFINITY;
  if (start < 0) return { start, end: last, width: last > 0 ? -start : Math.max(0, last - start) };
  return { start, end: last, width: last < 0 ? Number.POSITIVE_INFINITY : Math.max(0, last - start) };
}

/** No list is as long as this. */
const FAR = 2 ** 31 - 1;

interface Padding {
  readonly value: Value;
  readonly side: "left" | "right";
}

function sliceLists(scope: Scope, lists: ListVector, type: DataType, window: Window, padding?: Padding) {
  const { valid, length } = lists;
  const kernels = kernelsOf(scope);
  const from = address(scope, lists.offsets);
  const [start, end] = [clamp(window.start, -FAR, FAR), clamp(window.end, -FAR, FAR)];
  const offsets = scope.allocate(Int32Array, length + 1);
  const width = padding ? window.width : -1;
  const total = kernels.sliceOffsets(from, address(scope, valid), length, start, end, width, offsets.byteOffset);
  const picks = scope.allocate(Int32Array, checkOffset(total));
  // The padding is one more element, after those of the lists.
  const pads = [+(padding?.side === "left"), lists.elements.length] as const;
  kernels.slicePositions(from, length, start, end, offsets.byteOffset, ...pads, picks.byteOffset);
  const elements = padding
    ? concat(scope, [lists.elements, vectorOf(scope, lists.elements.type, [padding.value])])
    : lists.elements;
  return listVector(type, offsets, take(scope, elements, picks), valid);
}

const Options = () =>
  z
    .strictObject({
      start: z.int(),
      end: z.int().optional(),
      pad: z.boolean().default(false),
      padValue: Constant().nullable().default(0),
      padSide: z.enum(["right", "left"]).default("right"),
    })
    .refine(
      (options) => !options.pad || windowOf(options).width <= MOST_PADDED,
      `pad needs a start and an end that fix the width, at no more than ${MOST_PADDED} elements`,
    );

/** Lists that are all empty or null have no element type of their own, and take the padding's. */
function typed(graph: Graph, column: Column, { pad, padValue }: z.output<ReturnType<typeof Options>>): Column {
  if (!pad || padValue === null || elementType(column.type).kind !== "null") return column;
  const kind = typeof padValue === "string" ? "string" : typeof padValue === "boolean" ? "bool" : "float64";
  return graph.cast(column, { kind: Number.isInteger(padValue) ? "int64" : kind });
}

function slice(graph: Graph, given: Column, options: z.output<ReturnType<typeof Options>>): Column {
  if (given.type.kind === "null") return given;
  const column = typed(graph, given, options);
  if (column.type.kind !== "list")
    throw usageError(`${quote(column.name)} is ${typeName(column.type)}, but this needs lists. Leave it out.`);
  const { size: _before, ...type } = column.type;
  if (options.pad && options.padValue !== null && isNested(type.element))
    throw usageError(`${quote(column.name)} is ${typeName(type)}, so it can be padded only with padValue: null.`);
  const window = windowOf(options);
  const padding = options.pad
    ? { value: constantFor(column, "padValue", options.padValue), side: options.padSide }
    : undefined;
  const {
    value_count: known,
    categories: _places,
    features: _names,
    ...properties
  } = (isId(column, padding?.value ?? null) ? column : withoutIds(column)).properties;
  const max = Number.isFinite(window.width) ? window.width : known?.max;
  const output = {
    ...column,
    type,
    tags: addTags(column.tags, ["list"]),
    properties: max === undefined ? properties : { ...properties, value_count: { min: padding ? max : 0, max } },
  };
  const [sliced] = graph.mapRows(
    [column],
    [output],
    (scope, [lists]) => [sliceLists(scope, lists as ListVector, type, window, padding)],
    { rowBytes: padding && typeBytes(type, window.width) },
  );
  return withOrigin(sliced, { kind: "same", source: column });
}

/**
 * Each list's elements from `start` up to `end`; negative positions count from the end. A positive `start` alone
 * takes the first `start` elements. A missing list stays missing.
 */
export const listSlice = defineOperator({
  name: "ListSlice",
  options: Options,
  plan: ({ graph, columns, options }) => columns.map((column) => slice(graph, column, options)),
});
