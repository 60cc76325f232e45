// JSON as Python reads and writes it. What JSON lacks travels as `{ "\0": [kind, text] }`.
import { parseExactJson, standardJson } from "@millrace/formats";

const TAG = "\0";
/** A tag, or an integer that `JSON.parse` might round. */
const NEEDS_CARE = /[:,[]-?\d{16}|"\\u0000"/;

function exactNumber(spelling: string): number | bigint {
  const number = Number(spelling);
  return Number.isSafeInteger(number) || !/^-?\d+$/.test(spelling) ? number : BigInt(spelling);
}

/** Bytes are all that Python tags: it has exact integers, and the engine reads dates and decimals from text. */
function withBytes(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(withBytes);
  if (TAG in value) return Buffer.from((value[TAG] as string[])[1], "hex");
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withBytes(item)]));
}

export const decode = (line: string): unknown =>
  NEEDS_CARE.test(line) ? withBytes(parseExactJson(line, exactNumber)) : JSON.parse(standardJson(line));

function tagged(this: Record<string, unknown>, key: string, value: unknown): unknown {
  if (typeof value === "number") return Number.isFinite(value) ? value : { [TAG]: ["float", String(value)] };
  if (typeof value === "bigint") return { [TAG]: ["int", String(value)] };
  // `value` has already been through `toJSON`.
  const original = this[key];
  if (original instanceof Date) return { [TAG]: ["instant", value] };
  return original instanceof Uint8Array ? { [TAG]: ["bytes", Buffer.from(original).toString("hex")] } : value;
}

export const encode = (message: object): string => `${JSON.stringify(message, tagged)}\n`;
