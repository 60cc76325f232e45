import {
  BINARY,
  BOOL,
  type BytesVector,
  commonType,
  type DataType,
  decimalText,
  durationUnit,
  type FixedVector,
  FLOAT32,
  FLOAT64,
  type FlatVector,
  INT32,
  INT64,
  INTEGER_KINDS,
  type IntegerKind,
  integerRange,
  isFloat,
  isInteger,
  isNumeric,
  parseValue,
  quote,
  type Scope,
  STRING,
  sameType,
  suggest,
  typeName,
  UNITS_PER_SECOND,
  usageError,
  type Value,
  valueAt,
  vectorOf,
} from "@millrace/core";
import { caster, castValues, doublesOf, kernelsOf } from "@millrace/kernels";
import { type Conversion, conversionOf, isTemporal, ticksPerDay } from "./conversions.ts";
import { ADD, long, OPERATION, onIntegers, rescaled } from "./integers.ts";
import { constant, fromDoubles, type Outcome, strict, type Term, wrongType } from "./term.ts";
import { parseTexts, spellTexts } from "./text-casts.ts";

const SQL_INTEGERS = ["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"];
const named = (type: DataType, ...names: string[]) => names.map((name) => [name, type] as const);
const TYPES = new Map<string, DataType>([
  ...INTEGER_KINDS.flatMap((kind, at) => named({ kind }, SQL_INTEGERS[at], kind.toUpperCase())),
  ...named(INT32, "INT"),
  // In SQL the 8 counts bytes.
  ...named(INT64, "INT8", "LONG"),
  ...named(FLOAT32, "FLOAT", "REAL", "FLOAT4", "FLOAT32"),
  ...named(FLOAT64, "DOUBLE", "FLOAT8", "FLOAT64"),
  ...named(STRING, "VARCHAR", "TEXT", "STRING"),
  ...named(BOOL, "BOOLEAN", "BOOL"),
  ...named({ kind: "date" }, "DATE"),
  ...named({ kind: "timestamp", unit: "us", utc: false }, "TIMESTAMP", "DATETIME"),
  ...named({ kind: "timestamp", unit: "us", utc: true }, "TIMESTAMPTZ"),
  ...named({ kind: "timestamp", unit: "ms", utc: false }, "TIMESTAMP_MS"),
  ...named({ kind: "timestamp", unit: "ns", utc: false }, "TIMESTAMP_NS"),
]);

export function typeNamed(name: string): DataType {
  const type = TYPES.get(name.toUpperCase());
  if (!type) throw usageError(`${quote(name)} is not a type. ${suggest(name, [...TYPES.keys()])}`);
  return type;
}

function misfit(value: Value, from: DataType, type: DataType): string {
  const text = from.kind === "decimal" ? decimalText(value as bigint, from.scale) : String(value);
  return `The value ${typeof value === "string" ? quote(text.slice(0, 100)) : text} cannot be converted to ${typeName(type)}.`;
}

const roundHalfEven = (x: number) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));

type Refuse = (outcome: Outcome, vector: FlatVector, row: number) => void;

/**
 * Stores results that were computed as floats. Where one may have been rounded, or lies outside the type,
 * `exact` gives the true value: undefined if there is none, and null if it is missing.
 */
export function integerResults(type: { kind: IntegerKind }) {
  const [min, max] = integerRange(type.kind);
  const [low, high] = [min, max].map((end) =>
    Math.max(Number.MIN_SAFE_INTEGER, Math.min(Number(end), Number.MAX_SAFE_INTEGER)),
  );
  return (
    scope: Scope,
    results: Float64Array,
    outcome: Outcome,
    exact: (row: number) => bigint | null | undefined,
    refuse: (row: number, value: bigint | undefined) => void,
  ): FixedVector => {
    const doubtful = scope.allocate(Int32Array, results.length);
    let count = 0;
    for (let row = 0; row < results.length; row++) {
      if (results[row] >= low && results[row] <= high) continue;
      results[row] = 0;
      if (outcome.has(row)) doubtful[count++] = row;
    }
    const vector = fromDoubles(scope, type, results, outcome);
    for (const row of doubtful.subarray(0, count)) {
      const value = exact(row);
      if (value === null) outcome.drop(row);
      else if (value === undefined || value < min || value > max) refuse(row, value);
      else vector.values[row] = vector.values.BYTES_PER_ELEMENT === 8 ? value : Number(value);
    }
    return vector;
  };
}

function castNumbers(term: Term, type: DataType, refuse: Refuse): Term {
  if (type.kind === "float64")
    return strict(type, [term], (scope, [vector], outcome) =>
      fromDoubles(scope, type, doublesOf(scope, vector), outcome),
    );
  const isWidening = isInteger(type) && isInteger(term.type) && commonType(type, term.type)?.kind === type.kind;
  if (isWidening) return onIntegers(type, [term, long(0)], "CAST", ADD);
  const store = isInteger(type) && integerResults(type);
  return strict<FixedVector>(type, [term], (scope, [vector], outcome) => {
    const doubles = scope.copy(Float64Array, doublesOf(scope, vector));
    const { byteOffset, length } = doubles;
    if (store && isFloat(term.type))
      kernelsOf(scope).combineDoubles(OPERATION.nearest, byteOffset, -1, byteOffset, -1, length, byteOffset);
    for (let row = 0; type.kind === "bool" && row < length; row++) doubles[row] = +(doubles[row] !== 0);
    if (store) {
      const exact = (row: number, value = vector.values[row]) =>
        typeof value === "bigint" ? value : Number.isFinite(value) ? BigInt(roundHalfEven(value)) : undefined;
      return store(scope, doubles, outcome, exact, (row) => refuse(outcome, vector, row));
    }
    for (let row = 0; type.kind === "float32" && row < doubles.length; row++)
      if (Number.isFinite(doubles[row]) && !Number.isFinite(Math.fround(doubles[row]))) refuse(outcome, vector, row);
    return fromDoubles(scope, type, doubles, outcome);
  });
}

/** Rounds the nearest floats, and leaves to `round` those that cannot tell which side of a half their decimals are on. */
function castDecimals(term: Term, type: DataType, round: Conversion, refuse: Refuse): Term {
  if (!isInteger(type)) return strict(type, [term], (scope, [vector]) => castValues(scope, vector, type));
  const store = integerResults(type);
  return strict(type, [term], (scope, [vector], outcome) => {
    const { values } = castValues(scope, vector, FLOAT64) as FixedVector<Float64Array>;
    for (let row = 0; row < values.length; row++) {
      const whole = Math.round(values[row]);
      values[row] = whole - values[row] === 0.5 || Math.abs(whole) >= 2 ** 52 ? Number.NaN : whole;
    }
    const exact = (row: number) => round(valueAt(vector, row)) as bigint | undefined;
    return store(scope, values, outcome, exact, (row) => refuse(outcome, vector, row));
  });
}

/** A value that does not convert is an error or, if `lenient`, missing. */
export function cast(term: Term, type: DataType, lenient = false): Term {
  const { type: from, literal } = term;
  if (sameType(from, type)) return term;
  if (from.kind === "null") return constant(type, null);
  const refuse: Refuse = (outcome, vector, row) =>
    lenient
      ? outcome.drop(row)
      : outcome.fail(row, `${misfit(valueAt(vector, row), from, type)} TRY_CAST would make it missing.`);
  const [fromUnit, toUnit] = [durationUnit(from), durationUnit(type)];
  if (fromUnit && toUnit) return rescaled(term, type, [UNITS_PER_SECOND[fromUnit], UNITS_PER_SECOND[toUnit]]);
  if (isTemporal(from) && isTemporal(type) && literal === undefined && !lenient)
    return rescaled(term, type, [ticksPerDay(from), ticksPerDay(type)]);
  if ([from, type].every((each) => isNumeric(each) || each.kind === "bool")) {
    const same = literal === undefined ? undefined : parseValue(type, literal);
    const fits = same !== undefined && (type.kind !== "float32" || Number.isFinite(Math.fround(same as number)));
    return fits ? constant(type, same) : castNumbers(term, type, refuse);
  }
  if (type.kind === "binary" || (type.kind === "list" && from.kind === "list")) {
    const convert = caster(type);
    return strict(type, [term], (scope, [vector]) => convert(scope, vector) as FlatVector);
  }
  const convert = conversionOf(from, type);
  if (!convert) throw usageError(`${typeName(from)} cannot be converted to ${typeName(type)}.`);
  if (literal !== undefined) {
    const value = literal === null ? null : convert(literal);
    if (value === undefined && !lenient) throw usageError(misfit(literal, from, type));
    return constant(type, value ?? null);
  }
  if (from.kind === "decimal" && isNumeric(type)) return castDecimals(term, type, convert, refuse);
  return strict(type, [term], (scope, [vector], outcome) => {
    const texts = type.kind === "string" && spellTexts(scope, vector);
    if (texts) return texts;
    const convertRow = (row: number) => {
      const value = outcome.has(row) ? convert(valueAt(vector, row)) : null;
      if (value === undefined) refuse(outcome, vector, row);
      else if (value === null) outcome.drop(row);
      return value ?? null;
    };
    if (from.kind === "string" && type.kind !== "bool")
      return parseTexts(scope, vector as BytesVector, type, convertRow);
    const values = Array.from({ length: vector.length }, (_, row) => convertRow(row));
    return vectorOf(scope, type, values) as FlatVector;
  });
}

/** An argument that counts something, as int64. */
export function wholeNumber(term: Term, name: string): Term {
  if (!isInteger(term.type) && term.type.kind !== "null") throw wrongType(name, "whole numbers", term);
  return cast(term, INT64);
}

export function textOf(term: Term, name: string): Term {
  if (term.type.kind !== "string" && term.type.kind !== "null") throw wrongType(name, "a string", term);
  return cast(term, STRING);
}

const BYTE_KINDS: readonly DataType["kind"][] = ["string", "binary", "fixedBinary"];
const isWholeNumber = (type: DataType) => isInteger(type) || type.kind === "bool";

function wider(a: DataType, b: DataType): DataType | undefined {
  const [left, right] = [a, b].map((type) =>
    type.kind === "decimal" ? FLOAT64 : type.kind === "float16" ? FLOAT32 : type,
  );
  if (isTemporal(left) && isTemporal(right)) return ticksPerDay(left) >= ticksPerDay(right) ? left : right;
  if (isFloat(left) && isWholeNumber(right)) return left;
  if (isFloat(right) && isWholeNumber(left)) return right;
  if (isWholeNumber(left) && isWholeNumber(right))
    return left.kind === "bool" ? right : right.kind === "bool" ? left : (commonType(left, right) ?? INT64);
  return [left, right].some(({ kind }) => kind === "fixedBinary") &&
    [left, right].every(({ kind }) => BYTE_KINDS.includes(kind))
    ? BINARY
    : commonType(left, right);
}

/** Whether a literal simply takes this type. */
function adapts({ literal, type: own }: Term, type: DataType): boolean {
  if (literal === undefined || type.kind === "null") return false;
  if (own.kind === "string") return isNumeric(type) || isTemporal(type) || type.kind === "bool";
  if (isInteger(own)) return isInteger(type) && parseValue(type, literal) !== undefined;
  return own.kind === "float64" && type.kind === "float32" && Number.isFinite(Math.fround(literal as number));
}

/** The type that all the terms convert to. Literals follow the other terms where they can. */
export function sharedType(terms: readonly Term[], name: string): DataType {
  const inOrder = [
    ...terms.filter(({ literal }) => literal === undefined),
    ...terms.filter(({ literal }) => literal !== undefined),
  ];
  return inOrder.reduce(
    (type: DataType, term) => {
      const next = adapts(term, type) ? type : wider(type, term.type);
      if (next) return next;
      throw usageError(`${name} cannot mix ${typeName(type)} and ${typeName(term.type)}. Convert one with CAST.`);
    },
    { kind: "null" },
  );
}

export function unify(terms: readonly Term[], name: string): Term[] {
  const type = sharedType(terms, name);
  return terms.map((term) => cast(term, type));
}
