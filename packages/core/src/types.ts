export const INTEGER_KINDS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"] as const;
export const FLOAT_KINDS = ["float32", "float64"] as const;

export type IntegerKind = (typeof INTEGER_KINDS)[number];
export type FloatKind = (typeof FLOAT_KINDS)[number];
export type TimeUnit = "ms" | "us" | "ns";
export type DurationUnit = "s" | TimeUnit;

/** Types that need no parameters. A `date` counts days from 1970; `null` is a column with no values at all. */
export type SimpleKind = IntegerKind | FloatKind | "float16" | "bool" | "string" | "binary" | "date" | "null";

export interface ListType {
  readonly kind: "list";
  readonly element: DataType;
  /** Set when every list has this length. */
  readonly size?: number;
  /** Set when the list is a map: its elements are structs of a key and a value. */
  readonly map?: true;
}

export type DataType =
  /** A duration is an int64 that has a unit, so whatever takes integers takes it too. */
  | { readonly kind: SimpleKind; readonly duration?: DurationUnit; readonly isUnread?: true }
  /** A `zone` says only how to show the instants, so types that differ in it alone count as the same. */
  | { readonly kind: "timestamp" | "time"; readonly unit: TimeUnit; readonly utc: boolean; readonly zone?: string }
  | { readonly kind: "decimal"; readonly precision: number; readonly scale: number }
  | { readonly kind: "fixedBinary"; readonly size: number; readonly uuid?: true }
  | ListType
  | { readonly kind: "struct"; readonly fields: readonly Field[] };

export interface Field {
  readonly name: string;
  readonly type: DataType;
}

export const BOOL: DataType = { kind: "bool" };
export const INT32: DataType = { kind: "int32" };
export const INT64: DataType = { kind: "int64" };
export const UINT32: DataType = { kind: "uint32" };
export const FLOAT32: DataType = { kind: "float32" };
export const FLOAT64: DataType = { kind: "float64" };
export const STRING: DataType = { kind: "string" };
export const BINARY: DataType = { kind: "binary" };

/** Stands for a field of a struct that is passed over, whatever the files hold there. No job may use its values. */
export const UNREAD: DataType = { kind: "null", isUnread: true };

export const isUnread = (type: DataType): boolean => type.kind === "null" && type.isUnread === true;
export const isInteger = (type: DataType): type is { kind: IntegerKind } =>
  (INTEGER_KINDS as readonly string[]).includes(type.kind);
export const isFloat = ({ kind }: DataType): boolean => kind === "float32" || kind === "float64" || kind === "float16";
export const isNumeric = (type: DataType): boolean => isInteger(type) || isFloat(type);
export const isNumber = (type: DataType): boolean => isNumeric(type) || type.kind === "decimal";
export const durationUnit = (type: DataType): DurationUnit | undefined =>
  type.kind === "int64" ? type.duration : undefined;
export const isNested = ({ kind }: DataType): boolean => kind === "list" || kind === "struct";

/** The type of a list's innermost elements, or a scalar's own. */
export const elementType = (type: DataType): DataType => (type.kind === "list" ? elementType(type.element) : type);

/** Whether any scalar in the type passes the test, however deep in lists and structs. */
export function hasLeaf(type: DataType, test: (leaf: DataType) => boolean): boolean {
  const element = elementType(type);
  return element.kind === "struct" ? element.fields.some((field) => hasLeaf(field.type, test)) : test(element);
}

/** `type` with its innermost elements replaced: the result of working on it element by element. */
export const withElementType = (type: DataType, element: DataType): DataType =>
  type.kind === "list" ? { ...type, element: withElementType(type.element, element) } : element;

export const integerBits = (kind: IntegerKind): number => Number(kind.slice(kind.indexOf("t") + 1));

export function integerRange(kind: IntegerKind): readonly [min: bigint, max: bigint] {
  const span = 1n << BigInt(integerBits(kind));
  return kind.startsWith("u") ? [0n, span - 1n] : [-span / 2n, span / 2n - 1n];
}

export const UNITS_PER_SECOND: Readonly<Record<DurationUnit, number>> = { s: 1, ms: 1e3, us: 1e6, ns: 1e9 };

export function typeName(type: DataType): string {
  switch (type.kind) {
    case "timestamp":
    case "time":
      return `${type.kind}[${type.unit}${type.utc ? ", UTC" : ""}]`;
    case "decimal":
      return `decimal(${type.precision}, ${type.scale})`;
    case "fixedBinary":
      return type.uuid ? "uuid" : `binary(${type.size})`;
    case "list":
      return `${type.map ? "map" : "list"}<${typeName(type.element)}${type.size === undefined ? "" : `, ${type.size}`}>`;
    case "struct":
      return `struct<${type.fields.map((field) => `${field.name}: ${typeName(field.type)}`).join(", ")}>`;
    default:
      return type.duration ? `duration[${type.duration}]` : type.kind;
  }
}

export const sameType = (a: DataType, b: DataType): boolean => a === b || typeName(a) === typeName(b);

function commonInteger(a: IntegerKind, b: IntegerKind): DataType | undefined {
  const [aMin, aMax] = integerRange(a);
  const [bMin, bMax] = integerRange(b);
  const kind = [a, b, ...INTEGER_KINDS].find((candidate) => {
    const [min, max] = integerRange(candidate);
    return min <= aMin && min <= bMin && max >= aMax && max >= bMax;
  });
  return kind && { kind };
}

/** Most readers take no wider decimal. */
const USUAL_DECIMAL_DIGITS = 38;

function digitsOf(type: DataType): { readonly precision: number; readonly scale: number } {
  return type.kind === "decimal"
    ? type
    : { precision: String(integerRange(type.kind as IntegerKind)[1]).length, scale: 0 };
}

/** For decimals, and decimals beside integers. */
function commonDecimal(left: DataType, right: DataType): DataType | undefined {
  const [a, b] = [digitsOf(left), digitsOf(right)];
  const scale = Math.max(a.scale, b.scale);
  const precision = scale + Math.max(a.precision - a.scale, b.precision - b.scale);
  const isReadable = precision <= Math.max(USUAL_DECIMAL_DIGITS, a.precision, b.precision);
  return isReadable ? { kind: "decimal", precision, scale } : undefined;
}

/** The narrowest type that both convert to, if there is one. Other numbers beside floats become float64. */
export function commonType(a: DataType, b: DataType): DataType | undefined {
  if (sameType(a, b) || b.kind === "null") return a;
  if (a.kind === "null") return b;
  const [aUnit, bUnit] = [durationUnit(a), durationUnit(b)];
  if (aUnit && bUnit) return UNITS_PER_SECOND[aUnit] > UNITS_PER_SECOND[bUnit] ? a : b;
  if (isInteger(a) && isInteger(b)) return commonInteger(a.kind, b.kind);
  if (isFloat(a) && isFloat(b)) return a.kind === "float64" || b.kind === "float64" ? FLOAT64 : FLOAT32;
  if (isNumber(a) && isNumber(b)) return isFloat(a) || isFloat(b) ? FLOAT64 : commonDecimal(a, b);
  if ([a, b].every(({ kind }) => kind === "string" || kind === "binary")) return BINARY;
  if (a.kind === "timestamp" && b.kind === "timestamp" && a.utc === b.utc) {
    return UNITS_PER_SECOND[a.unit] > UNITS_PER_SECOND[b.unit] ? a : b;
  }
  if (a.kind === "list" && b.kind === "list" && !a.map && !b.map) {
    const element = commonType(a.element, b.element);
    return element && { kind: "list", element, ...(a.size === b.size && a.size !== undefined && { size: a.size }) };
  }
  return undefined;
}

export const MILLISECONDS_PER_DAY = 86_400_000;

/**
 * The field of `others` that stands for `name`, which is one of `own`. Names that differ only in case are the same
 * field, unless either struct has both.
 */
export function matchingField(name: string, own: readonly Field[], others: readonly Field[]): Field | undefined {
  const alike = (fields: readonly Field[]) => fields.filter((field) => field.name.toLowerCase() === name.toLowerCase());
  const exact = others.find((field) => field.name === name);
  if (exact) return exact;
  const candidates = alike(others);
  return candidates.length === 1 && alike(own).length === 1 ? candidates[0] : undefined;
}
