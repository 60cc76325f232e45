import { type Json, sumOf } from "@millrace/core";
import { type KeyedState, type Request, type SummaryState, savedFields, stepsOf } from "@millrace/ops";
import { schemeOf, storage } from "@millrace/storage";
import type { JobSize } from "../runtime/job.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import { readerBytes, reservationsFor } from "../runtime/reservations.ts";
import type { OutputWay } from "./largest-rows.ts";
import { inputBytes, latestTable, type TableSource } from "./table-source.ts";

/** What the fitted statistics take beyond the usual few numbers each. */
function largeStateBytes({ program, definition: { fitted } }: LoadedWorkflow): number {
  return sumOf(program.requests.values(), (request) => {
    if (request.kind !== "summary" || request.statistic.over !== "rows" || !fitted[request.id]) return 0;
    const { statistic, id } = request;
    return statistic.heldBytes?.(statistic.load((fitted[id] as SummaryState).summary)) ?? 0;
  });
}

/** A value in a list on the heap, besides its text. */
const LISTED_VALUE_BYTES = 80;

/** A fold that cannot say its size beforehand, such as OneHot's categories, is measured once it is fitted. */
export function foldBytes({ program, definition: { fitted } }: LoadedWorkflow): number {
  return sumOf(program.requests.values(), (request) => {
    const result = request.kind === "keyed" ? request.statistic.result : undefined;
    if (result?.kind !== "fold") return 0;
    const folded = (fitted[request.id] as KeyedState | undefined)?.folded;
    const values: readonly Json[] = Array.isArray(folded) ? folded : [];
    return result.heldBytes ?? sumOf(values, (value) => LISTED_VALUE_BYTES + String(value).length);
  });
}

const measuredColumns = (request: Request): number =>
  request.kind === "keyed" ? savedFields(request.statistic).length : 0;

/** The size of a job that takes `source` through `workflow`, and also uses these places. */
export function sizeOf(
  source: TableSource,
  workflow: LoadedWorkflow,
  places: readonly (string | undefined)[],
  way: OutputWay = "columns",
): JobSize {
  const { program, definition, tables } = workflow;
  const { table } = source.chosen?.whole ?? source;
  const columns = source.schema.length;
  const groups = table?.files.map(({ groupRows }) => groupRows.length) ?? [];
  const uris = [...places, ...[...source.files, ...Object.values(tables)].map(({ uri }) => uri)];
  const reservations = reservationsFor({
    counts: {
      columns,
      files: source.snapshot ? 0 : source.files.length,
      listedFiles: source.snapshot ? source.files.length : 0,
      rowGroups: sumOf(groups, Number),
      footerChunks: columns * groups.reduce((a, b) => Math.max(a, b), 0),
      operators: stepsOf(definition.spec).length,
      nodes: program.nodeCount,
      statistics: program.requests.size,
      measuredColumns: sumOf(program.requests.values(), measuredColumns),
      outputs: program.outputs.length,
    },
    largeStateBytes: largeStateBytes(workflow),
    foldBytes: foldBytes(workflow),
    usesCloud: uris.some((uri) => uri && schemeOf(uri)),
  });
  const bytes = (source.chosen?.whole ?? source).isUnsized ? Number.MAX_SAFE_INTEGER : inputBytes(source);
  return {
    inputBytes: bytes,
    totalBytes: bytes + sumOf(Object.values(tables), ({ size }) => size),
    reservations,
    async measureNeeds() {
      const { isStreamed, measureLargestRows } = await import("./largest-rows.ts");
      const rows = latestTable(source);
      // If the input cannot be measured, the refusal's own guess stands.
      const largest = rows && (await measureLargestRows(storage, rows, program, way).catch(() => undefined));
      return {
        arenaBytes: largest?.arenaBytes ?? 0,
        readerBytes: isStreamed(way) ? readerBytes(program.outputs.length, largest?.outputRowBytes) : 0,
      };
    },
  };
}
