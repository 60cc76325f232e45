// The types that users give columns by name, with `--type` or the `types` option.
import {
  type DataType,
  type DurationUnit,
  FLOAT_KINDS,
  INTEGER_KINDS,
  quote,
  suggest,
  usageError,
} from "@millrace/core";
import { expandRange } from "@millrace/ops";
import type { ReadOptions } from "./options.ts";

const SIMPLE_TYPES = [...INTEGER_KINDS, ...FLOAT_KINDS, "bool", "string", "binary", "date"] as const;
const ALIASES = new Map(
  Object.entries({ int: "int64", float: "float64", double: "float64", boolean: "bool", str: "string", text: "string" }),
);

export function typeNamed(given: string): DataType | undefined {
  const name = ALIASES.get(given.toLowerCase()) ?? given.toLowerCase().replaceAll(" ", "");
  const kind = SIMPLE_TYPES.find((simple) => simple === name);
  if (kind) return { kind };
  const duration = /^duration\[(s|ms|us|ns)\]$/.exec(name)?.[1];
  if (duration) return { kind: "int64", duration: duration as DurationUnit };
  const time = /^timestamp(?:\[(ms|us|ns)(,utc)?\])?$/.exec(name);
  if (time) return { kind: "timestamp", unit: (time[1] ?? "us") as "us", utc: time[2] !== undefined };
  const [precision, scale] = /^decimal\((\d+),(\d+)\)$/.exec(name)?.slice(1).map(Number) ?? [];
  return precision >= 1 && precision <= 38 && scale <= precision ? { kind: "decimal", precision, scale } : undefined;
}

/** As `typeNamed`, and also `list<float32>` or, with a length, `list<float32, 128>`. */
export function nestedTypeNamed(given: string): DataType | undefined {
  const [, inner, size] = /^list<(.{1,200}?)(?:, ?([1-9]\d{0,8}))?>$/i.exec(given) ?? [];
  if (!inner) return typeNamed(given);
  const element = nestedTypeNamed(inner);
  return element && { kind: "list", element, ...(size && { size: Number(size) }) };
}

function parseType(given: string, named: typeof typeNamed): DataType {
  const type = named(given);
  if (type) return type;
  const valid = [...SIMPLE_TYPES.toReversed(), "timestamp", "timestamp[ms, UTC]", "decimal(18, 2)"];
  throw usageError(`There is no type ${quote(given)}. ${suggest(given, valid)}`);
}

/** The `types` option for each single column. A key is one of `names` if it can be, and otherwise may be a range. */
export function declaredTypes(
  { types = {} }: ReadOptions,
  names: readonly string[],
  named = typeNamed,
): Map<string, DataType> {
  return new Map(
    Object.entries(types).flatMap(([key, type]) =>
      (names.includes(key) ? [key] : (expandRange(key) ?? [key])).map(
        (name) => [name, parseType(type, named)] as const,
      ),
    ),
  );
}

/** As `declaredTypes`, where `names` are all the columns that there are. */
export function declaredTypesAmong(options: ReadOptions, names: readonly string[]): Map<string, DataType> {
  const [declared, known] = [declaredTypes(options, names), new Set(names)];
  const unknown = [...declared.keys()].find((name) => !known.has(name));
  if (unknown === undefined) return declared;
  throw usageError(`--type names ${quote(unknown)}, which is not a column. ${suggest(unknown, names)}`);
}
