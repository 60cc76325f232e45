import { Dataset } from "@millrace/api";
import { quote, suggest, usageError } from "@millrace/core";
import { type OutputFlags, writeOptions } from "../flags/output.ts";

/** The rows that `run` fits on: the part that `--fit-on` names, or else all of them. A faulty split is refused here. */
export function rowsToFit(dataset: Dataset, flags: OutputFlags): Dataset {
  const { fitOn, splitWhere } = flags;
  const options = writeOptions(
    flags,
    dataset.schema.map(({ name }) => name),
  );
  const parts = Object.keys(options.split ?? {});
  if (fitOn === undefined) {
    if (splitWhere) Dataset.partOf(dataset, options, parts[0]);
    return dataset;
  }
  if (parts.length === 0) throw usageError("--fit-on names a part of a split. Add --split-where or --split.");
  if (!parts.includes(fitOn))
    throw usageError(`--fit-on: the split has no part ${quote(fitOn)}. ${suggest(fitOn, parts)}`);
  return Dataset.partOf(dataset, options, fitOn);
}

export function requireFittedRows(rows: number, { fitOn }: OutputFlags): void {
  if (rows === 0 && fitOn !== undefined)
    throw usageError(`--fit-on: the part ${quote(fitOn)} has no rows to fit on. Check its condition or share.`);
}
