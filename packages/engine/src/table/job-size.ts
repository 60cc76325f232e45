import { sumOf } from "@millrace/core";
import { schemeOf } from "@millrace/storage";
import type { JobSize } from "../runtime/job.ts";
import type { StoredWorkflow } from "../runtime/loaded-workflow.ts";
import { reservationsFor } from "../runtime/reservations.ts";
import { inputBytes, type TableSource } from "./table-source.ts";

/** The size of a job that reads `source`, and also uses these places. */
export function sizeOf(source: TableSource, uris: readonly (string | undefined)[]): JobSize {
  const columns = source.schema.length;
  const groups = source.table?.files.map(({ groupRows }) => groupRows.length) ?? [];
  const reservations = reservationsFor({
    columns,
    files: source.files.length,
    rowGroups: sumOf(groups, Number),
    footerChunks: columns * groups.reduce((a, b) => Math.max(a, b), 0),
    usesCloud: source.files.some(({ uri }) => schemeOf(uri)) || uris.some((uri) => uri && schemeOf(uri)),
  });
  return { inputBytes: inputBytes(source), reservations };
}

export const tableUris = ({ tables }: StoredWorkflow): string[] => Object.values(tables).map(({ uri }) => uri);
