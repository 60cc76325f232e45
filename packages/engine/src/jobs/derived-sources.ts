import type { SplitRule } from "../exec/output/arrangement.ts";
import { checkLayout } from "../plan/stages/layout.ts";
import type { OutputFiles } from "../plan/stages/stage.ts";
import type { Job } from "../runtime/job.ts";
import { copyWorkflow, type LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import { fingerprint } from "../runtime/version.ts";
import type { TableSource } from "../table/table-source.ts";
import { runTransform } from "./run-plan.ts";
import type { Lineage } from "./saved/lineage.ts";

/** The fits that a workflow's output comes from, in the order that they were applied. */
export const fitsOf = ({ definition: { lineage } }: LoadedWorkflow, { fits = [] }: TableSource): readonly Lineage[] =>
  lineage ? [...fits, lineage] : fits;

const inScratch = ({ scratch }: Job, identity: string): OutputFiles => ({
  folder: `${scratch.folder}/spill/${identity}`,
  compression: "snappy",
});

/** A workflow's output as the input of another job, which writes it to scratch. */
export function transformedInput(workflow: LoadedWorkflow, input: TableSource): TableSource {
  const identity = fingerprint([workflow.definition, input.identity]);
  return {
    schema: workflow.program.outputSchema,
    files: input.files,
    identity,
    fits: fitsOf(workflow, input),
    // Parsing text adds to them.
    get warnings() {
      return input.warnings;
    },
    conversion: "transform",
    async materialize(job) {
      const { files = [] } = await runTransform(job, workflow, input, { output: inScratch(job, identity) });
      return { files, rowBytes: new Map() };
    },
  };
}

/** One of the splits of an input, with the same rows as that split's folder would have. */
export function splitInput(input: TableSource, split: SplitRule, part: number): TableSource {
  checkLayout(input.schema, { split });
  const identity = fingerprint([input.identity, split, part]);
  const { schema, files, fits, withEnclosingPartitions } = input;
  return {
    schema,
    files,
    fits,
    // Parsing text adds to them.
    get warnings() {
      return input.warnings;
    },
    identity,
    withEnclosingPartitions: withEnclosingPartitions && (() => splitInput(withEnclosingPartitions(), split, part)),
    readAs: (fitted) => splitInput(input.readAs?.(fitted) ?? input, split, part),
    conversion: "split",
    async materialize(job) {
      // Whatever reads a column with a conflict is refused, so the copy can do without it.
      const readable = schema.filter(({ name, conflict }) => !conflict || split.by.includes(name));
      const target = { output: inScratch(job, identity), layout: { split }, splits: [part] };
      return (await runTransform(job, copyWorkflow({ schema: readable }), input, target)).table!;
    },
  };
}
