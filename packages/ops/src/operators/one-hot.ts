import {
  allocateFixed,
  bytesOf,
  type DataType,
  dataError,
  type FixedVector,
  FLOAT_KINDS,
  fixedVector,
  formatCount,
  formatSize,
  INT32,
  INTEGER_KINDS,
  isBigArray,
  type Json,
  type ListType,
  quote,
  type Scope,
  typeName,
  usageError,
  type Value,
  type Vector,
} from "@millrace/core";
import { equalLists, flatten } from "@millrace/kernels";
import * as z from "zod";
import { toPlainValue } from "../binding/plain-values.ts";
import { fittedTypeOf } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import { matrixSchema, perColumn, settingsFor } from "../spec/options.ts";
import { warnOfNoValues } from "../statistics/column-statistics.ts";
import { type Frequent, fitFrequentValues, MOST_VALUE_BYTES } from "../statistics/frequent-values.ts";
import { encode } from "./categorify/vocabulary.ts";

const MOST_PLACES = 10_000;

/** A value as a property can hold it. */
function nameOf(type: DataType, value: Value): Json {
  if (value instanceof Uint8Array) return Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join("");
  const plain = toPlainValue(type, value);
  if (plain instanceof Date) return type.kind === "date" ? plain.toISOString().split("T")[0] : plain.toISOString();
  return typeof plain === "boolean" || Number.isFinite(plain) ? (plain as Json) : String(plain);
}

/** `places` has, for each row or each element of its list, a place or -1. */
function spread(scope: Scope, places: Vector, type: ListType): Vector {
  const { length } = places;
  const { size = 0 } = type;
  const offsets = places.layout === "list" ? places.offsets : null;
  const { values: found } = flatten(
    scope,
    places.layout === "list" ? places.elements : places,
  ) as FixedVector<Int32Array>;
  const flags = allocateFixed(scope, type.element, length * size);
  const out = flags.values;
  const one = isBigArray(out) ? 1n : 1;
  bytesOf(out).fill(0);
  for (let row = 0, at = 0; row < length; row++) {
    for (const end = offsets ? offsets[row + 1] : row + 1; at < end; at++)
      if (found[at] >= 0) out[row * size + found[at]] = one;
  }
  return equalLists(scope, type, flags, length);
}

function encodeColumn(graph: Graph, column: Column, element: DataType, frequent: Frequent): Column {
  const { name } = column;
  if (column.type.kind === "list" && column.type.element.kind === "list")
    throw usageError(
      `${quote(name)} is ${typeName(column.type)}, but this needs scalars, or lists of them. Leave it out.`,
    );
  const fitted = fitFrequentValues(graph, column, { ...frequent, limit: Math.min(frequent.limit, MOST_PLACES + 1) });
  const values = fitted.result;
  if (values && values.length > MOST_PLACES) {
    throw dataError(
      `${quote(name)} has more than ${formatCount(MOST_PLACES)} values, which is the most places that a one-hot list may have. Set maxSize or freqThreshold, or use Categorify or HashBucket.`,
    );
  }
  if (values?.includes(null)) {
    throw dataError(
      `The values of ${quote(name)} take more than ${formatSize(MOST_VALUE_BYTES)}, which is too much to name the places of a one-hot list. Set maxSize to ${values.indexOf(null)} or less, or use Categorify or HashBucket.`,
    );
  }
  if (values?.length === 0) warnOfNoValues(graph, column, "its lists are empty");
  const keyType = fittedTypeOf(column);
  const vocabulary = values
    ? graph.storeVocabulary(`${name}/places`, keyType, { values })
    : { pass: fitted.pass, result: undefined };
  const places = encode(graph, column, vocabulary, {
    type: INT32,
    toIds: (_scope, _keys, ranks) => fixedVector(INT32, ranks),
  });
  const categories = values?.map((value) => nameOf(keyType, value));
  const schema = matrixSchema(name, element, values?.length, { categories }, column.tags);
  return graph.mapRows([places], [schema], (scope, [vector]) => [spread(scope, vector, schema.type)])[0];
}

/** A list with a place for each value, most frequent first, and a 1 at the row's own. Missing and unknown give zeros. */
export const oneHot = defineOperator({
  name: "OneHot",
  options: () =>
    z.strictObject({
      maxSize: perColumn(z.int().min(1)).optional(),
      freqThreshold: perColumn(z.int().min(0)).default(0),
      dtype: z.enum([...INTEGER_KINDS, ...FLOAT_KINDS, "bool"]).default("uint8"),
    }),
  plan({ graph, columns, options: { maxSize = Number.POSITIVE_INFINITY, freqThreshold, dtype } }) {
    const names = columns.map(({ name }) => name);
    const limits = settingsFor<number>("maxSize", maxSize, names);
    const minCounts = settingsFor<number>("freqThreshold", freqThreshold, names);
    return columns.map((column, at) =>
      encodeColumn(graph, column, { kind: dtype }, { limit: limits[at], minCount: minCounts[at] }),
    );
  },
});
