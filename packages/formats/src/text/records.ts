import { type Field, isFloat, quote, type Scope, typeName } from "@millrace/core";
import type { Batch } from "../batches.ts";
import { isRoundedWholeNumber, type Reading } from "./spellings.ts";
import type { TextWindow } from "./text-window.ts";

export interface TextColumn extends Field, Reading {
  /** Whether the type was guessed from a sample, and not given by the user or a fitted workflow. */
  readonly isGuessed: boolean;
  /** Other spellings of its name, as a key in JSON. */
  readonly aliases?: readonly string[];
}

/** Turns the rows at the start of a window into columns. */
export interface RecordParser {
  /** Rows that hold only delimiters, whether kept or skipped. */
  readonly emptyRows: number;
  /** Whether the window, which starts at a line, seems to start at a row. */
  seemsAligned(window: TextWindow): boolean;
  /** Parses some of the whole rows that start before `stopAt`. `consumed` is 0 if there is none yet. */
  parse(scope: Scope, window: TextWindow, stopAt: number): Batch & { readonly consumed: number };
}

const MOST_TRIED_LINES = 1000;

/** The remedy for a value that its column's type cannot hold. `wider` is a type that can. */
export function misfitMessage({ name, type, isGuessed, isKey }: TextColumn, shown: string, wider: string): string {
  const value = shown.length > 60 ? `${shown.slice(0, 60)}…` : shown;
  if (isKey && isFloat(type) && isRoundedWholeNumber(shown.replaceAll('"', "")))
    return `${value} in column ${quote(name)} cannot be held exactly as a float, which the column was at the fit, and might become another key. Fit again on integers.`;
  const source = isGuessed ? ", which was guessed from other rows" : "";
  return `${value} in column ${quote(name)} is not ${typeName(type)}${source}. Pass --type ${quote(`${name}=${wider}`)}, or --null if it stands for a missing value.`;
}

/**
 * Moves a window that starts anywhere to what is most likely the start of a row. Only the text before it can tell for
 * sure, since a quoted cell may hold anything: the caller must check against where the previous rows ended.
 */
export async function guessRowStart(window: TextWindow, parser: Pick<RecordParser, "seemsAligned">): Promise<void> {
  await window.skipLine();
  for (let tried = 0; tried < MOST_TRIED_LINES && !parser.seemsAligned(window); tried++) await window.skipLine();
  window.lines = 0;
}

/** Calls `step` on the window until the rows that start before `end` are consumed. It returns the bytes used, or nothing to stop. */
export async function eachBlock(
  window: TextWindow,
  end: number,
  step: (stopAt: number) => number | Promise<number | undefined>,
): Promise<void> {
  while (window.offset < end && !window.isDone) {
    const consumed = await step(end - window.offset);
    if (consumed === undefined) return;
    window.consume(consumed);
    if (consumed === 0) await window.fill();
  }
}
