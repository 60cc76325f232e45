import {
  Arena,
  BINARY,
  commonType,
  type DataType,
  elementType,
  type FlatVector,
  KiB,
  quote,
  type Scope,
  typeName,
  usageError,
  type Value,
  valueAt,
  vectorOf,
} from "@millrace/core";
import { hashTuples, hashValues } from "@millrace/kernels";
import type { Fitted, Graph } from "../../graph/graph.ts";
import type { Column } from "../../graph/nodes.ts";
import { requireKeys } from "../../options.ts";
import type { KeyedState } from "../../statistics/statistic.ts";
import { decodeTuples, tupleKey } from "../../statistics/tuples.ts";
import { ListedValues } from "./listed-values.ts";
import type { Settings } from "./options.ts";

const MOST_IDS = 2 ** 31 - 1;

/** The columns whose values are looked up, all of one type, and how those values are hashed and shown. */
export interface Keys {
  readonly columns: readonly Column[];
  readonly hash: (scope: Scope, keys: FlatVector) => Uint32Array;
  readonly decodeKey?: (key: Value) => Value;
}

function jointKeys(graph: Graph, { name, columns }: Settings): Keys {
  columns.forEach(requireKeys);
  const type = columns.reduce((shared: DataType, column) => {
    const common = commonType(shared, elementType(column.type));
    if (common) return common;
    throw usageError(
      `The columns of ${quote(name)} cannot share a vocabulary: ${quote(column.name)} is ${typeName(column.type)}, but those before it are ${typeName(shared)}. Convert them to one type.`,
    );
  }, elementType(columns[0].type));
  return {
    columns: columns.map((column) => (columns.length > 1 ? graph.cast(column, type) : column)),
    hash: hashValues,
  };
}

function comboKeys(graph: Graph, { name, columns }: Settings): Keys {
  const types = columns.map(({ type }) => type);
  const tags = columns[0].tags.filter((tag) => columns.every((column) => column.tags.includes(tag)));
  return {
    columns: [{ ...tupleKey(graph, columns, name, { missingIf: "all" }), tags }],
    hash: (scope, keys) =>
      hashTuples(
        scope,
        decodeTuples(scope, keys, types).map((part) => hashValues(scope, part)),
      ),
    decodeKey(key) {
      const bytes = ((key as Uint8Array).length + KiB / 4) * (types.length + 1);
      const scope = new Arena(new ArrayBuffer(bytes)).open("a category");
      return decodeTuples(scope, vectorOf(scope, BINARY, [key]), types).map((part) => valueAt(part, 0));
    },
  };
}

export const keysOf = (graph: Graph, settings: Settings): Keys =>
  (settings.combined ? comboKeys : jointKeys)(graph, settings);

export type Vocabulary = Fitted<KeyedState> | ListedValues;

export function vocabularyOf(graph: Graph, settings: Settings, { columns }: Keys, keepCounts: boolean): Vocabulary {
  const { name, supplied, maxSize, freqThreshold, reserved } = settings;
  const keyType = elementType(columns[0].type);
  if (typeof supplied === "object") return new ListedValues(name, keyType, supplied);
  const counting = { keyType, measures: [] };
  if (supplied !== undefined) {
    const result = { kind: "ranked", limit: MOST_IDS - reserved, minCount: 0, suppliedBy: supplied } as const;
    return graph.countKeys(name, columns, { ...counting, result });
  }
  // A vocabulary that leaves nothing out already has every count.
  const allCounts = keepCounts && (maxSize > 0 || freqThreshold > 1) ? `${name}/all counts` : undefined;
  if (allCounts) graph.countKeys(allCounts, columns, { ...counting, result: { kind: "table" } });
  const limit = Math.min(maxSize || MOST_IDS, MOST_IDS) - reserved;
  return graph.countKeys(name, columns, {
    ...counting,
    result: { kind: "ranked", limit, minCount: freqThreshold, allCounts },
  });
}

/** Undefined until it is fitted. */
export const sizeOf = (vocabulary: Vocabulary): number | undefined =>
  vocabulary instanceof ListedValues ? vocabulary.values.length : vocabulary.result?.table?.rows;
