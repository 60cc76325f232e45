// `JSON.parse` rounds a long number, which could make it another decimal, or another key.
import { type DataType, hasLeaf, isFloat } from "@millrace/core";
import { parseExactJson, SpeltNumber } from "@millrace/formats";
import { isRecord, type RowTransformer } from "@millrace/ops";
import type { Claim } from "./request-memory.ts";

const LONG_NUMBER = /[:,[]\s*(-?[\d.]{16,})/g;
/** The exact parser builds a string a character at a time, and V8 keeps a node for each. */
const EXACT_BYTES_PER_CHARACTER = 32;

function hasRoundedNumber(text: string): boolean {
  for (const [, spelling] of text.matchAll(LONG_NUMBER)) {
    const number = Number(spelling);
    if (String(number) !== spelling || Math.abs(number) > Number.MAX_SAFE_INTEGER) return true;
  }
  return false;
}

/** `rounded`, with the digits of `exact` where its type can use them. */
function withDigits(type: DataType, isKey: boolean, rounded: unknown, exact: unknown): unknown {
  if (exact instanceof SpeltNumber) {
    if (type.kind === "decimal" && !/e/i.test(exact.spelling)) return exact.spelling;
    const [, whole] = /^(-?\d{1,20})(?:\.0*)?$/.exec(exact.spelling) ?? [];
    return isKey && isFloat(type) && whole ? BigInt(whole) : rounded;
  }
  if (type.kind === "list" && Array.isArray(rounded) && Array.isArray(exact))
    return rounded.map((item, at) => withDigits(type.element, isKey, item, exact[at]));
  if (type.kind !== "struct" || !isRecord(rounded) || !isRecord(exact)) return rounded;
  const fields = type.fields.map(({ name, type }) => [name, withDigits(type, isKey, rounded[name], exact[name])]);
  return Object.fromEntries(fields);
}

/** The rows that `JSON.parse` gave for `text`, with the digits that it dropped from decimals and keys. */
export function restoreDigits(transformer: RowTransformer, text: string, json: unknown, claim: Claim): unknown {
  const exactInputs = transformer.inputs
    .map((field, at) => ({ ...field, isKey: transformer.isKey(at) }))
    .filter(({ type, isKey }) => hasLeaf(type, (leaf) => leaf.kind === "decimal" || (isKey && isFloat(leaf))));
  if (exactInputs.length === 0 || !hasRoundedNumber(text)) return json;
  claim.grow(EXACT_BYTES_PER_CHARACTER * text.length);
  const exact = [parseExactJson(text, (spelling) => (spelling.length >= 16 ? new SpeltNumber(spelling) : 0))].flat();
  const rows = [json].flat().map((row, at) => {
    const spelt = exact[at];
    if (!isRecord(row) || !isRecord(spelt)) return row;
    const restored = exactInputs.map(({ name, type, isKey }) => [
      name,
      withDigits(type, isKey, row[name], spelt[name]),
    ]);
    return { ...row, ...Object.fromEntries(restored) };
  });
  return Array.isArray(json) ? rows : rows[0];
}
