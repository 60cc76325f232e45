import { usageError } from "@millrace/core";
import { DATE_ORDERS } from "@millrace/formats";
import { expandRange } from "@millrace/ops";
import * as z from "zod";

export const EMPTY_ROWS = ["keep", "skip"] as const;

const NAMED_CHARACTERS = new Map([
  ["tab", "\t"],
  ["\\t", "\t"],
  ["space", " "],
  ["none", ""],
]);
const Characters = () => z.string().transform((text) => NAMED_CHARACTERS.get(text) ?? text);
const isOneCharacter = (text: string) => /^[^\n\r\x80-\uffff]$/.test(text);

function encodingNamed(label: string): string | undefined {
  try {
    return new TextDecoder(label.replace(/^(latin)-|-sig$/i, "$1")).encoding;
  } catch {
    return undefined;
  }
}

/** A function, since most jobs give none of these, and building them would be a good part of their start-up. */
export const ReadOptions = () =>
  z.strictObject({
    /** One of `INPUT_FORMATS`. */
    format: z.string().optional(),
    /** A Delta Lake table's version, or the id of an Iceberg snapshot. By default, the latest. */
    tableVersion: z
      .union(
        [z.int(), z.bigint(), z.string().regex(/^-?\d{1,19}$/)],
        "expected a whole number; past 2^53, as a bigint or text",
      )
      .transform((version) => String(BigInt(version)))
      .optional(),
    /** One or more characters, such as `"::"`, or `"tab"` or `"space"`. */
    delimiter: Characters()
      .refine(
        (text) => /^[^\n\r"]{1,16}$/.test(text),
        'expected up to 16 characters with no quote or line end, "tab" or "space"',
      )
      .optional(),
    /** One character, or `"none"`. */
    quote: Characters()
      .refine((text) => text === "" || isOneCharacter(text), 'expected one ASCII character, or "none"')
      .optional(),
    /** What protects a quote inside a quoted cell, such as Spark's backslash. */
    escape: z.string().refine(isOneCharacter, "expected one ASCII character").optional(),
    /** Whether the first row names the columns. */
    header: z.boolean().optional(),
    /** The columns of a file with no header. Ranges such as `"I1..I13"` are expanded. */
    names: z
      .union([
        z.string().transform((text) => text.split(",").map((name) => name.trim())),
        z.array(z.string()).readonly(),
      ])
      .transform((names) => names.flatMap((name) => expandRange(name) ?? name))
      .refine((names) => names.length > 0 && !names.includes(""), "expected names that are not empty")
      .refine((names) => new Set(names).size === names.length, "expected names that all differ")
      .optional(),
    /** How many lines come before the table. */
    skipRows: z.int().min(0).optional(),
    /** Whether a row of nothing but delimiters is kept as a row of nulls, which is the default, or skipped. */
    emptyRows: z.enum(EMPTY_ROWS).optional(),
    /** More spellings of a missing value. */
    nulls: z.union([z.string().transform((text) => [text]), z.array(z.string()).readonly()]).optional(),
    /** Types in place of guesses, by column or range: `{ zip: "string", "I1..I13": "int32" }`. */
    types: z.record(z.string(), z.string()).optional(),
    decimal: z.enum([".", ","]).optional(),
    /** How to read 01/02/2024. */
    dateOrder: z.enum(DATE_ORDERS).optional(),
    /** Such as `"windows-1252"` or `"shift_jis"`. */
    encoding: z
      .string()
      .refine(encodingNamed, "expected an encoding such as utf-8, utf-16le or windows-1252")
      .transform((label) => encodingNamed(label)!)
      .optional(),
  });
export type ReadOptions = z.output<ReturnType<typeof ReadOptions>>;

/** An option that the format has no use for is an error, never ignored. */
export function refuseUnused(options: ReadOptions, used: readonly (keyof ReadOptions)[], why: string): void {
  const [key] =
    Object.entries(options).find(
      ([name, value]) => value !== undefined && name !== "format" && !used.includes(name as "types"),
    ) ?? [];
  if (key === undefined) return;
  const flag = key.replace(/^(null|type)s$/, "$1").replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  throw usageError(`--${flag} does not apply here: ${why}. Leave it out.`);
}
