// A row's fold follows from its place in the fit's dataset. So a workflow with folds records the files that it was
// fitted on, and recognises them, in any order and among any others, when it transforms.

import { listNames, sumOf } from "@millrace/core";
import type { Definition, FitRows, SummaryState } from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";
import * as z from "zod";
import { emptyReport, type Report } from "../runtime/report.ts";
import { holdsAny } from "../table/row-samples.ts";
import { fileKey, type Origin, type StoredTable, tableRows } from "../table/stored-table.ts";
import { type TableSource, wholeOrigin } from "../table/table-source.ts";
import { findCopies, originsOf, wholeFiles } from "./fit-copies.ts";

/** Its key among a definition's statistics. */
export const FIT_FILES = "inputs";

const Origins = z.lazy(() =>
  z.array(
    z.object({
      uri: z.string(),
      size: z.number(),
      version: z.string(),
      rows: z.int().min(0),
      chosenFrom: z.array(z.string()).optional(),
      among: z.array(z.object({ key: z.string(), size: z.number(), rows: z.number() })).optional(),
      sample: z.record(z.string(), z.array(z.number())).optional(),
      table: z.string().optional(),
    }),
  ),
);

/** The statistic that records a fit's files. */
export function recordInputs(source: TableSource, table: StoredTable): Record<string, SummaryState> {
  const among =
    source.chosen &&
    wholeFiles(source, table).map((file) => ({ key: fileKey(file), size: file.size, rows: file.rows }));
  return { [FIT_FILES]: { summary: originsOf(table).map((origin) => (among ? { ...origin, among } : origin)) } };
}

const fitOrigins = ({ fitted }: Definition) =>
  Origins.catch([]).parse((fitted[FIT_FILES] as SummaryState | undefined)?.summary);

/** If the fit saw a source that is not read as whole files: the place of its first row among the fit's. */
export function fitStartOf(definition: Definition, source: TableSource): number | undefined {
  const [origins, { version }] = [fitOrigins(definition), wholeOrigin(source)];
  const at = origins.findIndex((origin) => origin.version === version);
  return at < 0 ? undefined : sumOf(origins.slice(0, at), ({ rows }) => rows);
}

/** Whether the fit saw nothing but chosen rows. */
export const isFittedOnChosen = (definition: Definition): boolean =>
  fitOrigins(definition).every(({ chosenFrom }) => chosenFrom);

/** Rows that are not whole files have no URI, and an update may have added several such sets. */
const keyOf = ({ uri, version }: Origin): string => uri || version;

/** The rows of the table that the workflow was fitted on, and the files that have changed since. */
function matchFitRows(definition: Definition, table: StoredTable): { fitRows: FitRows[]; changed: string[] } {
  const known = new Map<string, Origin & { fitStart: number }>();
  let fitStart = 0;
  for (const source of fitOrigins(definition)) {
    known.set(keyOf(source), { ...source, fitStart });
    fitStart += source.rows;
  }
  const fitRows: FitRows[] = [];
  const changed: string[] = [];
  let start = 0;
  for (const origin of originsOf(table)) {
    const { uri, size, version, rows } = origin;
    const seen = known.get(keyOf(origin));
    if (seen?.size === size && seen.version === version && seen.rows === rows) {
      const last = fitRows.at(-1);
      const continues = last && last.start + last.rows === start && last.fitStart + last.rows === seen.fitStart;
      if (continues) fitRows[fitRows.length - 1] = { ...last, rows: last.rows + rows };
      else fitRows.push({ start, rows, fitStart: seen.fitStart });
    } else if (seen && uri) changed.push(uri);
    start += rows;
  }
  return { fitRows, changed };
}

const isChosenFrom = (some: readonly Origin[], keys: readonly string[]): boolean => {
  const wanted = new Set(keys);
  return some.some(({ chosenFrom = [] }) => chosenFrom.some((key) => wanted.has(key)));
};

/** Whether the table has rows of the fit's that `matchFitRows` cannot place, since they were chosen differently. */
async function overlapsFit(store: ObjectStore, definition: Definition, source: TableSource, table: StoredTable) {
  const given = originsOf(table);
  const keys = new Set(given.map(fileKey));
  const others = fitOrigins(definition).filter((origin) => !keys.has(fileKey(origin)));
  if (isChosenFrom(given, others.map(fileKey))) return true;
  // With `keepWhere`, the rows that the fit saw may be there only to be looked back at.
  if (definition.keepWhere !== undefined) return false;
  const samples = others.flatMap(({ sample }) => (sample ? [sample] : []));
  return isChosenFrom(others, [...keys]) || holdsAny(store, source, table, samples);
}

/** Whether the fit and the table each have rows of one Delta Lake or Iceberg table that are not found in the other. */
function isRewritten(definition: Definition, table: StoredTable): boolean {
  const [fitted, given] = [fitOrigins(definition), originsOf(table)];
  const unmatched = (some: readonly Origin[], others: readonly Origin[]) => {
    const keys = new Set(others.map(fileKey));
    return some.filter((origin) => origin.table && origin.rows > 0 && !keys.has(fileKey(origin)));
  };
  if (!given.some((origin) => origin.table)) return false;
  const lost = new Set(unmatched(fitted, given).map((origin) => origin.table));
  return unmatched(given, fitted).some((origin) => !origin.isAppended && lost.has(origin.table));
}

/** As `matchFitRows` for the table of a source, with what the job's report should say of it. */
export async function placeTransformedRows(
  store: ObjectStore,
  definition: Definition,
  source: TableSource,
  table: StoredTable,
): Promise<{ fitRows: FitRows[]; report: Report }> {
  const { fitRows, changed } = matchFitRows(definition, table);
  const keepsSome = definition.keepWhere !== undefined;
  const copies = await findCopies(store, fitOrigins(definition), source, table, { changed, keepsSome });
  const overlaps = await overlapsFit(store, definition, source, table);
  const isLost = changed.length + copies.length === 0 && isRewritten(definition, table);
  const outOfFoldRows = sumOf(fitRows, ({ rows }) => rows);
  const allFoldsRows = tableRows(table) - outOfFoldRows;
  const warnings = [
    changed.length > 0 &&
      `TargetEncoding: ${listNames(changed, 3)} changed after the fit, so all folds were used. If it holds training rows, fit again.`,
    copies.length > 0 &&
      `TargetEncoding: ${listNames(copies, 3)} has as many rows as the fit's data, but is not those files, so all folds were used. If it is a copy, each row has seen its own target: transform the fitted files themselves.`,
    isLost &&
      "TargetEncoding: the fit's rows cannot be told in this version of the table, so all folds were used, and they have seen their own targets. Transform the fitted version with --table-version, or fit again.",
    overlaps &&
      !isLost &&
      "TargetEncoding: these rows are from the fit's files, but are chosen differently, so all folds were used. Any that the fit saw has seen its own target: transform with the fit's own condition or split.",
  ].filter((warning) => warning !== false);
  return { fitRows, report: { ...foldsReport(outOfFoldRows, allFoldsRows), warnings } };
}

export function foldsReport(outOfFoldRows: number, allFoldsRows: number): Report {
  const rule = outOfFoldRows === 0 ? "all folds" : allFoldsRows === 0 ? "out of fold" : "both";
  return { ...emptyReport(), targetEncoding: { rule, outOfFoldRows, allFoldsRows } };
}
