// Guesses what each column is for, from its name, type, tags and first values.
import { type ColumnSchema, elementType, isFloat, isInteger, isNumber } from "@millrace/core";
import type { InputColumn } from "@millrace/ops";

export type Row = Readonly<Record<string, unknown>>;

export interface Sample {
  readonly rows: readonly Row[];
  /** Whether they are all of the data. */
  readonly isWhole: boolean;
}

export type Treatment =
  "label" | "class" | "id" | "categorical" | "continuous" | "skewed" | "flag" | "vector" | "other";

export type Role =
  | { readonly kind: Treatment }
  /** `time` is the column as a date or a timestamp, in terms of `x`. */
  | { readonly kind: "time"; readonly time: string; readonly hasClock: boolean }
  | { readonly kind: "omitted"; readonly reason: string };

const LABEL_NAME =
  /^(labels?|targets?|y|class|outcome|rating|(is_?)?(click(ed)?|fraud|churn(ed)?|spam|converted|survived))$/i;
const CODE_NAME = /(^|[^a-z])(code|zip|type|category)$|^c\d+$/i;
const ID_NAME = /(^|[^a-z])(id|key|uuid)$/i;
const CAMEL_ID_NAME = /[a-z]I[dD]$/;
const TIME_NAME = /time(stamp)?$|(^|[^a-z])(ts|at|date|epoch|created|updated|timestamp|time)($|[^a-z])/i;
const TIME_TEXT = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| UTC|[+-]\d\d(:\d\d)?)?)?$/;
/** As pandas and Dask store an index that has no name, and as pandas reads one back from CSV, again and again or merged. */
const ROW_NUMBERS = /^(__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+|_[xy])*)$/;
/** Values are taken for row ids or prose if a sample of at least this many has no repeat. */
const LEAST_UNIQUE_VALUES = 500;
/** Fewer values than this say nothing of a column. */
const LEAST_VALUES = 30;
/** From 1980 to 2065. */
const EPOCH_SECONDS = [3.2e8, 3e9];
const EPOCH_UNITS = [
  [1, "to_timestamp(x)"],
  [1e3, "epoch_ms(x::BIGINT)"],
  [1e6, "to_timestamp(x / 1e6)"],
  [1e9, "to_timestamp(x / 1e9)"],
] as const;

const omitted = (reason: string): Role => ({ kind: "omitted", reason });
const valuesOf = (name: string, { rows }: Sample) =>
  rows.map((row) => row[name] ?? null).filter((value) => value !== null);

/** pandas writes its index to CSV as a first column with no name, whose whole numbers never repeat. */
function hasUnnamedIndex([first, second]: readonly ColumnSchema[], rows: readonly Row[]): boolean {
  if (first.name !== "column1" || second.name === "column2" || !isInteger(first.type)) return false;
  return rows.length > 1 && new Set(rows.map(({ column1 }) => column1)).size === rows.length;
}

function timeRole({ name, type }: ColumnSchema, values: readonly unknown[]): Role | undefined {
  if (type.kind === "date" || type.kind === "timestamp")
    return { kind: "time", time: "x", hasClock: type.kind !== "date" };
  if (values.length === 0) return undefined;
  if (type.kind === "string" && values.every((value) => TIME_TEXT.test(value as string)))
    return { kind: "time", time: "x::TIMESTAMP", hasClock: values.some((value) => (value as string).includes(":")) };
  if (!isNumber(type) || !TIME_NAME.test(name)) return undefined;
  const [first, last] = EPOCH_SECONDS;
  const unit = EPOCH_UNITS.find(([ticks]) =>
    values.every((value) => Number(value) >= first * ticks && Number(value) < last * ticks),
  );
  return unit && { kind: "time", time: unit[1], hasClock: true };
}

/** Never negative, with a largest value far beyond the usual ones. */
function isSkewed(values: readonly unknown[]): boolean {
  const sorted = Float64Array.from(values, Number).sort();
  return sorted.length >= LEAST_VALUES && sorted[0] >= 0 && sorted.at(-1)! > 30 * (1 + sorted[sorted.length >> 1]);
}

function listRole({ type }: ColumnSchema): Role {
  const element = elementType(type);
  if (type.kind !== "list" || type.element !== element || element.kind === "struct")
    return omitted("nested, so select its fields by name, as in column.field");
  if (type.size !== undefined && isNumber(element)) return { kind: "vector" };
  return { kind: isInteger(element) || element.kind === "string" ? "categorical" : "other" };
}

function featureRole(column: ColumnSchema, sample: Sample): Role {
  const { name, type, tags } = column;
  if (type.kind === "list" || type.kind === "struct") return listRole(column);
  const values = valuesOf(name, sample);
  const distinct = new Set(values).size;
  const time = timeRole(column, values);
  if (time) return time;
  if (sample.isWhole && values.length >= LEAST_VALUES && values.length === sample.rows.length && distinct === 1)
    return omitted("the same value in every row");
  if (type.kind === "bool") return { kind: "flag" };
  if (!isNumber(type) && type.kind !== "string") return omitted("of a type that models do not take");
  const isId = tags.includes("id") || ID_NAME.test(name) || CAMEL_ID_NAME.test(name);
  const hasFractions = isFloat(type) || (type.kind === "decimal" && type.scale > 0);
  const isCode = isId || tags.includes("categorical") || CODE_NAME.test(name);
  if (isNumber(type) && (hasFractions || tags.includes("continuous") || !isCode))
    return { kind: isSkewed(values) ? "skewed" : "continuous" };
  // PLINK's sample id is how results are matched to people.
  if (name === "iid") return { kind: "other" };
  // The first rows of a large table may all have different users, so a name such as user_id is believed.
  const mayRepeatLater = !sample.isWhole && (isId ? !/^(id|key|uuid)$/i.test(name) : isCode);
  if (values.length >= LEAST_UNIQUE_VALUES && distinct === values.length && !mayRepeatLater)
    return omitted("no value repeats, so probably a row id or prose");
  return { kind: isId ? "id" : "categorical" };
}

/** Those that are tagged or named as one, or else a last column with two values. */
function findLabels(schema: readonly ColumnSchema[], sample: Sample): ColumnSchema[] {
  const tagged = schema.filter(({ tags }) => tags.includes("target"));
  const named = tagged.length > 0 ? tagged : schema.filter(({ name }) => LABEL_NAME.test(name));
  const last = schema.at(-1)!;
  const values = valuesOf(last.name, sample);
  const isBinary = schema.length > 1 && values.length >= LEAST_VALUES && new Set(values).size === 2;
  return named.length === 0 && isBinary && !timeRole(last, values) ? [last] : named;
}

export function guessRoles(schema: readonly InputColumn[], sample: Sample): Role[] {
  const labels = findLabels(schema, sample);
  const hasIndex = schema.length > 1 && hasUnnamedIndex(schema, sample.rows);
  return schema.map((column, at): Role => {
    const { name, type, conflict } = column;
    if (conflict) return omitted("its type differs between files: see millrace inspect");
    if ((schema.length > 1 && ROW_NUMBERS.test(name)) || (at === 0 && hasIndex))
      return omitted("the row numbers of pandas");
    if (type.kind === "null") return omitted("no values");
    if (labels.includes(column)) return { kind: type.kind === "string" ? "class" : "label" };
    return featureRole(column, sample);
  });
}
