// A row's fold follows from its place in the fit's dataset. So a workflow with folds records the files that it was
// fitted on, and recognises them, in any order and among any others, when it transforms.

import { listNames, sumOf } from "@millrace/core";
import type { Definition, FitRows, SummaryState } from "@millrace/ops";
import * as z from "zod";
import { emptyReport, type Report } from "../runtime/report.ts";
import { fileKey, type Origin, type StoredTable, tableRows } from "../table/stored-table.ts";
import { type TableSource, wholeOrigin } from "../table/table-source.ts";

/** Its key among a definition's statistics. */
export const FIT_FILES = "inputs";

const Origins = z.array(
  z.object({
    uri: z.string(),
    size: z.number(),
    version: z.string(),
    rows: z.int().min(0),
    chosenFrom: z.array(z.string()).optional(),
  }),
);

const originsOf = ({ origins, files }: StoredTable): readonly Origin[] =>
  origins ??
  files.map(({ ref: { uri, size, version }, groupRows }) => ({ uri, size, version, rows: sumOf(groupRows, Number) }));

/** The statistic that records a fit's files. */
export const recordInputs = (table: StoredTable): Record<string, SummaryState> => ({
  [FIT_FILES]: { summary: originsOf(table) },
});

const fitOrigins = ({ fitted }: Definition) =>
  Origins.catch([]).parse((fitted[FIT_FILES] as SummaryState | undefined)?.summary);

/** Whether a source that is not read as whole files is the one that the workflow was fitted on. */
export const isFitTable = (definition: Definition, source: TableSource): boolean =>
  fitOrigins(definition).some(({ version }) => version === wholeOrigin(source).version);

/** The rows of the table that the workflow was fitted on, the files that have changed since, and those that look like copies. */
function matchFitRows(
  definition: Definition,
  table: StoredTable,
): { fitRows: FitRows[]; changed: string[]; copies: string[] } {
  const known = new Map<string, Origin & { fitStart: number }>();
  let fitStart = 0;
  for (const source of fitOrigins(definition)) {
    known.set(source.uri, { ...source, fitStart });
    fitStart += source.rows;
  }
  const fitRows: FitRows[] = [];
  const [changed, copies]: string[][] = [[], []];
  const sizes = new Set(
    [...known.values()].flatMap(({ uri, size, rows }) => (uri && rows > 0 ? `${size} ${rows}` : [])),
  );
  let start = 0;
  for (const { uri, size, version, rows } of originsOf(table)) {
    const seen = known.get(uri);
    if (seen?.size === size && seen.version === version && seen.rows === rows) {
      const last = fitRows.at(-1);
      const continues = last && last.start + last.rows === start && last.fitStart + last.rows === seen.fitStart;
      if (continues) fitRows[fitRows.length - 1] = { ...last, rows: last.rows + rows };
      else fitRows.push({ start, rows, fitStart: seen.fitStart });
    } else if (seen && uri) changed.push(uri);
    else if (sizes.has(`${size} ${rows}`)) copies.push(uri);
    start += rows;
  }
  // The same rows in another format, or cut into other files, have only their number in common with the fit's.
  const isAsMany = fitRows.length === 0 && changed.length + copies.length === 0 && start === fitStart && start > 0;
  return { fitRows, changed, copies: isAsMany ? [originsOf(table)[0].uri || "The data"] : copies };
}

/** Whether one of the fit and the table has all the rows of a file, and the other has only some of them. */
function overlapsFit(definition: Definition, table: StoredTable): boolean {
  const [fitted, given] = [fitOrigins(definition), originsOf(table)];
  const isChosenFrom = (some: readonly Origin[], whole: readonly Origin[]) => {
    const keys = new Set(some.flatMap(({ chosenFrom = [] }) => chosenFrom));
    return keys.size > 0 && whole.some((origin) => keys.has(fileKey(origin)));
  };
  // With `keepWhere`, the rows that the fit saw are only there to be looked back at.
  return isChosenFrom(given, fitted) || (definition.keepWhere === undefined && isChosenFrom(fitted, given));
}

/** As `matchFitRows`, with what the job's report should say of it. */
export function placeTransformedRows(
  definition: Definition,
  table: StoredTable,
): { fitRows: FitRows[]; report: Report } {
  const { fitRows, changed, copies } = matchFitRows(definition, table);
  const outOfFoldRows = sumOf(fitRows, ({ rows }) => rows);
  const allFoldsRows = tableRows(table) - outOfFoldRows;
  const rule = outOfFoldRows === 0 ? "all folds" : allFoldsRows === 0 ? "out of fold" : "both";
  const warnings = [
    changed.length > 0 &&
      `TargetEncoding: ${listNames(changed, 3)} changed after the fit, so all folds were used. If it holds training rows, fit again.`,
    copies.length > 0 &&
      `TargetEncoding: ${listNames(copies, 3)} has as many rows as the fit's data, but is not those files, so all folds were used. If it is a copy, each row has seen its own target: transform the fitted files themselves.`,
    overlapsFit(definition, table) &&
      "TargetEncoding: these rows are from the fit's files, but are chosen differently, so all folds were used. Any that the fit saw has seen its own target: transform with the fit's own condition or split.",
  ].filter((warning) => warning !== false);
  return { fitRows, report: { ...emptyReport(), targetEncoding: { rule, outOfFoldRows, allFoldsRows }, warnings } };
}
