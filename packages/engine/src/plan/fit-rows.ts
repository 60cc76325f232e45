// A row's fold follows from its place in the fit's dataset. So a workflow with folds records the files that it was
// fitted on, and recognises them, in any order and among any others, when it transforms.
import { sumOf } from "@millrace/core";
import type { Definition, FitRows, SummaryState } from "@millrace/ops";
import * as z from "zod";
import type { Job } from "../runtime/job.ts";
import { fingerprint } from "../runtime/version.ts";
import { type StoredTable, tableRows } from "../table/stored-table.ts";
import type { TableSource } from "../table/table-source.ts";

/** Its key among a definition's statistics. */
export const FIT_FILES = "inputs";

const Sources = z.array(z.object({ uri: z.string(), size: z.number(), version: z.string(), rows: z.int().min(0) }));
/** The files that a table's rows came from, in order. */
type Sources = z.output<typeof Sources>;

export interface TracedTable extends StoredTable {
  /** By default, its own files. */
  readonly sources?: Sources;
}

/** As `input.stage`, noting where the rows came from. */
export async function stageInput(job: Job, input: TableSource): Promise<TracedTable> {
  const table = await input.materialize(job);
  const { sourceRows } = table;
  if (sourceRows?.length === input.files.length && input.files.length > 0)
    return {
      ...table,
      sources: input.files.map(({ uri, size, version }, at) => ({ uri, size, version, rows: sourceRows[at] })),
    };
  if (input.table) return table;
  return { ...table, sources: [{ uri: "", size: 0, version: fingerprint(input.identity), rows: tableRows(table) }] };
}

const sourcesOf = ({ sources, files }: TracedTable): Sources =>
  sources ??
  files.map(({ ref: { uri, size, version }, groupRows }) => ({ uri, size, version, rows: sumOf(groupRows, Number) }));

/** The statistic that records a fit's files. */
export const recordInputs = (table: TracedTable): Record<string, SummaryState> => ({
  [FIT_FILES]: { summary: sourcesOf(table) },
});

/** The rows of the table that the workflow was fitted on, the files that have changed since, and those that look like copies. */
export function matchFitRows(
  { fitted }: Definition,
  table: TracedTable,
): { fitRows: FitRows[]; changed: string[]; copies: string[] } {
  const known = new Map<string, Sources[number] & { fitStart: number }>();
  let fitStart = 0;
  for (const source of Sources.catch([]).parse((fitted[FIT_FILES] as SummaryState | undefined)?.summary)) {
    known.set(source.uri, { ...source, fitStart });
    fitStart += source.rows;
  }
  const fitRows: FitRows[] = [];
  const [changed, copies]: string[][] = [[], []];
  const sizes = new Set(
    [...known.values()].flatMap(({ uri, size, rows }) => (uri && rows > 0 ? `${size} ${rows}` : [])),
  );
  let start = 0;
  for (const { uri, size, version, rows } of sourcesOf(table)) {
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
  return { fitRows, changed, copies: isAsMany ? [sourcesOf(table)[0].uri || "The data"] : copies };
}
