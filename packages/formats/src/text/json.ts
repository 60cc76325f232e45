// JSON as Python writes it, with NaN and infinities, and with numbers that float64 would round.
import { parse, stringify } from "lossless-json";

/** A number as it was written. */
export class SpeltNumber {
  readonly spelling: string;

  constructor(spelling: string) {
    this.spelling = spelling;
  }

  /** What `parseJson` makes of it where nothing else on its line needs a spelling. */
  get alone(): number | SpeltNumber {
    return LONG_INTEGER.test(this.spelling) ? this : Number(this.spelling);
  }
}

const PYTHON_WORD = /"[^"\\]*(?:\\.[^"\\]*)*"?|NaN|Infinity/g;
const INFINITY = "9e99999";

/** Turns Python's words into JSON: NaN into null, and infinity into a number that overflows to it. */
export const standardJson = (text: string): string =>
  /NaN|Infinity/.test(text)
    ? text.replace(PYTHON_WORD, (word) => (word === "NaN" ? "null" : word === "Infinity" ? INFINITY : word))
    : text;

/** As `JSON.parse`, but `readNumber` is given each number's spelling. */
export const parseExactJson = (text: string, readNumber: (spelling: string) => unknown): unknown =>
  parse(standardJson(text), null, {
    parseNumber: (spelling) => readNumber(spelling.replace(INFINITY, "Infinity")),
    onDuplicateKey: ({ newValue }) => newValue,
  });

/** What `JSON.parse` might round. */
const LONG_INTEGER = /(?:^|[:,[])\s*-?\d{16}/;

/** As `JSON.parse`, but numbers keep their spelling if they need it, or if `keepSpelling` is set. */
export function parseJson(text: string, keepSpelling: boolean): unknown {
  if (keepSpelling || LONG_INTEGER.test(text)) return parseExactJson(text, (spelling) => new SpeltNumber(spelling));
  return JSON.parse(standardJson(text));
}

export const showJson = (value: unknown): string =>
  stringify(value, null, undefined, [
    { test: (item) => item instanceof SpeltNumber, stringify: (item) => (item as SpeltNumber).spelling },
  ])!;
