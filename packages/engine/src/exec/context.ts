import type { Registry } from "@millrace/ops";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import type { TaskKind, TaskResources } from "../runtime/task.ts";
import type { Holder } from "../runtime/task-memory.ts";
import type { ColumnReaders, Scanner } from "../table/scanner.ts";
import type { TableCache } from "./table-cache.ts";

/** What a running task has to work with. */
export interface TaskContext extends TaskResources {
  readonly scanner: Scanner;
  readonly tables: TableCache;
  /** See `Task`. */
  readonly threadRows: number;
  /** The workflow that the scheduler shared at this URI. */
  workflow(uri: string): Promise<LoadedWorkflow>;
}

export type TaskType<Input, Output> = TaskKind<Input, Output, TaskContext>;
export type TaskCode<Input, Output> = TaskType<Input, Output>["run"];

/** A kind of task that most jobs do not have, so that a thread loads its code only when it first runs one. */
export const lazyTask = <Input, Output>(
  kind: string,
  holders: readonly Holder[],
  load: () => Promise<TaskCode<Input, Output>>,
): TaskType<Input, Output> => ({ kind, holders, run: async (input, context) => (await load())(input, context) });

/** What a thread can do. The packages above the engine add to it. */
export interface Capabilities {
  readonly tasks: readonly TaskType<never, unknown>[];
  /** For a kind that is not among those. */
  loadOtherTasks(): Promise<readonly TaskType<never, unknown>[]>;
  readonly columnReaders: ColumnReaders;
  /** Adds the operators that jobs put into a workflow by themselves. */
  extendRegistry(registry: Registry): Registry;
}
