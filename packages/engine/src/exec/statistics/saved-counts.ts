import { type BytesVector, FLOAT64, type FlatVector, type Scope, type Vector } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { flatten } from "@millrace/kernels";
import { isAccumulated, type KeyedRequest, type KeyedState, type KeyedStatistic, savedFields } from "@millrace/ops";
import { type SortedRun, writeSortedRuns } from "../../exchange/sparse-index.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import { readTable } from "../../table/saved-table.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { countLayout } from "./key-counts.ts";

/** Partial counts, with the cells of their measures turned into the columns of `savedFields`. */
export const savedColumns = (
  scope: Scope,
  { measures }: KeyedStatistic,
  [keys, counts, ...cells]: readonly Vector[],
): Vector[] => [
  keys,
  counts,
  ...measures.flatMap((measure) => {
    const own = cells.splice(0, measure.cells.length);
    return isAccumulated(measure) ? measure.save(scope, own[0] as BytesVector) : own;
  }),
];

/** A statistic's saved table as partial counts. Its keys are widened if the new data's are wider. */
export async function* savedCounts(
  { arena, scanner }: TaskContext,
  { definition, tables }: LoadedWorkflow,
  { id, statistic }: KeyedRequest,
): AsyncGenerator<Batch> {
  const table = (definition.fitted[id] as KeyedState).table!;
  const types = new Map(savedFields(statistic).map(({ name, type }) => [name, type]));
  const [key, count, ...cells] = table.fields;
  const fields = [
    { name: key.name, type: statistic.keyType },
    { name: count.name, type: FLOAT64 },
    ...cells.map(({ name, type }) => ({ name, type: types.get(name) ?? type })),
  ];
  const use = { table: { ...table, fields }, values: fields.slice(1).map(({ name }) => name) };
  using scope = arena.open("reading a saved table");
  for await (const { rows, columns } of readTable(scanner, use, tables)) {
    const [keys, counts, ...saved] = columns.map((column) => flatten(scope, column) as FlatVector);
    const named = new Map(cells.map(({ name }, at) => [name, saved[at]]));
    const column = (name: string) => named.get(name);
    const measured = statistic.measures.flatMap((measure) =>
      isAccumulated(measure) ? [measure.load(scope, { rows, column })] : measure.cells.map(({ name }) => column(name)!),
    );
    yield { rows, columns: [keys, counts, ...measured] };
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
