import { usageError } from "@millrace/core";
import { builtInOperators } from "@millrace/ops";
import { stageInput } from "../plan/fit-rows.ts";
import { writeParts } from "../plan/transform.ts";
import { type LoadedWorkflow, loadWorkflow } from "../runtime/loaded-workflow.ts";
import { fingerprint } from "../runtime/version.ts";
import type { TableSource } from "../table/table-source.ts";
import type { Lineage } from "./saved/lineage.ts";

/** The fits that a workflow's output comes from, in the order that they were applied. */
export const fitsOf = ({ definition: { lineage } }: LoadedWorkflow, { fits = [] }: TableSource): readonly Lineage[] =>
  lineage ? [...fits, lineage] : fits;

/** A workflow's output as the input of another job, which stages it in scratch. */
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
    async materialize(job) {
      const files = await writeParts(
        job,
        workflow,
        await stageInput(job, input),
        `${job.scratch.folder}/spill/${identity}`,
        "snappy",
      );
      return { files, rowBytes: new Map() };
    },
  };
}

/** The workflow that passes every column through as it is. */
export function copyWorkflow({ schema }: Pick<TableSource, "schema">): LoadedWorkflow {
  for (const { conflict } of schema) if (conflict) throw usageError(conflict);
  const spec = { branches: [{ columns: schema.map(({ name }) => name) }] };
  return loadWorkflow({ definition: { spec, input: schema, fitted: {}, keepNaN: true }, tables: {} }, builtInOperators);
}
