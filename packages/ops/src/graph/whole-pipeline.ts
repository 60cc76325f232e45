import type { Scope, Vector } from "@millrace/core";
import { BarrierPlan } from "./barrier-plan.ts";
import type { BatchInfo, Slot, SourceNode } from "./nodes.ts";
import { Pipeline, type PipelineOptions } from "./pipeline.ts";

/** A pipeline that takes each batch for the whole dataset, and so can run barriers too. Serving uses it. */
export class WholePipeline {
  /** The columns of the dataset that `run` takes, in order. */
  readonly sources: readonly SourceNode[];
  readonly #last: Pipeline;
  readonly #earlier: { readonly plan: BarrierPlan; readonly pipeline: WholePipeline } | undefined;

  constructor(outputs: readonly Slot[], options: PipelineOptions) {
    this.#last = new Pipeline(outputs, options);
    if (this.#last.sources[0]?.made) {
      const plan = new BarrierPlan(this.#last.sources);
      this.#earlier = { plan, pipeline: new WholePipeline(plan.inputs, options) };
    }
    this.sources = (this.#earlier?.pipeline ?? this.#last).sources;
  }

  /** It may give more or fewer rows than it takes. */
  run(scope: Scope, columns: readonly Vector[], batch: BatchInfo): Vector[] {
    if (!this.#earlier) return this.#last.run(scope, columns, batch);
    const results = this.#earlier.plan.run(scope, this.#earlier.pipeline.run(scope, columns, batch));
    return this.#last.run(scope, results, { rows: results[0].length, ordinal: 0 });
  }
}
