// A split of the input's rows is written as one transform for each part.

import { usageError } from "@millrace/core";
import { allNodesBehind, looksAcrossRows, type Program, type RowRange, readsNeighbours } from "@millrace/ops";
import type { PlacedFile } from "../exec/output/file-tasks.ts";
import { fitStartOf, foldsReport, isFittedOnChosen, placeTransformedRows } from "../plan/fit-rows.ts";
import { type InputSplit, type Layout, splitNames } from "../plan/stages/layout.ts";
import type { OutputFiles } from "../plan/stages/stage.ts";
import type { Job } from "../runtime/job.ts";
import { type LoadedWorkflow, redefine } from "../runtime/loaded-workflow.ts";
import { emptyReport } from "../runtime/report.ts";
import { fileRows, sourceOf } from "../table/stored-table.ts";
import { materialize, type TableSource } from "../table/table-source.ts";
import { bindInput } from "./bind-input.ts";
import { partCondition, splitInput } from "./chosen-rows.ts";
import { runTransform } from "./run-plan.ts";

/**
 * The workflow and the rows that give one part. Usually only the part's rows are read. But a window must see the rows
 * of other parts, and a fold is known by a row's place among the fit's rows. Then all are transformed, and the part's
 * are kept at the end.
 */
export function planPart(workflow: LoadedWorkflow, input: TableSource, split: InputSplit, part: number) {
  const alone = { workflow, input: splitInput(input, split, part) };
  const { program, definition } = workflow;
  if (!("conditions" in split)) return alone;
  const keptFitStart = program.usesPositions ? fitStartOf(definition, alone.input) : undefined;
  if (!looksAcrossRows(program) && (!program.usesPositions || keptFitStart !== undefined)) return alone;
  const keepWhere = partCondition(split.conditions, part);
  const whole = redefine(bindInput(workflow, input), { keepWhere, keptFitStart });
  return whole.program.keepsWhere ? { workflow: whole, input } : alone;
}

/** What to say if a part that is transformed alone lacks rows that its windows and lags should see. */
function lostHistory({ outputs }: Program, split: InputSplit): string[] {
  const keys = "by" in split ? split.by : [];
  const isCut = allNodesBehind(outputs.map(({ slot }) => slot)).some((node) => {
    if (node.kind !== "step" || !readsNeighbours(node)) return false;
    return keys.length === 0 || keys.some((key) => node.window && !node.window.partitionNames.includes(key));
  });
  if (!isCut) return [];
  const remedy =
    "conditions" in split
      ? "Write the windows' outputs first, and group them in a second job."
      : "Split by conditions, or by the windows' partitionCols.";
  return [`Each part of the split was transformed alone, so windows and lags did not see the others' rows. ${remedy}`];
}

/** After a fit on chosen rows, each part has its own rule of folds. The report adds them up. */
async function reportFolds(job: Job, { workflow, input }: Writing, split: InputSplit): Promise<void> {
  const { program, definition } = workflow;
  if (!program.usesPositions || !isFittedOnChosen(definition) || fitStartOf(definition, input) !== undefined) return;
  let [outOfFoldRows, allFoldsRows] = [0, 0];
  for (const part of splitNames({ inputSplit: split }).keys()) {
    const rows = splitInput(input, split, part);
    const table = await materialize(job, rows);
    const { report } = await placeTransformedRows(job.store, definition, rows, table);
    job.meter.record(report);
    outOfFoldRows += report.targetEncoding!.outOfFoldRows;
    allFoldsRows += report.targetEncoding!.allFoldsRows;
  }
  job.meter.record(foldsReport(outOfFoldRows, allFoldsRows));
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
    const rows = fileRows(file);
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
    if (part.workflow === workflow)
      job.meter.record({ ...emptyReport(), warnings: lostHistory(workflow.program, inputSplit) });
    const files = await writeParts(
      job,
      { ...writing, ...part },
      { ...output, folder: `${output.folder}/${name}` },
      layout,
    );
    written.push(files.map((file) => (file.place ? { ...file, place: { ...file.place, split } } : file)));
  }
  await reportFolds(job, writing, inputSplit);
  return written.flat();
}
