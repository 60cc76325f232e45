import { type FittedState, type KeyedState, tablesOf } from "@millrace/ops";
import type { ObjectInfo } from "@millrace/storage";
import { type LoadedWorkflow, redefine } from "../tasks/workflow-cache.ts";

/** A statistic's new state, and where its table is if it has one. */
export interface Merged {
  readonly id: string;
  readonly state: FittedState;
  readonly object?: ObjectInfo;
}

/** The same workflow with these statistics in place of its own. */
export function withStatistics<Workflow extends LoadedWorkflow>(
  workflow: Workflow,
  merged: readonly Merged[],
): Workflow {
  const fitted = { ...workflow.definition.fitted, ...Object.fromEntries(merged.map(({ id, state }) => [id, state])) };
  const written = merged.flatMap(({ state, object }) =>
    object ? [[(state as KeyedState).table!.file, object] as const] : [],
  );
  const objects = new Map([...Object.entries(workflow.tables), ...written]);
  const next = redefine(workflow, { fitted });
  return {
    ...next,
    tables: Object.fromEntries(tablesOf(next.definition).map(({ file }) => [file, objects.get(file)!])),
  };
}
