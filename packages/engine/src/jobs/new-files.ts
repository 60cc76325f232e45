import { dataError, groupBy, listNames, usageError } from "@millrace/core";
import { type ObjectInfo, pathWithin } from "@millrace/storage";
import { inputBytes, type TableSource } from "../table/table-source.ts";
import { type FitInput, UPDATE_PARTS, type UpdatePart } from "./saved/saved-workflow.ts";

/** The input with only these files. If it cannot be cut, the error starts with `reason` and names the others. */
export function inputOver(input: TableSource, files: readonly ObjectInfo[], reason: string): TableSource {
  const uris = new Set(files.map(({ uri }) => uri));
  const rest = input.only?.(({ uri }) => uris.has(uri));
  if (rest) return rest;
  const old = input.files.flatMap(({ uri }) => (uris.has(uri) ? [] : uri));
  throw usageError(`${reason} ${listNames(old, 3)}. Give only the new files.`);
}

/** The records that a fit keeps of its input: one for each file, or one for a table's version. */
export function fitInputsOf(input: TableSource): readonly FitInput[] {
  const { files, choice, snapshot } = input;
  const table = snapshot && { format: snapshot.format, id: snapshot.id };
  const records = table ? [{ uri: snapshot.uri, size: inputBytes(input), version: snapshot.version, table }] : files;
  return choice ? records.map((record) => ({ ...record, chosen: choice })) : records;
}

const OVERLAP = "already fitted under another condition or split. Any row that both choose is counted twice.";

/** As `skipFitted`, for a table: the rows that were appended after the version that the statistics hold. */
export async function appendedRows(input: TableSource, fitted: readonly FitInput[], only: UpdatePart | undefined) {
  const { uri, id, version } = input.snapshot!;
  if (fitted.some((record) => !record.table && pathWithin(uri, record.uri) !== undefined))
    throw usageError(
      `The workflow was fitted on files of ${uri}, not on a version of the table. Fit it again, without --update.`,
    );
  const records = fitted.filter(({ table }) => table?.id === id);
  const covers = ({ chosen }: FitInput) => chosen === undefined || chosen === input.choice;
  const [last, other = last] = (only ? [only] : UPDATE_PARTS).map((part) =>
    records.findLastIndex((record) => covers(record) && (record.only ?? part) === part),
  );
  if (records[last]?.version !== records[other]?.version)
    throw usageError(
      `Version ${records[Math.max(last, other)].version} of ${uri} was added with --update-only. Add the rest with --update-only ${UPDATE_PARTS[last < other ? 0 : 1]}.`,
    );
  const warnings = records.slice(last + 1).every(covers) ? [] : [`${uri}: ${OVERLAP}`];
  if (last < 0) {
    const isReplaced = records.length === 0 && fitted.some((record) => record.uri === uri);
    return {
      input,
      warnings: isReplaced
        ? [`${uri} is another table than was fitted, so all its rows are counted as new.`]
        : warnings,
    };
  }
  if (!input.appendedSince)
    throw usageError(
      `The workflow was already fitted on version ${records[last].version} of ${uri}, and new rows cannot be told after a transform or a random split. Fit it again.`,
    );
  const appended = await input.appendedSince(records[last].version, (reason) =>
    dataError(
      `The workflow was fitted on version ${records[last].version} of ${uri}, and cannot be updated: ${reason}. Fit it again, without --update.`,
    ),
  );
  if (appended.files.length > 0) return { input: appended, warnings };
  return { input: undefined, warnings: [`${uri} has no new rows in version ${version}, and so is skipped.`] };
}

/** Leaves out the files that the statistics already hold. The input is undefined if that is all of them. */
export function skipFitted(input: TableSource, fitted: readonly FitInput[], only: UpdatePart | undefined) {
  const records = groupBy(fitted, ({ uri }) => uri);
  const wanted = only ? [only] : UPDATE_PARTS;
  const fresh: ObjectInfo[] = [];
  const [skipped, rewritten, overlapping]: string[][] = [[], [], []];
  for (const file of input.files) {
    const { uri, size, version } = file;
    const same = records.get(uri)?.filter((record) => record.version === version && record.size === size);
    const covering = same?.filter(({ chosen }) => chosen === undefined || chosen === input.choice);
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
    warn(overlapping, OVERLAP),
  ].flat();
  if (skipped.length === 0) return { input, warnings };
  return {
    input: fresh.length > 0 ? inputOver(input, fresh, "The workflow was already fitted on") : undefined,
    warnings,
  };
}
