import { type DataType, isFloat, isInteger, overflowsFloat32, parseValue, type Value } from "@millrace/core";
import { type DateOrder, toIsoTime } from "./dates.ts";

/** How a column spells its values, where that differs from the plain way. It is saved with a fitted workflow. */
export interface Notation {
  readonly decimalComma?: true;
  /** Digits may be grouped in threes. */
  readonly grouped?: true;
  readonly dateOrder?: DateOrder;
  /** What the user said stands for a missing value. */
  readonly nulls?: readonly string[];
}

/** One way to read a column's cells. */
export interface Reading {
  readonly type: DataType;
  readonly notation?: Notation;
  /** Its values are looked up, so a whole number that the type would round is not one of them. */
  readonly isKey?: boolean;
}

export interface Spelt {
  readonly value: Value;
  /** The type can hold it, but it is no ground for guessing the type: "007" is more likely a code than 7. */
  readonly isLoose?: boolean;
}

/** Missing in any column but one of text, where "NA" may be Namibia. */
const MISSING = /^(|na|n\/a|#n\/a|<na>|[+-]?nan|nat|null|none)$/i;
const BOOLEAN = /^(?:(true|yes|t|y|on|1)|false|no|f|n|off|0)$/i;
const NUMBER = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const LEADING_ZERO = /^[+-]?0\d/;
/** Such as 1234e567. */
const HEX_KEY = /^(?=.{6})\d+e\d+$/i;
const PHONE_NUMBER = /^\+\d{7,}$/;
const GROUPED = {
  point: /^[+-]?[1-9]\d{0,2}(?:[,'’\u00a0\u202f]\d{3})+(?:\.\d*)?$/,
  comma: /^[+-]?[1-9]\d{0,2}(?:[.\u00a0\u202f]\d{3})+(?:,\d*)?$/,
};

export const isMissing = (text: string): boolean => MISSING.test(text);

const AMOUNT =
  /^[-+(]?((?:[A-Z]{0,2}\p{Sc}|[A-Z]{3} )?) ?[-+]?\d(?:[\d.,'\s]{0,24}\d)?(\s?[\p{Sc}%]|\s[\p{L}°][\p{L}/²³]{0,3}|)\)?$/u;

/** The currency, percent sign or unit of a cell such as `$7.25`, `7%` or `12 kg`. */
export function unitOf(text: string): string | undefined {
  const [, before = "", after = ""] = AMOUNT.exec(text) ?? [];
  return (before || after).trim() || undefined;
}

/** Whether it is a negative number as accounts spell it: `(7.25)` or `7.25-`. */
export const isLedgerNegative = (text: string): boolean => /^(?:\(\d[\d.,]*\)|\d[\d.,]*-)$/.test(text);

const isCode = (plain: string): boolean => LEADING_ZERO.test(plain) || PHONE_NUMBER.test(plain);

/** A number as JavaScript spells it. */
function plainNumber(given: string, { decimalComma, grouped }: Notation): string | undefined {
  let text = given.replace(/^\u2212/, "-");
  if (grouped && GROUPED[decimalComma ? "comma" : "point"].test(text))
    text = text.replace(decimalComma ? /[^\d,+-]/g : /[^\d.+-]/g, "");
  if (decimalComma && text.includes(".")) return undefined;
  if (decimalComma) text = text.replace(",", ".");
  return NUMBER.test(text) ? text : undefined;
}

/** Such as 9007199254740993.0, which is an id from a database's decimal column rather than a float's own digits. */
export function isRoundedWholeNumber(plain: string): boolean {
  const digits = /^[+-]?(\d{16,308})(?:\.0*)?$/.exec(plain)?.[1];
  return digits !== undefined && BigInt(digits) !== BigInt(Number(digits));
}

function spellFloat(text: string, notation: Notation, isKey: boolean): Spelt | undefined {
  if (/^[+-]?inf(inity)?$/i.test(text)) return { value: (text[0] === "-" ? -1 : 1) * Number.POSITIVE_INFINITY };
  const plain = plainNumber(text, notation);
  const value = Number(plain);
  if (plain === undefined || !Number.isFinite(value)) return undefined;
  const isRounded = isRoundedWholeNumber(plain);
  if (isRounded && isKey) return undefined;
  const losesDigits = isRounded || (/^[+-]?\d+$/.test(plain) && !Number.isSafeInteger(value));
  return { value, isLoose: losesDigits || isCode(plain) || HEX_KEY.test(plain) };
}

function exactly(type: DataType, text: string | undefined, isLoose: boolean): Spelt | undefined {
  const value = text === undefined ? undefined : parseValue(type, text);
  return value === undefined ? undefined : { value, isLoose };
}

/** Reads any spelling of a value. Undefined if the text is not one. */
export function spell(cell: string, { type, notation = {}, isKey = false }: Reading): Spelt | undefined {
  if (type.kind === "string" || type.kind === "binary") return { value: cell };
  const text = cell.trim();
  if (isMissing(text)) return { value: null };
  // No value is this long, and digits by the million would take BigInt minutes.
  if (text.length > 1100) return undefined;
  if (isFloat(type)) {
    const spelt = spellFloat(text, notation, isKey);
    return type.kind !== "float64" && overflowsFloat32(spelt?.value as number) ? undefined : spelt;
  }
  if (isInteger(type) || type.kind === "decimal") {
    const plain = plainNumber(text, notation) ?? "";
    return exactly(type, plain.replace(/\.0*$/, ""), isCode(plain) || plain.includes("."));
  }
  if (type.kind === "bool") {
    const match = BOOLEAN.exec(text);
    return match ? { value: match[1] !== undefined, isLoose: /^(\d|on|off)$/i.test(text) } : undefined;
  }
  if (type.kind !== "date" && type.kind !== "timestamp") return undefined;
  const time = toIsoTime(text, notation.dateOrder);
  if (!time) return undefined;
  return exactly(type, time.iso, type.kind === "timestamp" ? time.hasZone !== type.utc : time.hasClock);
}
