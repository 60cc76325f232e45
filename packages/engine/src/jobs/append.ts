// Adding to an output. `_SUCCESS` lists the inputs that the folder holds, and changes in the same publication as its
// files, so an input is added once however often the job is run or killed.

import { posix } from "node:path";
import { dataError, groupBy, listNames, usageError } from "@millrace/core";
import { looksAcrossRows } from "@millrace/ops";
import { pathWithin } from "@millrace/storage";
import type { Layout } from "../plan/stages/layout.ts";
import { type LoadedWorkflow, redefine } from "../runtime/loaded-workflow.ts";
import { partName } from "../table/parquet-sink.ts";
import { fileRows, sourceOf } from "../table/stored-table.ts";
import { inputBytes, latestTable, type TableSource, wholeOrigin } from "../table/table-source.ts";
import { fitsOf } from "./derived-sources.ts";
import { inputOver } from "./new-files.ts";
import { type Contents, foldersOf, type HeldInput } from "./publishing/contents.ts";
import type { Destination } from "./publishing/destination.ts";
import { sameFits } from "./publishing/one-fit.ts";
import type { Writing } from "./write-parts.ts";

const REWRITE = "Write the whole output again with --overwrite, or choose another destination.";
const OVERLAP = "already added under another condition or split. Any row that both choose is there twice.";
const NO_HISTORY =
  "Windows and lags saw only this job's rows. Give the earlier inputs too: they serve as history, and are not added again.";

const partlyHeld = (folder: string, uri: string) =>
  usageError(`--append: ${folder} already holds some rows of ${uri}. Choose the others with --where. ${REWRITE}`);

function inputsOf(input: TableSource): HeldInput[] {
  // A compaction moves a table's rows into new files, so only its version says which rows the folder has.
  if (input.snapshot) {
    const { uri, version, id } = input.snapshot;
    return [{ uri, size: inputBytes(input), version, chosen: input.choice, tableId: id }];
  }
  if (input.files.length === 0) return [wholeOrigin(input)];
  return input.files.map(({ uri, size, version }) => ({ uri, size, version, chosen: input.choice }));
}

/**
 * The inputs to record in `_SUCCESS`. Files of which the condition chose no row are left out, or a daily condition over
 * one folder would list every file again each day.
 */
export function writtenInputs({ input, newFiles }: Writing): HeldInput[] {
  if (input.snapshot) return inputsOf(input);
  const all = inputsOf(input).filter(({ uri }) => newFiles?.has(uri) ?? true);
  const stored = input.chosen && latestTable(input)?.files;
  const given = new Set(input.files.map(({ uri }) => uri));
  if (!stored?.every((file) => given.has(sourceOf(file)))) return all;
  const used = new Set(stored.filter((file) => fileRows(file) > 0).map(sourceOf));
  return all.filter(({ uri }) => used.has(uri));
}

function describeFolders({ partitionBy, split }: Contents["layout"]): string {
  const partitions = partitionBy.length > 0 ? `partitions by ${listNames(partitionBy)}` : "no partitions";
  return `${partitions} and ${split ? `the split ${JSON.stringify(Object.values(split)[0])}` : "no split"}`;
}

function checkAppendable(
  { folder, earlier: { contents, fits } }: Destination,
  { workflow, input }: Writing,
  layout: Layout,
) {
  if (!contents)
    throw usageError(`--append: ${folder} does not record its inputs, so rows could be added twice. ${REWRITE}`);
  if (!sameFits(fits ?? [], fitsOf(workflow, input)))
    throw usageError(
      `--append: ${folder} was written by another workflow or fit, whose columns mean something else. Use transform with that saved workflow, or with an update of it. ${REWRITE}`,
    );
  const [held, given] = [contents.layout, foldersOf(layout)];
  if (JSON.stringify(held) !== JSON.stringify(given))
    throw usageError(
      `--append: ${folder} has ${describeFolders(held)}, but this job has ${describeFolders(given)}. Give the same layout. ${REWRITE}`,
    );
  return contents;
}

/** Whether the folder has an input's rows, none of them, or perhaps some. It refuses one that would surely be doubled. */
function standingOf(input: HeldInput, records: readonly HeldInput[], folder: string): "held" | "new" | "overlapping" {
  const isSame = ({ size, version }: HeldInput) => size === input.size && version === input.version;
  const related = records.filter(({ chosen }) => !chosen || !input.chosen || chosen === input.chosen);
  if (related.some((record) => isSame(record) && (!record.chosen || input.chosen))) return "held";
  if (records.length === 0 || input.uri === "") return "new";
  if (related.length === 0) return "overlapping";
  if (related.some(isSame)) throw partlyHeld(folder, input.uri);
  throw usageError(
    `--append: ${input.uri} has changed since it was added to ${folder}, which still holds its earlier rows. If all its rows are new, rename it. ${REWRITE}`,
  );
}

/** Whether the outputs of held rows can be left out once they have served as the history of the new ones. */
const takesHistory = (workflow: LoadedWorkflow): boolean =>
  looksAcrossRows(workflow.program, "steps") && redefine(workflow, { keepRows: [] }).program.keepsWhere;

/** The rows that were appended to a table after the version that the folder holds. */
async function planTableAppend(
  { folder, warnings }: Destination,
  writing: Writing,
  held: readonly HeldInput[],
): Promise<Writing | undefined> {
  const { workflow, input } = writing;
  const { uri, id, version } = input.snapshot!;
  const records = held.filter(({ tableId }) => tableId === id);
  if (records.length === 0 && held.some((record) => record.uri === uri))
    throw usageError(`--append: ${uri} is another table than was added to ${folder}. ${REWRITE}`);
  const at = records.findLastIndex(({ chosen }) => !chosen || chosen === input.choice);
  if (at < records.length - 1 && !input.choice) throw partlyHeld(folder, uri);
  const overlap = at < records.length - 1 ? [`${uri}: ${OVERLAP}`] : [];
  if (at < 0) {
    warnings.push(...overlap, ...(takesHistory(workflow) ? [NO_HISTORY] : []));
    return writing;
  }
  const since = records[at].version;
  const refuse = (reason: string, remedy = REWRITE) =>
    dataError(`--append: ${folder} holds version ${since} of ${uri}, and cannot be added to: ${reason}. ${remedy}`);
  if (since !== version && !input.appendedSince)
    throw refuse("new rows cannot be told after a transform or a random split");
  const appended = since === version ? undefined : await input.appendedSince!(since, refuse);
  if (!appended?.files.length) {
    warnings.push(`${uri} has no new rows in version ${version}, and so is skipped.`);
    return undefined;
  }
  warnings.push(...overlap);
  if (!takesHistory(workflow)) return { workflow, input: appended };
  const newFiles = new Set(appended.files.map((file) => file.uri));
  if (input.files.filter((file) => newFiles.has(file.uri)).length === newFiles.size) return { ...writing, newFiles };
  throw refuse(
    "windows need the earlier rows as history, and a compaction has mixed the new rows with them",
    "First append the last version before each compaction, with --table-version.",
  );
}

/** Refuses to mix a table with its own data files, since their records cannot show which rows they share. */
function checkTablesApart(folder: string, held: readonly HeldInput[], given: readonly HeldInput[]): void {
  for (const [tables, files] of [
    [held, given],
    [given, held],
  ])
    for (const uri of new Set(tables.flatMap(({ uri, tableId }) => (tableId === undefined ? [] : uri))))
      if (files.some((file) => file.tableId === undefined && pathWithin(uri, file.uri) !== undefined))
        throw usageError(
          `--append: ${folder} would hold both the table ${uri} and files of it, so rows could be added twice. ${REWRITE}`,
        );
}

/** What is left to write into a folder that has rows already. Undefined if it holds all the inputs. */
export async function planAppend(
  destination: Destination,
  writing: Writing,
  layout: Layout,
): Promise<Writing | undefined> {
  const { folder, warnings } = destination;
  const { workflow, input } = writing;
  const { inputs } = checkAppendable(destination, writing, layout);
  checkTablesApart(folder, inputs, inputsOf(input));
  if (input.snapshot) return planTableAppend(destination, writing, inputs);
  const records = groupBy(inputs, ({ uri }) => uri);
  const found = { held: [] as string[], new: [] as string[], overlapping: [] as string[] };
  for (const given of inputsOf(input))
    found[standingOf(given, records.get(given.uri) ?? [], folder)].push(given.uri || "The data");
  const warn = (uris: readonly string[], finding: string) =>
    uris.length > 0 && warnings.push(`${listNames(uris, 3)}: ${finding}`);
  warn(found.held, `already in ${folder}, and so skipped.`);
  warn(found.overlapping, OVERLAP);
  const newFiles = new Set([...found.new, ...found.overlapping]);
  if (newFiles.size === 0) return undefined;
  const hasHistory = takesHistory(workflow);
  if (hasHistory && found.held.length === 0) warnings.push(NO_HISTORY);
  if (found.held.length === 0) return writing;
  if (hasHistory) return { workflow, input, newFiles };
  const files = input.files.filter(({ uri }) => newFiles.has(uri));
  return { workflow, input: inputOver(input, files, `${folder} already holds`) };
}

/** Names new files so that they follow those that each folder has. */
export function numberAfter(paths: readonly string[], present: readonly string[]): string[] {
  const next = new Map<string, number>();
  for (const path of present) {
    const number = /^part-(\d+)/.exec(posix.basename(path))?.[1];
    if (number) next.set(posix.dirname(path), Math.max(next.get(posix.dirname(path)) ?? 0, Number(number) + 1));
  }
  return paths.map((path) => {
    const folder = posix.dirname(path);
    const number = next.get(folder) ?? 0;
    next.set(folder, number + 1);
    return posix.join(folder, partName(number, 1));
  });
}
