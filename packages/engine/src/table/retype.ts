// The conversions that `--type` asks of typed files, beyond those between numbers and between units.
import { isUtf8 } from "node:buffer";
import {
  type BytesVector,
  commonType,
  type DataType,
  dataError,
  type FlatVector,
  isNumber,
  isNumeric,
  quote,
  typeName,
  type Value,
  valueAt,
  valuesOf,
  vectorOf,
} from "@millrace/core";
import { spell } from "@millrace/formats";
import { copyOfValidity, type ElementFunction } from "@millrace/kernels";
import { type Conversion, conversionOf, parseTexts, spellTexts } from "@millrace/ops";

function checkedText(type: DataType): ElementFunction {
  return (_scope, vector) => {
    const { offsets, bytes, length } = vector as BytesVector;
    // Bytes that are text as a whole are text in pieces too, unless a piece starts within a character.
    const splitsCharacter = (start: number) => start < offsets[length] && (bytes[start] & 0xc0) === 0x80;
    if (!isUtf8(bytes.subarray(offsets[0], offsets[length])) || offsets.some(splitsCharacter))
      throw dataError("It holds bytes that are not UTF-8, so it cannot be read as text. Leave it binary.");
    return [{ ...vector, type }];
  };
}

function convertValue(value: Value, type: DataType, convert: Conversion): Value {
  const converted = value === null ? null : convert(value);
  if (converted !== undefined) return converted;
  throw dataError(`${quote(String(value).slice(0, 60))} is not ${typeName(type)}. Give the column another --type.`);
}

const eachValue =
  (type: DataType, convert: Conversion): ElementFunction =>
  (scope, vector) => {
    const texts = type.kind === "string" && spellTexts(scope, vector);
    if (texts) return [{ ...texts, valid: vector.valid }];
    const values = valuesOf(vector).map((value) => convertValue(value, type, convert));
    return [vectorOf(scope, type, values) as FlatVector];
  };

/** A kernel takes the plain spellings, and `convert` the others. */
const parsedNumbers =
  (type: DataType, convert: Conversion): ElementFunction =>
  (scope, vector) => {
    const valid = copyOfValidity(scope, vector);
    const numbers = parseTexts(scope, vector as BytesVector, type, (row) => {
      const value = convertValue(valueAt(vector, row), type, convert);
      valid[row] = +(value !== null);
      return value;
    });
    return [{ ...numbers, valid }];
  };

/** Undefined where a cast does it, or nothing does. */
export function retyping(from: DataType, to: DataType): ElementFunction | undefined {
  if (to.kind === "string" && (from.kind === "binary" || from.kind === "fixedBinary")) return checkedText(to);
  if (from.kind === "string" && to.kind !== "binary")
    return (isNumeric(to) ? parsedNumbers : eachValue)(to, (text) => spell(text as string, { type: to })?.value);
  const convert =
    to.kind === "string" || (from.kind === "date" && to.kind === "timestamp") ? conversionOf(from, to) : undefined;
  return convert && eachValue(to, convert);
}

export const canRetype = (from: DataType, to: DataType): boolean =>
  (isNumber(to) && (isNumber(from) || from.kind === "bool")) ||
  (from.kind === "timestamp" && to.kind === "timestamp") ||
  commonType(from, to) !== undefined ||
  retyping(from, to) !== undefined;
