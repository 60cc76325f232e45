import { MillraceError, usageError } from "@millrace/core";

const CONTEXT = 40;
const placed = new WeakSet<object>();

/** Adds a place in the text to one of our errors, unless it has one: the innermost is the most useful. */
export function pointAt(error: unknown, text: string, at: number): unknown {
  if (!(error instanceof MillraceError) || placed.has(error)) return error;
  placed.add(error);
  const before = `${at > CONTEXT ? "..." : ""}${text.slice(Math.max(0, at - CONTEXT), at)}`;
  const after = `${text.slice(at, at + CONTEXT)}${text.length > at + CONTEXT ? "..." : ""}`;
  const line = (before + after).replace(/\s/g, " ");
  error.message += ` At character ${at + 1}:\n  ${line}\n  ${" ".repeat([...before].length)}^`;
  return error;
}

export const syntaxError = (message: string, text: string, at: number): unknown =>
  pointAt(usageError(message), text, at);
