import { located, quote } from "@millrace/core";
import { type ComponentsRequest, denseRows, infiniteElement, tooManyComponents } from "@millrace/ops";
import type { Run } from "../../exchange/runs.ts";
import type { TaskCode } from "../context.ts";
import { readSlots, type TaskRows } from "../pipeline/pipeline-reader.ts";
import { iterationOf, openScatter } from "./method.ts";
import type { Scatter, Totals } from "./scatter.ts";
import { storeMatrix } from "./stored-matrix.ts";

/** What a `Scatter` made of one task's rows. */
export interface PartialScatter extends Totals {
  readonly width: number;
  readonly mean: Run;
  readonly product: Run;
}

/** One pass over some rows of a matrix. It gives null if there prove to be none. */
export const scatterRows: TaskCode<TaskRows & { readonly request: string }, PartialScatter | null> = async (
  input,
  context,
) => {
  const workflow = await context.workflow(input.workflow);
  const request = workflow.program.requests.get(input.request) as ComponentsRequest;
  const { name, label, statistic, inputs } = request;
  const iteration = iterationOf(workflow, request);
  using held = context.arena.open(`the components of ${quote(name)}`);
  let width = iteration?.width;
  let scatter: Scatter | undefined;
  for await (const { scope, columns } of readSlots(context, input, inputs)) {
    if (columns[0].length === 0) continue;
    const rows = located(label, () => denseRows(scope, name, columns[0], width));
    width = rows.width;
    if (width < statistic.components) throw tooManyComponents(name, statistic.components, `lists of ${width}`, width);
    scatter ??= (await openScatter(context, held, request, { width, iteration, addsRows: true })).scatter;
    scatter.add(rows.values);
    if (!scatter.isFinite) throw infiniteElement(name);
  }
  if (!scatter) return null;
  const { mean, ...totals } = scatter.finish();
  return {
    ...totals,
    width: mean.length,
    mean: await storeMatrix(context, mean),
    product: await storeMatrix(context, scatter.product.values),
  };
};
