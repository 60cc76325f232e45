import { type FittedState, tableParts } from "@millrace/ops";
import { type LoadedWorkflow, redefine, type TableLocations } from "../runtime/loaded-workflow.ts";

/** A statistic's new state, and where its table is if it has one. */
export interface Merged {
  readonly id: string;
  readonly state: FittedState;
  readonly locations?: TableLocations;
}

/** The same workflow with these statistics in place of its own. */
export function withStatistics<Workflow extends LoadedWorkflow>(
  workflow: Workflow,
  merged: readonly Merged[],
): Workflow {
  const fitted = { ...workflow.definition.fitted, ...Object.fromEntries(merged.map(({ id, state }) => [id, state])) };
  const written = merged.flatMap(({ locations = {} }) => Object.entries(locations));
  const objects = new Map([...Object.entries(workflow.tables), ...written]);
  const next = redefine(workflow, { fitted });
  return {
    ...next,
    tables: Object.fromEntries(tableParts(next.definition).map(({ file }) => [file, objects.get(file)!])),
  };
}
