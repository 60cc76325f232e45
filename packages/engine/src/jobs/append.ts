// Adding to an output. `_SUCCESS` lists the inputs that the folder holds, and changes in the same publication as its
// files, so an input is added once however often the job is run or killed.
import { posix } from "node:path";
import { listNames, usageError } from "@millrace/core";
import { looksAcrossRows } from "@millrace/ops";
import type { Layout } from "../plan/stages/layout.ts";
import { type LoadedWorkflow, redefine } from "../runtime/loaded-workflow.ts";
import { partName } from "../table/parquet-sink.ts";
import { sourceOf, tableRows } from "../table/stored-table.ts";
import { latestTable, type TableSource, wholeOrigin } from "../table/table-source.ts";
import { fitsOf } from "./derived-sources.ts";
import { inputOver } from "./new-files.ts";
import { type Contents, foldersOf, type HeldInput } from "./publishing/contents.ts";
import type { Destination } from "./publishing/destination.ts";
import { sameFits } from "./publishing/one-fit.ts";
import type { Writing } from "./write-parts.ts";

const REWRITE = "Write the whole output again with --overwrite, or choose another destination.";

function inputsOf(input: TableSource): HeldInput[] {
  if (input.files.length === 0) return [wholeOrigin(input)];
  return input.files.map(({ uri, size, version }) => ({ uri, size, version, chosen: input.chosen?.identity }));
}

/** The inputs that a job has written. A daily condition over one folder would otherwise list every file every day. */
export function writtenInputs({ input, newFiles }: Writing): HeldInput[] {
  const all = inputsOf(input).filter(({ uri }) => newFiles?.has(uri) ?? true);
  const stored = input.chosen && latestTable(input)?.files;
  const given = new Set(input.files.map(({ uri }) => uri));
  if (!stored?.every((file) => given.has(sourceOf(file)))) return all;
  const used = new Set(stored.filter((file) => tableRows({ files: [file] }) > 0).map(sourceOf));
  return all.filter(({ uri }) => used.has(uri));
}

function describeFolders({ partitionBy, split }: Contents["layout"]): string {
  const partitions = partitionBy.length > 0 ? `partitions by ${listNames(partitionBy)}` : "no partitions";
  return `${partitions} and ${split ? `the split ${JSON.stringify(Object.values(split)[0])}` : "no split"}`;
}

function checkAppendable({ folder, contents, fits }: Destination, { workflow, input }: Writing, layout: Layout) {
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
  throw usageError(
    related.some(isSame)
      ? `--append: ${folder} already holds some rows of ${input.uri}. Choose the others with --where. ${REWRITE}`
      : `--append: ${input.uri} has changed since it was added to ${folder}, which still holds its earlier rows. If all its rows are new, rename it. ${REWRITE}`,
  );
}

/** Whether the outputs of held rows can be left out once they have served as the history of the new ones. */
const takesHistory = (workflow: LoadedWorkflow): boolean =>
  looksAcrossRows(workflow.program, "steps") && redefine(workflow, { keepRows: [] }).program.keepsWhere;

/** What is left to write into a folder that has rows already. Undefined if it holds all the inputs. */
export function planAppend(destination: Destination, writing: Writing, layout: Layout): Writing | undefined {
  const { folder, warnings } = destination;
  const { workflow, input } = writing;
  const records = new Map<string, HeldInput[]>();
  for (const held of checkAppendable(destination, writing, layout).inputs)
    records.set(held.uri, [...(records.get(held.uri) ?? []), held]);
  const found = { held: [] as string[], new: [] as string[], overlapping: [] as string[] };
  for (const given of inputsOf(input))
    found[standingOf(given, records.get(given.uri) ?? [], folder)].push(given.uri || "The data");
  const warn = (uris: readonly string[], finding: string) =>
    uris.length > 0 && warnings.push(`${listNames(uris, 3)}: ${finding}`);
  warn(found.held, `already in ${folder}, and so skipped.`);
  warn(found.overlapping, "already added under another condition or split. Any row that both choose is there twice.");
  const newFiles = new Set([...found.new, ...found.overlapping]);
  if (newFiles.size === 0) return undefined;
  const hasHistory = takesHistory(workflow);
  if (hasHistory && found.held.length === 0)
    warnings.push(
      "Windows and lags saw only this job's rows. Give the earlier inputs too: they serve as history, and are not added again.",
    );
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
