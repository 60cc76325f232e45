import { type DataType, isFloat, isNested, nullNumbers, parseValue } from "@millrace/core";
import { type InputColumn, nullSpellings } from "../binding/input-column.ts";
import { isList, isRecord } from "../binding/plain-values.ts";
import { arrivalType, sharedArrival } from "./arrival-type.ts";

/** One field of live rows, as the workflow was fitted on it. */
export class LiveInput {
  readonly name: string;
  readonly type: DataType;
  /** Whether some operator computes on it. */
  readonly isComputed: boolean;
  readonly isKey: boolean;
  readonly nullSpellings: readonly string[];
  /** Whether it had a type but no values, so that the type is only what its writer happened to give it. */
  readonly #isBlank: boolean;
  readonly #nulls: ReadonlySet<unknown> | undefined;

  constructor(column: InputColumn, isComputed: boolean) {
    const spellings = nullSpellings(column);
    this.nullSpellings = spellings;
    this.name = column.name;
    this.type = column.type;
    this.isComputed = isComputed;
    this.isKey = column.isKey === true;
    this.#isBlank = column.isBlank === true && !isNested(column.type);
    this.#nulls = spellings.length > 0 ? new Set([...spellings, ...nullNumbers(spellings)]) : undefined;
  }

  /** The value with null in place of whatever stood for a missing value at the fit. */
  withoutSpellings(given: unknown, type = this.type): unknown {
    if (!this.#nulls) return given;
    if (typeof given !== "object")
      return this.#nulls.has(typeof given === "bigint" ? Number(given) : given) ? null : given;
    if (type.kind === "list" && isList(given))
      return Array.from(given, (item) => this.withoutSpellings(item, type.element));
    if (type.kind !== "struct" || !isRecord(given)) return given;
    return Object.fromEntries(type.fields.map(({ name, type }) => [name, this.withoutSpellings(given[name], type)]));
  }

  /** The type of a column that holds these values. */
  typeOf(values: readonly unknown[]): DataType {
    const type = this.#widened(this.type, values);
    const fits = (value: unknown) =>
      value === null || (isFloat(type) && /^-?Infinity$/.test(String(value))) || parseValue(type, value) !== undefined;
    if (!this.#isBlank || values.every(fits)) return type;
    const own = this.#widened({ kind: "null" }, values);
    return own.kind === "null" ? type : own;
  }

  #widened(fitted: DataType, values: readonly unknown[]): DataType {
    return values.reduce(
      (type: DataType, value) => sharedArrival(type, arrivalType(fitted, value, this), fitted),
      fitted,
    );
  }
}
