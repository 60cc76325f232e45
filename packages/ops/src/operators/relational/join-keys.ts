import {
  BINARY,
  bytesVector,
  commonType,
  type DataType,
  durationUnit,
  isInteger,
  isNested,
  plainColumn,
  quote,
  type Scope,
  typeName,
  usageError,
  type Vector,
} from "@millrace/core";
import { gather, mapElements, withoutNaN } from "@millrace/kernels";
import { changedKind, fittedTypeOf } from "../../graph/fitted-type.ts";
import type { Graph } from "../../graph/graph.ts";
import type { Column } from "../../graph/nodes.ts";
import { encodeTuples, requireScalars, tupleKey } from "../../statistics/tuples.ts";

/** The type in which two columns are compared. Integers of any widths encode alike, and need none. */
function sharedType(left: Column, right: Column): DataType | undefined {
  requireScalars(left);
  requireScalars(right);
  const types = [fittedTypeOf(left), right.type];
  if (types.some(({ kind }) => kind === "null")) return undefined;
  const durations = types.every(durationUnit);
  if (types.every(isInteger) && !durations) return undefined;
  const type = commonType(types[0], types[1]);
  if (type) return type;
  throw usageError(
    `${quote(left.name)} is ${typeName(left.type)}, but ${quote(right.name)} in the table is ${typeName(right.type)}, so they can never match. Convert one of them.`,
  );
}

/** One key for each side, equal where all the parts are. Missing parts match each other. */
export function joinKeys(graph: Graph, left: readonly Column[], right: readonly Column[]): Column[] {
  const types = left.map((part, at) => sharedType(part, right[at]));
  return [left, right].map((parts) => {
    // Later numbers of another kind are converted as they are encoded, so that one which does not fit matches nothing.
    const fittedTypes = parts.map((part, at) => types[at] ?? fittedTypeOf(part));
    const converted = parts.map((part, at) => (types[at] && !changedKind(part) ? graph.cast(part, types[at]) : part));
    if (converted.length > 1) return tupleKey(graph, converted, "key", { fittedTypes });
    const key = graph.mapElements(converted[0], BINARY, (scope, values) =>
      encodeTuples(scope, [values], { fittedTypes }),
    );
    return { ...plainColumn({ name: "key", type: BINARY }), slot: key.slot };
  });
}

/** Whether each side has a single key, both of integers or both of text. */
export function arePlainKeys(left: readonly Column[], right: readonly Column[]): boolean {
  const types = [fittedTypeOf(left[0]), right[0].type];
  const isPlain =
    types.every((type) => isInteger(type) && !durationUnit(type)) || types.every(({ kind }) => kind === "string");
  return left.length === 1 && isPlain && !isNested(left[0].type);
}

/** As `joinKeys`, but plain keys stay as they are, and so may be missing. */
export const plainJoinKeys = (graph: Graph, left: readonly Column[], right: readonly Column[]): Column[] =>
  arePlainKeys(left, right) ? [left[0], right[0]] : joinKeys(graph, left, right);

/** Scalars that are equal where the values are. A list or a struct becomes the tuple of what it holds. */
function asScalars(scope: Scope, vector: Vector): Vector {
  if (vector.layout !== "list" && vector.layout !== "struct") return mapElements(scope, vector, withoutNaN)[0];
  const parts = vector.layout === "list" ? [vector.elements] : vector.fields;
  const { offsets, bytes } = encodeTuples(
    scope,
    parts.map((part) => asScalars(scope, part)),
  );
  return bytesVector(
    BINARY,
    vector.layout === "list" ? gather(scope, offsets, vector.offsets) : offsets,
    bytes,
    vector.valid,
  );
}

/** A key that is equal where all the columns are, whatever their types. */
export function wholeRowKey(graph: Graph, columns: readonly Column[]): Column {
  const scalars = columns.map((column) =>
    isNested(column.type)
      ? graph.mapRows([column], [plainColumn({ name: column.name, type: BINARY })], (scope, [vector]) => [
          asScalars(scope, vector),
        ])[0]
      : column,
  );
  return tupleKey(graph, scalars, "row");
}
