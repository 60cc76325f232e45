import {
  BOOL,
  type DataType,
  FLOAT64,
  hasLeaf,
  INT64,
  isFloat,
  isInteger,
  isNumber,
  nullNumbers,
  overflowsFloat32,
  STRING,
  type Value,
} from "@millrace/core";
import { SpeltNumber, showJson } from "./json.ts";
import { JsonSpan } from "./json-span.ts";
import type { TextColumn } from "./records.ts";
import { isRoundedWholeNumber, spell } from "./spellings.ts";

const MOST_DEPTH = 32;
export const NO_TYPE: DataType = { kind: "null" };

type JsonObject = Readonly<Record<string, unknown>>;

const spellingOf = (value: unknown) => (value instanceof SpeltNumber ? value.spelling : undefined);

export const isJsonObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value) && spellingOf(value) === undefined;

/** The narrowest type that holds every value seen at one place in the records. */
export class JsonShape {
  readonly fields = new Map<string, JsonShape>();
  #element: JsonShape | undefined;
  readonly #seen = new Set<
    "bool" | "string" | "float" | "negative" | "small" | "large" | "unsigned" | "list" | "struct"
  >();

  readonly #nulls: readonly string[];

  constructor(nulls: readonly string[] = []) {
    this.#nulls = nulls;
  }

  /** Whether it is kept as text because its values are of several kinds. */
  get isMixed(): boolean {
    return this.type(NO_TYPE).kind === "string" && this.#seen.size > 1;
  }

  /** The value must be a span, or have been parsed with its spelling kept. */
  add(value: unknown, depth = 0): void {
    if (value instanceof JsonSpan) return void this.#addSpan(value, depth);
    if (value === null || this.#nulls.includes(value as string)) return;
    if (typeof value !== "object" || depth > MOST_DEPTH) this.#seen.add(typeof value === "boolean" ? "bool" : "string");
    else if (Array.isArray(value)) {
      this.#seen.add("list");
      this.#element ??= new JsonShape(this.#nulls);
      for (const item of value) this.#element.add(item, depth + 1);
    } else if (isJsonObject(value)) {
      this.#seen.add("struct");
      for (const [name, item] of Object.entries(value)) {
        if (!this.fields.has(name)) this.fields.set(name, new JsonShape(this.#nulls));
        this.fields.get(name)!.add(item, depth + 1);
      }
    } else this.#addNumber(spellingOf(value)!);
  }

  /** Values of several kinds are kept as text. `unknown` is the type of what was only ever null. */
  type(unknown: DataType): DataType {
    const seen = this.#seen;
    const only = (...kinds: string[]) => [...seen].every((kind) => kinds.includes(kind));
    if (seen.size === 0) return unknown;
    if (only("bool")) return BOOL;
    if (only("list")) return { kind: "list", element: this.#element!.type(unknown) };
    if (only("struct") && this.fields.size > 0)
      return { kind: "struct", fields: [...this.fields].map(([name, shape]) => ({ name, type: shape.type(unknown) })) };
    if (only("small", "negative", "large")) return INT64;
    if (only("small", "large", "unsigned")) return { kind: "uint64" };
    return only("small", "negative", "float") ? FLOAT64 : STRING;
  }

  #addSpan(span: JsonSpan, depth: number): void {
    const kind = span.longKind;
    if (!kind) this.add(span.parse(true), depth);
    else if (kind === "string" || depth > MOST_DEPTH) this.#seen.add("string");
    else if (kind === "object") this.add(span.members(), depth);
    else {
      this.add([], depth);
      for (const part of span.items(true)) this.add(part instanceof JsonSpan ? [part] : part, depth);
    }
  }

  #addNumber(spelling: string): void {
    if (!/^-?\d+$/.test(spelling)) return void this.#seen.add(isRoundedWholeNumber(spelling) ? "string" : "float");
    if (spelling[0] === "-") this.#seen.add("negative");
    if (Number.isSafeInteger(Number(spelling))) this.#seen.add("small");
    else if (spell(spelling, { type: INT64 })) this.#seen.add("large");
    else this.#seen.add(spell(spelling, { type: { kind: "uint64" } }) ? "unsigned" : "string");
  }
}

/** A decimal may have more digits than `JSON.parse` keeps. */
export const hasDecimals = (type: DataType): boolean => hasLeaf(type, ({ kind }) => kind === "decimal");

export type Rules = Pick<TextColumn, "notation" | "isGuessed" | "isKey">;

/** A parsed value as one of `type`, or undefined if the type cannot hold it. */
export function toValue(parsed: unknown, type: DataType, rules: Rules): Value | undefined {
  const { notation, isGuessed, isKey } = rules;
  const needsSpelling = notation !== undefined || type.kind === "string" || type.kind === "decimal";
  const given = parsed instanceof SpeltNumber && !needsSpelling ? parsed.alone : parsed;
  if (given === null || given === undefined) return null;
  if (
    typeof given === "number" &&
    (type.kind === "float64" ||
      (isFloat(type) && !overflowsFloat32(given)) ||
      (type.kind === "int64" && Number.isSafeInteger(given))) &&
    !notation
  )
    return given;
  const spelling = typeof given === "number" ? String(given) : spellingOf(given);
  const text = spelling ?? (typeof given === "object" ? undefined : String(given));
  if (text !== undefined && notation?.nulls?.includes(text)) return null;
  // As in delimited text, -999.0 is -999.
  if (
    spelling &&
    notation?.nulls &&
    isNumber(type) &&
    nullNumbers(notation.nulls).includes(Number(spelling)) &&
    Math.abs(Number(spelling)) <= Number.MAX_SAFE_INTEGER
  )
    return null;
  if (type.kind === "string") return text ?? showJson(given);
  if (type.kind === "list") {
    const items = Array.isArray(given) ? given.map((item) => toValue(item, type.element, rules)) : [undefined];
    return items.includes(undefined) || (type.size ?? items.length) !== items.length ? undefined : (items as Value[]);
  }
  if (type.kind === "struct") {
    if (!isJsonObject(given)) return undefined;
    const present = type.fields.filter(({ name }) => Object.hasOwn(given, name));
    const entries = present.map((field) => [field.name, toValue(given[field.name], field.type, rules)]);
    const fits = present.length === Object.keys(given).length && entries.every(([, value]) => value !== undefined);
    return fits ? Object.setPrototypeOf(Object.fromEntries(entries), null) : undefined;
  }
  if (text === undefined || (isGuessed && typeof given === "string")) return undefined;
  // A number with an exponent was a float to its writer.
  const plain = spelling && type.kind === "decimal" && /e/i.test(spelling) ? String(Number(spelling)) : text;
  const spelt = spell(plain, { type, notation: spelling === undefined ? notation : undefined, isKey });
  return spelt?.isLoose && isGuessed && !isInteger(type) ? undefined : spelt?.value;
}
