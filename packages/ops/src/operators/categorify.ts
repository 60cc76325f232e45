import {
  addTags,
  allocateFixed,
  arrayTypeOf,
  type DataType,
  elementType,
  type FlatVector,
  INTEGER_KINDS,
  idProperties,
  integerRange,
  isNested,
  quote,
  type Scope,
  UINT32,
  usageError,
} from "@millrace/core";
import { castOrMissing, hashValues } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../operator.ts";
import { perColumn, requireType, settingsFor } from "../options.ts";

/** Id 0 is left for padding. Then come the missing value, the buckets for unknown values, and the vocabulary. */
const MISSING_ID = 1;
const FIRST_BUCKET = 2;
const MOST_IDS = 2 ** 31 - 1;

const Options = z.strictObject({
  freqThreshold: perColumn(z.int().min(0)).default(0),
  maxSize: perColumn(z.int().min(0)).default(0),
  numBuckets: perColumn(
    z
      .int()
      .min(1)
      .max(2 ** 30),
  ).optional(),
  dtype: z.enum(INTEGER_KINDS).default("int64"),
});

interface Settings {
  readonly freqThreshold: number;
  readonly maxSize: number;
  readonly numBuckets: number | undefined;
  readonly dtype: z.output<typeof Options>["dtype"];
}

function toIds(scope: Scope, keys: FlatVector, ranks: Int32Array, buckets: number, type: DataType): FlatVector {
  // Planning has checked that the largest id fits the type.
  const vector = allocateFixed<Int32Array | Uint32Array>(
    scope,
    arrayTypeOf(type) === Int32Array ? type : UINT32,
    ranks.length,
  );
  const ids = vector.values;
  const hashes = buckets > 1 ? hashValues(scope, keys) : null;
  const { valid } = keys;
  for (let row = 0; row < ids.length; row++) {
    if (ranks[row] >= 0) ids[row] = FIRST_BUCKET + buckets + ranks[row];
    else if (valid && valid[row] === 0) ids[row] = MISSING_ID;
    else ids[row] = FIRST_BUCKET + (hashes ? hashes[row] % buckets : 0);
  }
  return castOrMissing(scope, vector, type);
}

function encode(graph: Graph, column: Column, { freqThreshold, maxSize, numBuckets, dtype }: Settings): Column {
  requireType(column, "scalars, or lists of them", (type) => !isNested(type));
  const name = quote(column.name);
  const buckets = numBuckets ?? 1;
  const reserved = FIRST_BUCKET + buckets;
  if (freqThreshold > 0 && maxSize > 0)
    throw usageError(`${name} has both freqThreshold and maxSize. Give one of them.`);
  if (maxSize > 0 && maxSize < reserved)
    throw usageError(`maxSize for ${name} is ${maxSize}, but ${reserved} ids are reserved. Raise it.`);

  const vocabulary = graph.countKeys(column.name, [column], {
    keyType: elementType(column.type),
    measures: [],
    result: { kind: "ranked", limit: Math.min(maxSize || MOST_IDS, MOST_IDS) - reserved, minCount: freqThreshold },
  });
  const table = vocabulary.result?.table;
  const cardinality = reserved + (table?.rows ?? 0);
  if (cardinality - 1 > integerRange(dtype)[1]) {
    throw usageError(
      `The ids of ${name} reach ${cardinality - 1}, which dtype ${dtype} cannot hold. Choose a wider dtype, or set maxSize.`,
    );
  }
  const type = { kind: dtype };
  const [ids] = graph.lookUp(column, vocabulary, { types: [type] }, (scope, keys, { rows }) => [
    toIds(scope, keys, rows, buckets, type),
  ]);
  const properties = {
    ...column.properties,
    num_buckets: numBuckets ?? null,
    freq_threshold: freqThreshold,
    max_size: maxSize,
    ...(table && { cat_path: `vocabularies/${table.file}`, ...idProperties(cardinality, column.name) }),
  };
  return { ...ids, tags: addTags(column.tags, ["categorical"]), properties };
}

/** Gives each value an id by rank: most frequent first, ties by value. Missing is 1, and unknown values start at 2. */
export const categorify = defineOperator({
  name: "Categorify",
  options: Options,
  plan({ graph, columns, options }) {
    const names = columns.map(({ name }) => name);
    const thresholds = settingsFor<number>("freqThreshold", options.freqThreshold, names);
    const sizes = settingsFor<number>("maxSize", options.maxSize, names);
    const buckets =
      options.numBuckets === undefined ? [] : settingsFor<number>("numBuckets", options.numBuckets, names);
    return columns.map((column, at) =>
      encode(graph, column, {
        freqThreshold: thresholds[at],
        maxSize: sizes[at],
        numBuckets: buckets[at],
        dtype: options.dtype,
      }),
    );
  },
});
