import type { Batch } from "@millrace/formats";
import { flatten } from "@millrace/kernels";
import type { KeyedRequest, KeyedState } from "@millrace/ops";
import { type Run, writeRun } from "../../exchange/runs.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import type { TaskContext, TaskType } from "../../runtime/task.ts";
import { readTable } from "../table-cache.ts";
import { countTypes } from "./key-counts.ts";

/** A statistic's saved table as partial counts. Its keys are widened if the new data's are wider. */
export async function* savedCounts(
  { arena, scanner }: TaskContext,
  { definition, tables }: LoadedWorkflow,
  { id, statistic }: KeyedRequest,
): AsyncGenerator<Batch> {
  const table = (definition.fitted[id] as KeyedState).table!;
  const fields = countTypes(statistic).map((type, at) => ({ name: table.fields[at].name, type }));
  const use = { table: { ...table, fields }, values: fields.slice(1).map(({ name }) => name) };
  using scope = arena.open("reading a saved table");
  for await (const { rows, columns } of readTable(scanner, use, tables)) {
    yield { rows, columns: columns.map((column) => flatten(scope, column)) };
    scope.reset();
  }
}

/** Turns a table that is in key order back into a run, which then merges like any task's. */
export const reopenTableTask: TaskType<{ readonly workflow: string; readonly request: string }, Run> = {
  kind: "reopen",
  async run(input, context) {
    context.tables.clear();
    const workflow = await context.workflow(input.workflow);
    const request = workflow.program.requests.get(input.request) as KeyedRequest;
    const run = await writeRun(context, savedCounts(context, workflow, request));
    context.keep(run.object);
    return run;
  },
};
