// A summary of a column that is filled with a fitted value would have to wait a pass for that value. But summaries merge
// exactly, so it is that of the column as it was, merged with that of the value once for each gap.
import { scalarsOf } from "@millrace/core";
import { countValid, validityOf } from "@millrace/kernels";
import type { GraphState } from "./graph-state.ts";
import type { SummaryRequest } from "./nodes.ts";
import type { RowStatistic, SummaryState } from "./statistic.ts";

const missingScalars: RowStatistic<number, number> = {
  over: "rows",
  empty: () => 0,
  add(count, [column], { scope }) {
    const valid = validityOf(scope, scalarsOf(column));
    return valid ? count + valid.length - countValid(scope, valid) : count;
  },
  merge: (left, right) => left + right,
  finish: (count) => count,
  save: (count) => count,
  load: Number,
};

/**
 * If the summary can be derived so, it gives the pass after which it will be, and asks for the two that it comes from. Once
 * they are fitted, it gives the state.
 */
export function summarisePastFill(
  graph: GraphState,
  { id, name, label, inputs: [slot], statistic }: Omit<SummaryRequest, "pass">,
): { readonly pass: number; readonly state?: SummaryState } | undefined {
  if (statistic.over !== "values" || !statistic.ofRepeats) return;
  const { node } = slot;
  if (node.kind !== "step" || node.fill === undefined) return;
  const sources = [
    { id: `present:${id}`, label, statistic },
    { id: `missing:${id}`, label: `${label}, its missing values`, statistic: missingScalars },
  ];
  const [present, missing] = sources.map((source) => graph.fitted.get(source.id) as SummaryState | undefined);
  if (node.waits === 0) {
    if (!present || !missing) return;
    const gaps = node.fill === null ? 0 : missingScalars.load(missing.summary);
    const filled = gaps > 0 ? statistic.ofRepeats(node.fill!, gaps) : statistic.empty();
    const state = { summary: statistic.save(statistic.merge(statistic.load(present.summary), filled)) };
    graph.derived.set(id, state);
    return { pass: 0, state };
  }
  const { inputs } = node;
  const pass = inputs[0].node.waits + 1;
  if (pass !== node.waits) return;
  for (const source of sources)
    graph.requests.set(source.id, { ...source, kind: "summary", name, inputs, pass, isInterim: true });
  return { pass };
}
