import { listNames, MillraceError } from "@millrace/core";
import {
  type Definition,
  droppedInputs,
  type InputColumn,
  pathsRead,
  refuseConflict,
  sourcesBehind,
} from "@millrace/ops";
import { usedSlots } from "../exec/barriers/barrier-input.ts";
import type { SideSources } from "../plan/scheduler.ts";
import type { Runtime } from "../runtime/job.ts";
import { type LoadedWorkflow, loadWorkflow } from "../runtime/loaded-workflow.ts";
import { loadRegistry, pluginsUsed } from "../runtime/plugins.ts";
import type { TableSource } from "../table/table-source.ts";
import { openSides, sideSchemas } from "./side-tables.ts";

/** What a user says of a workflow. The rest of its definition comes from the data. */
export interface Unfitted extends Pick<Definition, "spec" | "without"> {
  /** Opens a table that the spec names. */
  openTable(uri: string): Promise<TableSource>;
}

/** Refuses a column that the workflow reads and that cannot be read, and warns of those that have nothing to fit on. */
function checkColumns({ program, definition }: LoadedWorkflow): string[] {
  for (const [node, paths] of pathsRead(usedSlots(program))) {
    const { origin } = node.outputs[0].rows;
    if (node.kind !== "source" || origin.kind === "barrier") continue;
    const columns: readonly InputColumn[] = origin.kind === "side" ? definition.sides![origin.path] : definition.input;
    refuseConflict(origin.kind === "side" ? columns.find(({ name }) => name === node.name)! : columns[node.id], paths);
  }
  // Operators warn of their own empty summaries, and know what follows from them.
  const keys = [...program.requests.values()].flatMap((request) =>
    request.kind === "keyed" && request.statistic.result.kind !== "fold" ? request.inputs[0] : [],
  );
  const blank = sourcesBehind(keys).filter(
    ({ id }) => definition.input[id].isBlank || definition.input[id].type.kind === "null",
  );
  const names = listNames(blank.map(({ name }) => name));
  return blank.length > 0
    ? [`There are no values to fit on in ${names}, so later values there will all be new to the workflow.`]
    : [];
}

/** One partition's folder, opened alone, has the partition's column if the spec cannot do without it. */
function planOn<Planned>(input: TableSource, plan: (input: TableSource) => Planned): Planned {
  try {
    return plan(input);
  } catch (error) {
    if (!input.withEnclosingPartitions || !(error instanceof MillraceError)) throw error;
    return plan(input.withEnclosingPartitions());
  }
}

/** Plans a workflow that has no statistics yet, against the schemas of its input and side tables. */
export async function startWorkflow(
  { settings }: Runtime,
  { openTable, ...unfitted }: Unfitted,
  given: TableSource,
): Promise<{ start: LoadedWorkflow; input: TableSource; sides: SideSources; warnings: string[] }> {
  const registry = await loadRegistry(settings.plugins, unfitted.spec);
  const plugins = pluginsUsed(registry, unfitted.spec);
  const sides = await openSides(openTable, registry, unfitted.spec);
  return planOn(given, (input) => {
    const definition = {
      ...unfitted,
      ...sideSchemas(sides),
      ...plugins,
      input: input.schema,
      fitted: {},
    };
    // A misspelt name would leave the column in.
    droppedInputs(definition, unfitted.without ?? []);
    const start = loadWorkflow({ definition, tables: {} }, registry);
    return { start, input, sides, warnings: checkColumns(start) };
  });
}
