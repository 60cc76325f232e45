import { usageError } from "@millrace/core";
import {
  basicOperators,
  compile,
  type Definition,
  type FittedState,
  type InputColumn,
  type Program,
  type Registry,
  tableParts,
} from "@millrace/ops";
import type { ObjectInfo } from "@millrace/storage";

/** Where the parts of tables are, by the names that they are saved under. */
export type TableLocations = Readonly<Record<string, ObjectInfo>>;

/** A definition, and where the tables that it names are. */
export interface StoredWorkflow {
  readonly definition: Definition;
  readonly tables: TableLocations;
}

export interface LoadedWorkflow extends StoredWorkflow {
  readonly registry: Registry;
  readonly program: Program;
}

export function loadWorkflow(stored: StoredWorkflow, registry: Registry): LoadedWorkflow {
  return { ...stored, registry, program: compile(registry, stored.definition) };
}

/** The same workflow, planned again with some of its definition changed. */
export function redefine<Workflow extends LoadedWorkflow>(workflow: Workflow, changes: Partial<Definition>): Workflow {
  const definition = { ...workflow.definition, ...changes };
  return { ...workflow, definition, program: compile(workflow.registry, definition) };
}

/** The workflow that passes every column through as it is. */
export function copyWorkflow({ schema }: { readonly schema: readonly InputColumn[] }): LoadedWorkflow {
  for (const { conflict } of schema) if (conflict) throw usageError(conflict);
  const spec = { branches: [{ columns: schema.map(({ name }) => name) }] };
  return loadWorkflow({ definition: { spec, input: schema, fitted: {}, keepNaN: true }, tables: {} }, basicOperators);
}

/** A statistic's new state, and where its table is if it has one. */
export interface FittedStatistic {
  readonly id: string;
  readonly state: FittedState;
  readonly locations?: TableLocations;
  /** For a vocabulary from a file that records it: the id of its first entry. */
  readonly firstId?: number;
}

/** The same workflow with these statistics in place of its own, and with those that follow from them. */
export function withStatistics<Workflow extends LoadedWorkflow>(
  workflow: Workflow,
  merged: readonly FittedStatistic[],
): Workflow {
  const fitted = { ...workflow.definition.fitted, ...Object.fromEntries(merged.map(({ id, state }) => [id, state])) };
  const written = merged.flatMap(({ locations = {} }) => Object.entries(locations));
  const objects = new Map([...Object.entries(workflow.tables), ...written]);
  const next = redefine(workflow, { fitted });
  const kept = Object.entries(fitted).filter(([id]) => !workflow.program.requests.get(id)?.isInterim);
  return {
    ...next,
    definition: { ...next.definition, fitted: Object.fromEntries([...kept, ...next.program.derived]) },
    tables: Object.fromEntries(tableParts(next.definition).map(({ file }) => [file, objects.get(file)!])),
  };
}
