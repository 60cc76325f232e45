import { listNames, usageError } from "@millrace/core";
import type { ObjectInfo } from "@millrace/storage";
import type { TableSource } from "../table/table-source.ts";
import { type FitInput, UPDATE_PARTS, type UpdatePart } from "./saved/saved-workflow.ts";

/** The input with only these files. If it cannot be cut, the error starts with `reason` and names the others. */
export function inputOver(input: TableSource, files: readonly ObjectInfo[], reason: string): TableSource {
  const uris = new Set(files.map(({ uri }) => uri));
  if (input.only) return input.only(({ uri }) => uris.has(uri));
  const table = input.table && { ...input.table, files: input.table.files.filter(({ ref }) => uris.has(ref.uri)) };
  if (table?.files.length !== files.length) {
    const old = input.files.flatMap(({ uri }) => (uris.has(uri) ? [] : uri));
    throw usageError(`${reason} ${listNames(old, 3)}. Give only the new files.`);
  }
  return { ...input, files, identity: [input.identity, files], table, materialize: async () => table };
}

/** The records that a fit keeps of its input. */
export const fitInputsOf = ({ files, chosen }: TableSource): readonly FitInput[] =>
  chosen ? files.map((file) => ({ ...file, chosen: chosen.identity })) : files;

/** Leaves out the files that the statistics already hold. The input is undefined if that is all of them. */
export function skipFitted(input: TableSource, fitted: readonly FitInput[], only: UpdatePart | undefined) {
  const records = new Map<string, FitInput[]>();
  for (const record of fitted) records.set(record.uri, [...(records.get(record.uri) ?? []), record]);
  const wanted = only ? [only] : UPDATE_PARTS;
  const fresh: ObjectInfo[] = [];
  const [skipped, rewritten, overlapping]: string[][] = [[], [], []];
  for (const file of input.files) {
    const { uri, size, version } = file;
    const same = records.get(uri)?.filter((record) => record.version === version && record.size === size);
    const covering = same?.filter(({ chosen }) => chosen === undefined || chosen === input.chosen?.identity);
    const lacking = wanted.filter((part) => !covering?.some((record) => (record.only ?? part) === part));
    if (lacking.length === 0) skipped.push(uri);
    else if (lacking.length === wanted.length) fresh.push(file);
    else
      throw usageError(`${uri} was already added with --update-only. Add the rest with --update-only ${lacking[0]}.`);
    if (same?.length === 0) rewritten.push(uri);
    else if (covering?.length === 0) overlapping.push(uri);
  }
  const warn = (uris: readonly string[], finding: string) =>
    uris.length > 0 ? `${listNames(uris, 3)}: ${finding}` : [];
  const warnings = [
    warn(skipped, "already fitted, and so skipped."),
    warn(rewritten, "changed since it was fitted, so all its rows are counted as new."),
    warn(overlapping, "already fitted under another condition or split. Any row that both choose is counted twice."),
  ].flat();
  if (skipped.length === 0) return { input, warnings };
  return {
    input: fresh.length > 0 ? inputOver(input, fresh, "The workflow was already fitted on") : undefined,
    warnings,
  };
}
