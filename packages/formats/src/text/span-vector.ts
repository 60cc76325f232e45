import {
  bytesVector,
  type DataType,
  listVector,
  type Scope,
  structVector,
  sumOf,
  type Value,
  type Vector,
  vectorOf,
} from "@millrace/core";
import { concat } from "@millrace/kernels";
import { JsonSpan } from "./json-span.ts";
import { hasDecimals, type Rules, toValue } from "./json-values.ts";

function parsedVector(scope: Scope, given: readonly unknown[], type: DataType, rules: Rules) {
  const values = given.map((item) => toValue(item, type, rules));
  return values.includes(undefined) ? undefined : vectorOf(scope, type, values as Value[]);
}

function textVector(scope: Scope, span: JsonSpan, type: DataType): Vector {
  let bytes = scope.allocate(Uint8Array, span.bytes.length);
  let length = 0;
  for (const text of span.longKind === "string" ? span.characters() : span.shown()) {
    const end = length + Buffer.byteLength(text);
    // Python's NaN is shown as null, which is longer.
    if (end > bytes.length) bytes = scope.resize(bytes, Math.ceil(1.25 * end));
    length += Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).write(text, length);
  }
  return bytesVector(type, scope.copy(Int32Array, Int32Array.of(0, length)), bytes.subarray(0, length), null);
}

function elementsOf(scope: Scope, span: JsonSpan, type: DataType, rules: Rules): Vector | undefined {
  using held = scope.fork();
  const parts = [vectorOf(held, type, [])];
  for (const part of span.items(false)) {
    const vector =
      part instanceof JsonSpan ? spanVector(held, part, type, rules) : parsedVector(held, part, type, rules);
    if (!vector) return undefined;
    parts.push(vector);
  }
  return sumOf(parts, ({ length }) => length) > 0 ? concat(scope, parts) : vectorOf(scope, type, []);
}

/** A value as a vector of one row, or undefined if the type cannot hold it. It follows the rules of `toValue`. */
export function spanVector(scope: Scope, span: JsonSpan | undefined, type: DataType, rules: Rules): Vector | undefined {
  const kind = span?.longKind;
  if (span && kind && type.kind === "string") return textVector(scope, span, type);
  const keepSpelling = type.kind === "string" || hasDecimals(type);
  if (!span || !kind || kind === "string") return parsedVector(scope, [span?.parse(keepSpelling)], type, rules);
  if (kind === "list" && type.kind === "list") {
    const elements = elementsOf(scope, span, type.element, rules);
    if (!elements || (type.size ?? elements.length) !== elements.length) return undefined;
    return listVector(type, scope.copy(Int32Array, Int32Array.of(0, elements.length)), elements, null);
  }
  if (kind !== "object" || type.kind !== "struct") return undefined;
  const members = span.members();
  if (type.fields.filter(({ name }) => name in members).length < Object.keys(members).length) return undefined;
  const fields = type.fields.map((field) => spanVector(scope, members[field.name], field.type, rules));
  return fields.includes(undefined) ? undefined : structVector(type, 1, fields as Vector[], null);
}
