// A split of the input's rows is written as one transform for each part.
import { usageError } from "@millrace/core";
import { looksAcrossRows, type RowRange } from "@millrace/ops";
import type { PlacedFile } from "../exec/output/file-tasks.ts";
import { isFitTable } from "../plan/fit-rows.ts";
import { type InputSplit, type Layout, splitNames } from "../plan/stages/layout.ts";
import type { OutputFiles } from "../plan/stages/stage.ts";
import type { Job } from "../runtime/job.ts";
import { type LoadedWorkflow, redefine } from "../runtime/loaded-workflow.ts";
import { sourceOf, tableRows } from "../table/stored-table.ts";
import { materialize, type TableSource } from "../table/table-source.ts";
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

/** A workflow that is bound to an input. */
export interface Writing {
  readonly workflow: LoadedWorkflow;
  readonly input: TableSource;
  /** If it is set, only the rows of these files are written. The others are history, for windows to look back at. */
  readonly newFiles?: ReadonlySet<string>;
}

async function keepingNewRows(job: Job, { workflow, input, newFiles }: Writing): Promise<LoadedWorkflow> {
  if (!newFiles) return workflow;
  const given = new Set(input.files.map(({ uri }) => uri));
  const keepRows: RowRange[] = [];
  let start = 0;
  for (const file of (await materialize(job, input)).files) {
    if (!given.has(sourceOf(file)))
      throw usageError(
        "--append cannot tell which of this input's rows are new. Write it to Parquet first, or give only the new files.",
      );
    const rows = tableRows({ files: [file] });
    if (newFiles.has(sourceOf(file))) keepRows.push({ start, rows });
    start += rows;
  }
  return redefine(workflow, { keepRows });
}

/** Transforms a source into files, with a folder for each part if its rows are split. */
export async function writeParts(
  job: Job,
  writing: Writing,
  output: OutputFiles,
  { inputSplit, ...layout }: Layout,
): Promise<readonly PlacedFile[]> {
  const { workflow, input } = writing;
  if (!inputSplit)
    return (await runTransform(job, await keepingNewRows(job, writing), input, { output, layout })).files ?? [];
  const written: (readonly PlacedFile[])[] = [];
  for (const [split, name] of splitNames({ inputSplit }).entries()) {
    const part = planPart(workflow, input, inputSplit, split);
    const files = await writeParts(
      job,
      { ...writing, ...part },
      { ...output, folder: `${output.folder}/${name}` },
      layout,
    );
    written.push(files.map((file) => (file.place ? { ...file, place: { ...file.place, split } } : file)));
  }
  return written.flat();
}
