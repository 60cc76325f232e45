// A split of the input's rows is written as one transform for each part.
import { looksAcrossRows } from "@millrace/ops";
import type { PlacedFile } from "../exec/output/file-tasks.ts";
import { isFitTable } from "../plan/fit-rows.ts";
import { type InputSplit, type Layout, splitNames } from "../plan/stages/layout.ts";
import type { OutputFiles } from "../plan/stages/stage.ts";
import type { Job } from "../runtime/job.ts";
import { type LoadedWorkflow, redefine } from "../runtime/loaded-workflow.ts";
import type { TableSource } from "../table/table-source.ts";
import { bindInput } from "./bind-input.ts";
import { partCondition, splitInput } from "./chosen-rows.ts";
import { runTransform } from "./run-plan.ts";

/**
 * The workflow and the rows that give one part. Usually only the part's rows are read. But a window must see the rows
 * of other parts, and a fold is known by a row's place among the fit's rows. Then all are transformed, and the part's
 * are kept at the end, unless the part is the very rows that the folds were fitted on.
 */
export function planPart(workflow: LoadedWorkflow, input: TableSource, split: InputSplit, part: number) {
  const alone = { workflow, input: splitInput(input, split, part) };
  const { program, definition } = workflow;
  if (!("conditions" in split) || !(program.usesPositions || looksAcrossRows(program))) return alone;
  if (program.usesPositions && isFitTable(definition, alone.input)) return alone;
  const whole = redefine(bindInput(workflow, input), { keepWhere: partCondition(split.conditions, part) });
  return whole.program.keepsWhere ? { workflow: whole, input } : alone;
}

/** Transforms a source into files, with a folder for each part if its rows are split. */
export async function writeParts(
  job: Job,
  workflow: LoadedWorkflow,
  input: TableSource,
  output: OutputFiles,
  { inputSplit, ...layout }: Layout,
): Promise<readonly PlacedFile[]> {
  if (!inputSplit) return (await runTransform(job, workflow, input, { output, layout })).files ?? [];
  const written: (readonly PlacedFile[])[] = [];
  for (const [split, name] of splitNames({ inputSplit }).entries()) {
    const part = planPart(workflow, input, inputSplit, split);
    const files = await writeParts(
      job,
      part.workflow,
      part.input,
      { ...output, folder: `${output.folder}/${name}` },
      layout,
    );
    written.push(files.map((file) => (file.place ? { ...file, place: { ...file.place, split } } : file)));
  }
  return written.flat();
}
