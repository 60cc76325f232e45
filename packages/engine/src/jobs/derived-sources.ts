import { basicOperators, bindingWarnings, parseSpec, type Selector } from "@millrace/ops";
import type { OutputFiles } from "../plan/stages/stage.ts";
import type { Job } from "../runtime/job.ts";
import { type LoadedWorkflow, loadWorkflow } from "../runtime/loaded-workflow.ts";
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
    isUnsized: (input.chosen?.whole ?? input).isUnsized,
    snapshot: input.snapshot,
    choice: input.choice,
    identity,
    fits: fitsOf(workflow, input),
    // Parsing text adds to them.
    get warnings() {
      return [...input.warnings, ...bindingWarnings(workflow.definition.input)];
    },
    conversion: "transform",
    async materialize(job) {
      const { files = [] } = await runTransform(job, workflow, input, { output: inScratch(job, identity) });
      return { files, rowBytes: new Map() };
    },
  };
}

/** The columns that the selectors choose, in that order. Whole columns are read where they lie. */
export function projectedInput(input: TableSource, columns: readonly Selector[]): TableSource {
  const spec = parseSpec(basicOperators, { branches: [{ columns }] });
  const definition = { spec, input: input.schema, fitted: {}, keepNaN: true };
  const workflow = loadWorkflow({ definition, tables: {} }, basicOperators);
  const nodes = workflow.program.outputs.map(({ slot }) => slot.node);
  if (nodes.some(({ kind }) => kind !== "source")) return transformedInput(workflow, input);
  const schema = nodes.map(({ id }) => input.schema[id]);
  const names = schema.map(({ name }) => name);
  const again = (other: TableSource) => projectedInput(other, names);
  const { readAs, only, prune, appendedSince } = input;
  return {
    ...input,
    schema,
    identity: [input.identity, names],
    // Parsing text adds to them.
    get warnings() {
      return input.warnings;
    },
    withEnclosingPartitions: undefined,
    readAs: readAs && ((fitted) => again(readAs(fitted))),
    only: only && ((keep) => again(only(keep))),
    prune: prune && ((predicate) => prune(predicate).then(again)),
    appendedSince: appendedSince && ((version, refuse) => appendedSince(version, refuse).then(again)),
  };
}
