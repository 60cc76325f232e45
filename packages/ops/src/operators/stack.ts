import { allocateFixed, type FixedVector, type ListType, type Scope, sumOf, type Vector } from "@millrace/core";
import { equalLists, flatten, placeColumns } from "@millrace/kernels";
import * as z from "zod";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import { asNumbers, FloatDtype, matrixSchema } from "../spec/options.ts";
import { commonLength, fitListLength, requireFlatLists } from "../statistics/list-length.ts";

/** Every thread and every saved file would hold the names of a genome's places, which are only numbers. */
const MOST_NAMES = 65_536;

interface Part {
  readonly column: Column;
  readonly size: number;
}

function namesOf({ column: { name, type, properties }, size }: Part): string[] {
  if (type.kind !== "list") return [name];
  const { features, categories } = properties;
  if (Array.isArray(features) && features.length === size) return features.map(String);
  const suffixes = Array.isArray(categories) && categories.length === size ? categories : undefined;
  return Array.from({ length: size }, (_, at) => `${name}_${suffixes?.[at] ?? at}`);
}

function stackRows(scope: Scope, vectors: readonly Vector[], parts: readonly Part[], type: ListType): Vector {
  const [{ length }] = vectors;
  const width = type.size ?? 0;
  const out = allocateFixed(scope, type.element, length * width);
  using temporary = scope.fork();
  let first = 0;
  for (const [at, vector] of vectors.entries()) {
    const { column, size } = parts[at];
    const lists = vector.layout === "list" ? vector : undefined;
    if (lists) commonLength(column.name, lists, size);
    const values = flatten(temporary, lists?.elements ?? vector) as FixedVector;
    placeColumns(temporary, { values, rows: length, size, present: lists?.valid ?? null }, out, { first, width });
    first += size;
    temporary.reset();
  }
  return equalLists(scope, type, out, length);
}

/** Numbers and lists of one length, side by side in one list. A missing number or list gives missing elements. */
export const stack = defineOperator({
  name: "Stack",
  options: () =>
    z.strictObject({ name: z.string().min(1).default("features"), outDtype: FloatDtype().default("float32") }),
  plan({ graph, columns: given, options }) {
    const columns = given.map((column) => asNumbers(graph, column));
    const sizes = columns.map((column) => {
      if (column.type.kind !== "list") return { pass: 0, result: 1 };
      requireFlatLists(column, "Leave it out, or Explode it first.");
      return fitListLength(graph, column);
    });
    const parts = columns.map((column, at) => ({ column, size: sizes[at].result ?? 0 }));
    const width = sizes.every(({ result }) => result !== undefined) ? sumOf(parts, ({ size }) => size) : undefined;
    const features = width !== undefined && width <= MOST_NAMES ? parts.flatMap(namesOf) : undefined;
    const schema = matrixSchema(options.name, { kind: options.outDtype }, width, { features });
    const run = (scope: Scope, vectors: readonly Vector[]) => [stackRows(scope, vectors, parts, schema.type)];
    return graph.mapRows(columns, [schema], run, { needs: sizes });
  },
});
