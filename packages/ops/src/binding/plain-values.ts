import {
  arrayTypeOf,
  type DataType,
  decimalText,
  integerRange,
  isFloat,
  isInteger,
  locate,
  MILLISECONDS_PER_DAY,
  MillraceError,
  parseValue,
  quote,
  typeName,
  UNITS_PER_SECOND,
  type Value,
  type ValueRecord,
} from "@millrace/core";

/** A cell as programs want it. A 64-bit integer is a number, unless only a bigint can hold it. */
export type PlainValue = null | boolean | number | bigint | string | Date | Uint8Array | PlainValue[] | PlainRow;
export interface PlainRow {
  [column: string]: PlainValue;
}

const SHOWN_CHARACTERS = 40;

export const plainInteger = (value: bigint): number | bigint =>
  Number.isSafeInteger(Number(value)) ? Number(value) : value;

/** A Date, or ISO 8601 text where that would drop digits. */
function plainInstant(ticks: bigint, ticksPerSecond: number): PlainValue {
  const perMillisecond = BigInt(ticksPerSecond / 1000);
  const rest = ((ticks % perMillisecond) + perMillisecond) % perMillisecond;
  const date = new Date(Number((ticks - rest) / perMillisecond));
  if (Number.isNaN(date.getTime())) return plainInteger(ticks);
  return rest === 0n ? date : date.toISOString().replace("Z", `${String(perMillisecond + rest).slice(1)}Z`);
}

export function toPlainValue(type: DataType, value: Value): PlainValue {
  if (value === null) return null;
  switch (type.kind) {
    case "list":
      return (value as Value[]).map((element) => toPlainValue(type.element, element));
    case "struct":
      return Object.fromEntries(
        type.fields.map((field) => [field.name, toPlainValue(field.type, (value as ValueRecord)[field.name])]),
      );
    case "date":
      return new Date((value as number) * MILLISECONDS_PER_DAY);
    case "timestamp":
      return plainInstant(value as bigint, UNITS_PER_SECOND[type.unit]);
    case "decimal":
      return decimalText(value as bigint, type.scale);
    default:
      return typeof value === "bigint" ? plainInteger(value) : (value as PlainValue);
  }
}

export const isRecord = (given: unknown): given is Readonly<Record<string, unknown>> =>
  typeof given === "object" && given !== null && !Array.isArray(given);

export const isList = (given: unknown): given is ArrayLike<unknown> & Iterable<unknown> =>
  Array.isArray(given) || (ArrayBuffer.isView(given) && "length" in given);

function shown(given: unknown): string {
  if (Array.isArray(given)) return `a list of ${given.length}`;
  if (typeof given === "function") return "a function";
  if (isRecord(given) && !(given instanceof Date)) return "an object";
  const text = String(given);
  const short = text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
  return typeof given === "string" ? `the text ${quote(short)}` : short;
}

/** A value that a row cannot have. */
export class FieldError extends MillraceError {
  readonly field: string;
  /** Its position, when several rows were given. */
  row: number | undefined;

  constructor(field: string, finding: string) {
    super("data", `Field ${quote(field)} ${finding}`);
    this.field = field;
  }
}

/** Says which of several rows an error is about. */
export function atRow(error: unknown, row: number): unknown {
  if (error instanceof FieldError) error.row = row;
  return locate(error, `Row ${row}`);
}

function refusal(field: string, type: DataType, given: unknown): FieldError {
  if (given === undefined) return new FieldError(field, "is absent. Give it a value, or null if it has none.");
  const isRounded =
    Number.isInteger(given) && !Number.isSafeInteger(given) && arrayTypeOf(type)?.BYTES_PER_ELEMENT === 8;
  if (isRounded)
    return new FieldError(field, `is ${given}, which may already have lost digits. Give it as a string or a bigint.`);
  const range = isInteger(type) ? ` (a whole number from ${integerRange(type.kind).join(" to ")})` : "";
  return new FieldError(field, `is ${shown(given)}, but must be ${typeName(type)}${range}, or null.`);
}

/** What a program gave for a field, as it is stored. Anything that the type cannot hold exactly is refused. */
export function fromPlainValue(field: string, type: DataType, given: unknown): Value {
  if (given === null) return null;
  if (type.kind === "list") {
    if (!isList(given) || given.length !== (type.size ?? given.length)) throw refusal(field, type, given);
    return Array.from(given, (item, at) => fromPlainValue(`${field}[${at}]`, type.element, item));
  }
  if (type.kind === "struct") {
    if (!isRecord(given)) throw refusal(field, type, given);
    return Object.fromEntries(
      type.fields.map((part) => [part.name, fromPlainValue(`${field}.${part.name}`, part.type, given[part.name])]),
    );
  }
  // JSON has no other way to write these.
  if (isFloat(type) && (given === "Infinity" || given === "-Infinity")) return Number(given);
  const value = given === undefined ? undefined : parseValue(type, given);
  if (value === undefined) throw refusal(field, type, given);
  return value;
}

/** JSON has no 64-bit integers, infinities or bytes. The first two become text, which is also accepted as input. */
export const plainJson = (value: unknown): string =>
  JSON.stringify(value, (_key, item: unknown) => {
    if (typeof item === "bigint" || (typeof item === "number" && !Number.isFinite(item))) return String(item);
    return item instanceof Uint8Array ? [...item] : item;
  });
