import { Dataset, type WriteOptions } from "@millrace/api";
import { quote, suggest, usageError } from "@millrace/core";

/** The part of a split to fit on, and how the user spells that option and those that make a split. */
export interface FitOn {
  readonly part: string | undefined;
  readonly option: string;
  readonly splitOptions: string;
}

export function checkFitOn({ split }: WriteOptions, { part, option, splitOptions }: FitOn): void {
  if (part === undefined) return;
  const parts = Object.keys(split ?? {});
  if (parts.length === 0) throw usageError(`${option} names a part of a split. Add ${splitOptions}.`);
  if (!parts.includes(part))
    throw usageError(`${option}: the split has no part ${quote(part)}. ${suggest(part, parts)}`);
}

/** The rows that `run` fits on: the part that is named, or else all of them. A faulty split is refused here. */
export function rowsToFit(dataset: Dataset, options: WriteOptions, fitOn: FitOn): Dataset {
  checkFitOn(options, fitOn);
  if (fitOn.part !== undefined) return Dataset.partOf(dataset, options, fitOn.part);
  const [name, rule] = Object.entries(options.split ?? {})[0] ?? [];
  if (typeof rule === "string") Dataset.partOf(dataset, options, name);
  return dataset;
}

export function requireFittedRows(rows: number, { part, option }: FitOn): void {
  if (rows === 0 && part !== undefined)
    throw usageError(`${option}: the part ${quote(part)} has no rows to fit on. Check its condition or share.`);
}
