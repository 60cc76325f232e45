import type { RunLayout } from "../exchange/merge.ts";
import { chooseBounds } from "../exchange/range-bounds.ts";
import type { Run } from "../exchange/runs.ts";
import type { SortedRun } from "../exchange/sparse-index.ts";
import type { TaskType } from "./context.ts";

export interface SampleInput {
  readonly layout: RunLayout;
  readonly runs: readonly SortedRun[];
  readonly ranges: number;
}

/** Chooses the keys at which an exchange is cut into ranges. */
export const sampleTask: TaskType<SampleInput, Run> = {
  kind: "sample",
  holders: ["sort"],
  async run({ layout, runs, ranges }, context) {
    const bounds = await chooseBounds(context, runs, layout, ranges, context.memory.grant("sort"));
    context.keep(bounds.object);
    return bounds;
  },
};
