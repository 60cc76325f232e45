import type { Batch } from "@millrace/formats";
import { flatten } from "@millrace/kernels";
import type { KeyedRequest, KeyedState } from "@millrace/ops";
import { type SortedRun, writeSortedRuns } from "../../exchange/sparse-index.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import { readTable } from "../../table/saved-table.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { countLayout, countTypes } from "./key-counts.ts";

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
export const reopenTableTask: TaskType<{ readonly workflow: string; readonly request: string }, SortedRun[]> = {
  kind: "reopen",
  holders: [],
  async run(input, context) {
    const workflow = await context.workflow(input.workflow);
    const request = workflow.program.requests.get(input.request) as KeyedRequest;
    const { rows } = (workflow.definition.fitted[request.id] as KeyedState).table!;
    if (rows === 0) return [];
    const batches = savedCounts(context, workflow, request);
    const runs = await writeSortedRuns(context, [{ layout: countLayout(request.statistic), rows, batches }]);
    context.keep(runs[0].object);
    return runs;
  },
};
