import { MillraceError } from "@millrace/core";
import type { Registry, WorkflowSpec } from "@millrace/ops";
import { type ObjectStore, readJson } from "@millrace/storage";
import { type LoadedWorkflow, loadWorkflow, type StoredWorkflow } from "../runtime/loaded-workflow.ts";

let lastShared: { readonly uri: string; readonly workflow: WeakRef<LoadedWorkflow> } | undefined;

/** Spares a task that runs on the planner's own thread from compiling this workflow again. */
export function noteShared(uri: string, workflow: LoadedWorkflow): void {
  lastShared = { uri, workflow: new WeakRef(workflow) };
}

/** Keeps the last workflow compiled, since a thread's tasks mostly share one. Its URI names its contents. */
export class WorkflowCache {
  readonly #registryFor: (spec: WorkflowSpec) => Promise<Registry>;
  #last: { uri: string; workflow: LoadedWorkflow } | undefined;

  constructor(registryFor: (spec: WorkflowSpec) => Promise<Registry>) {
    this.#registryFor = registryFor;
  }

  async get(store: ObjectStore, uri: string): Promise<LoadedWorkflow> {
    if (this.#last?.uri === uri) return this.#last.workflow;
    const shared = lastShared?.uri === uri && lastShared.workflow.deref();
    if (shared) return shared;
    this.#last = undefined;
    const stored = await readJson<StoredWorkflow>(store, uri);
    if (!stored)
      throw new MillraceError(
        "storage",
        `${uri} is not there. Every worker must be able to reach the job's scratch folder.`,
      );
    this.#last = { uri, workflow: loadWorkflow(stored, await this.#registryFor(stored.definition.spec)) };
    return this.#last.workflow;
  }
}
