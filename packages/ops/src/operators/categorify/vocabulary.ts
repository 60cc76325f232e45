import {
  Arena,
  BINARY,
  BOOL,
  commonType,
  type DataType,
  elementType,
  FLOAT64,
  type FlatVector,
  INT64,
  isFloat,
  isInteger,
  isNested,
  KiB,
  parseValue,
  quote,
  type Scope,
  STRING,
  suggest,
  typeName,
  usageError,
  type Value,
  valueAt,
  vectorOf,
} from "@millrace/core";
import { hashTuples, hashValues } from "@millrace/kernels";
import { changedKind, fittedTypeOf, widestOf } from "../../graph/fitted-type.ts";
import type { Fitted, Graph } from "../../graph/graph.ts";
import { hashKeys } from "../../graph/keys.ts";
import type { Column } from "../../graph/nodes.ts";
import type { KeyedState } from "../../graph/statistic.ts";
import { requireKeys } from "../../spec/options.ts";
import { decodeTuples, tupleKey } from "../../statistics/tuples.ts";
import type { Settings } from "./options.ts";

export const MOST_IDS = 2 ** 31 - 1;

/** The columns whose values are looked up, all of one type, and how those values are hashed and shown. */
export interface Keys {
  readonly columns: readonly Column[];
  /** The type of those values at the fit. */
  readonly fittedType: DataType;
  readonly hash: (scope: Scope, keys: FlatVector) => Uint32Array;
  readonly decodeKey?: (key: Value) => Value;
}

type Group = Pick<Settings, "name" | "columns">;

function sharedType({ name, columns }: Group, typeOf: (column: Column) => DataType): DataType {
  return columns.reduce((shared: DataType, column) => {
    const common = commonType(shared, typeOf(column));
    if (common) return common;
    throw usageError(
      `The columns of ${quote(name)} cannot share a vocabulary: ${quote(column.name)} is ${typeName(column.type)}, but those before it are ${typeName(shared)}. Convert them to one type.`,
    );
  }, typeOf(columns[0]));
}

export function jointKeys(graph: Graph, settings: Group): Keys {
  const { columns } = settings;
  columns.forEach(requireKeys);
  const fittedType = sharedType(settings, fittedTypeOf);
  // Casting one column to another's wider type could round it, and a lookup converts its keys anyway.
  const isWider = columns.some(changedKind);
  const ownType = (column: Column) => elementType(column.type);
  const types = columns.map(ownType);
  // No integer type holds both uint64 and a signed one, so later data with both is read as the fit's was.
  const mixesSigns = types.some(({ kind }) => kind === "uint64") && types.some(({ kind }) => kind.startsWith("int"));
  const type = isWider ? fittedType : mixesSigns ? widestOf(fittedType) : sharedType(settings, ownType);
  return {
    columns: columns.map((column) => (columns.length > 1 && !isWider ? graph.cast(column, type) : column)),
    fittedType,
    hash: (scope, keys) => hashKeys(scope, keys, fittedType),
  };
}

function comboKeys(graph: Graph, { name, columns }: Settings): Keys {
  // A column that had no type at the fit is encoded in the one that it has now.
  const types = columns.map((column) => (changedKind(column) ? widestOf(fittedTypeOf(column)) : column.type));
  const tags = columns[0].tags.filter((tag) => columns.every((column) => column.tags.includes(tag)));
  return {
    columns: [{ ...tupleKey(graph, columns, name, { missingIf: "all" }), tags }],
    fittedType: BINARY,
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

export type Vocabulary = Fitted<KeyedState>;

/** Makes values of `type` from each key's place in a vocabulary, which is -1 if it is unknown or missing. */
export type ToIds = (scope: Scope, keys: FlatVector, ranks: Int32Array) => FlatVector;

export function encode(
  graph: Graph,
  column: Column,
  vocabulary: Vocabulary,
  { type, needs, toIds }: { type: DataType; needs?: readonly Fitted<unknown>[]; toIds: ToIds },
): Column {
  // A column that was all null may have had no type at the fit, and may have any now.
  if (vocabulary.result?.table?.rows === 0) {
    const noneKnown = (scope: Scope, keys: FlatVector) =>
      toIds(scope, keys, scope.allocate(Int32Array, keys.length).fill(-1));
    return graph.mapElements(column, type, noneKnown, { needs });
  }
  return graph.lookUp(column, vocabulary, { types: [type], needs }, (scope, keys, { rows }) => [
    toIds(scope, keys, rows),
  ])[0];
}

/** NVTabular's files have a layout of their own, and record the id that they start at. */
const NVTABULAR_FILE = /(^|[/\\])unique\.[^/\\]+\.parquet\/?$/;

function listed(graph: Graph, name: string, own: DataType, entries: readonly unknown[]): Vocabulary {
  // An entry may be meant for later data, which can have wider integers than the fit's, or a type where it had none.
  const candidates = isInteger(own) ? [own, INT64] : own.kind === "null" ? [INT64, FLOAT64, STRING, BOOL] : [own];
  const misfit = (type: DataType) => entries.find((entry) => parseValue(type, entry) === undefined);
  const type = candidates.find((candidate) => misfit(candidate) === undefined);
  if (type) return graph.storeVocabulary(name, type, { values: entries.map((entry) => parseValue(type, entry)!) });
  const entry = JSON.stringify(misfit(candidates.at(-1)!));
  throw usageError(
    `vocabs for ${quote(name)} has ${entry}, which is not a value of type ${typeName(own)}. Correct or remove it.`,
  );
}

/** The type that holds a file's entries, and finds the column's values among them. */
function entryType(own: DataType, given: DataType): DataType | undefined {
  if (isInteger(own) && isInteger(given)) return commonType(own, given) ?? given;
  // Pandas writes integers as floats. One with a fraction is refused when it is read.
  if (isInteger(own) && isFloat(given)) return own.kind === "uint64" ? own : INT64;
  return own.kind === "null" ? given : commonType(own, given) && own;
}

/** The entries are the file's only column, or else the one named as the vocabulary is, or else `value`. */
function filed(graph: Graph, name: string, own: DataType, path: string): Vocabulary {
  const all = graph.sideTable(path);
  const names = all.map((column) => column.name);
  const wanted = all.length === 1 ? names[0] : names.includes(name) ? name : "value";
  const column = all[names.indexOf(wanted)];
  if (!column) throw usageError(`${path} has no column ${quote(name)} or "value". ${suggest(name, names)}`);
  const type = isNested(column.type) ? undefined : entryType(own, column.type);
  if (type) return graph.storeVocabulary(name, type, { column });
  throw usageError(
    `vocabs for ${quote(name)} needs entries of type ${typeName(own)}, but ${quote(wanted)} in ${path} is ${typeName(column.type)}. Convert it to a Parquet file of that type, or list the entries in the spec.`,
  );
}

export function vocabularyOf(
  graph: Graph,
  settings: Settings,
  { columns, fittedType }: Keys,
  keepCounts: boolean,
): Vocabulary {
  const { name, supplied, maxSize, freqThreshold, reserved } = settings;
  const keyType = elementType(columns[0].type);
  if (typeof supplied === "object") return listed(graph, name, fittedType, supplied);
  if (supplied !== undefined && !NVTABULAR_FILE.test(supplied)) return filed(graph, name, fittedType, supplied);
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
