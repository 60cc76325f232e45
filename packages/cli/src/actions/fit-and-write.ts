// What `run` does, which is the same for the command and for a job that was sent to the coordinator.

import type { WriteOptions } from "@millrace/api";
import { Dataset, Workflow } from "@millrace/api/classes";
import { quote, suggest, usageError } from "@millrace/core";
import { mayBeResumed, mergeReports, type ProfileDetail, type Report } from "@millrace/engine";
import { pathWithin, realUri, resolveUri } from "@millrace/storage";

/** The part of a split to fit on, and how the user spells that option and those that make a split. */
export interface FitOn {
  readonly part: string | undefined;
  readonly option: string;
  readonly splitOptions: string;
}

export function checkFitOn({ split }: WriteOptions, { part, option, splitOptions }: FitOn): void {
  if (part === undefined) return;
  const parts = Object.keys(split ?? {});
  if (parts.length === 0) throw usageError(`${option} names a part of a split. Add ${splitOptions}.`);
  if (!parts.includes(part))
    throw usageError(`${option}: the split has no part ${quote(part)}. ${suggest(part, parts)}`);
}

/** The rows that `run` fits on: the part that is named, or else all of them. A faulty split is refused here. */
function rowsToFit(dataset: Dataset, options: WriteOptions, fitOn: FitOn): Dataset {
  checkFitOn(options, fitOn);
  if (fitOn.part !== undefined) return Dataset.partOf(dataset, options, fitOn.part);
  const [name, rule] = Object.entries(options.split ?? {})[0] ?? [];
  if (typeof rule === "string") Dataset.partOf(dataset, options, name);
  return dataset;
}

export interface RunSteps {
  /** Those of the write, which say how the rows are split. */
  readonly options: WriteOptions;
  readonly fitOn: FitOn;
  /** Where to save the workflow, if anywhere. */
  readonly save: string | undefined;
  /** The output folder, unless the rows are streamed. */
  readonly out: string | undefined;
  readonly signal: AbortSignal | undefined;
  readonly profile: ProfileDetail | undefined;
  fit(training: Dataset, profile: ProfileDetail | undefined): Promise<Report>;
  write(transformed: Dataset, more: Pick<WriteOptions, "beforePublish">): Promise<Report>;
}

/** Saves only once the output is whole, so that a failure leaves an earlier workflow and its output together. */
async function writeThenSave(
  workflow: Workflow,
  dataset: Dataset,
  { save, out, signal, write }: RunSteps,
): Promise<Report> {
  try {
    if (save === undefined) return await write(workflow.transform(dataset), {});
    // A write refuses a folder that holds other files.
    const isInOutput =
      out !== undefined && pathWithin(realUri(resolveUri(out)), `${realUri(resolveUri(save))}/`) !== undefined;
    await using early = isInOutput ? undefined : Workflow.beginSave(workflow, save, signal);
    const beforePublish = early?.finish ?? (() => workflow.save(save, { signal }));
    return await write(workflow.transform(dataset), { beforePublish });
  } catch (error) {
    // The same job, run again, then finds the fit's tasks done.
    if (mayBeResumed(error)) await Workflow.leaveForRerun(workflow);
    throw error;
  }
}

const LEAK_WARNING =
  "The fit saw the rows of every part of the split, so validation on any of them will look better than it should. Fit on the training part alone, as run --fit-on does.";

export async function fitAndWrite(workflow: Workflow, dataset: Dataset, steps: RunSteps): Promise<Report> {
  const { options, fitOn } = steps;
  const { part, option } = fitOn;
  // Only a saved workflow has a use for its profile.
  const profile = steps.save === undefined ? "none" : steps.profile;
  const fitted = await steps.fit(rowsToFit(dataset, options, fitOn), profile);
  if (fitted.rows === 0 && part !== undefined)
    throw usageError(`${option}: the part ${quote(part)} has no rows to fit on. Check its condition or share.`);
  const report = mergeReports(fitted, await writeThenSave(workflow, dataset, steps));
  const hasStatistics = Workflow.internalsOf(workflow).fitted.program.requests.size > 0;
  const leaks = options.split !== undefined && part === undefined && hasStatistics;
  return leaks ? { ...report, warnings: [...report.warnings, LEAK_WARNING] } : report;
}
