import { MillraceError } from "@millrace/core";
import { compile, type Definition, type Program, type Registry } from "@millrace/ops";
import { type ObjectInfo, type ObjectStore, readJson } from "@millrace/storage";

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

/** Keeps the last workflow compiled, since a thread's tasks mostly share one. Its URI names its contents. */
export class WorkflowCache {
  readonly #registry: Registry;
  #last: { uri: string; workflow: LoadedWorkflow } | undefined;

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  async get(store: ObjectStore, uri: string): Promise<LoadedWorkflow> {
    if (this.#last?.uri === uri) return this.#last.workflow;
    this.#last = undefined;
    const stored = await readJson<StoredWorkflow>(store, uri);
    if (!stored)
      throw new MillraceError(
        "storage",
        `${uri} is not there. Every worker must be able to reach the job's scratch folder.`,
      );
    this.#last = { uri, workflow: loadWorkflow(stored, this.#registry) };
    return this.#last.workflow;
  }
}
