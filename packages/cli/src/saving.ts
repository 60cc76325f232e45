// How a fit is saved, which is the same for a command and for a job that was sent to the coordinator.
import { Workflow } from "@millrace/api";
import { usageError } from "@millrace/core";
import { checkSaveFolder, mayBeResumed } from "@millrace/engine";
import { pathWithin, resolveUri, storage } from "@millrace/storage";

/** Refuses now what would fail after hours of fitting. `out` is the folder that the same job writes rows to. */
export async function checkSave(save: string, out?: string): Promise<void> {
  const inside = out === undefined ? undefined : pathWithin(resolveUri(out), `${resolveUri(save)}/`);
  // Readers of the output pass over names that start with _ or a dot.
  if (inside !== undefined && !/(^|\/)[_.]/.test(inside))
    throw usageError(
      `--save ${save} is within --out ${out}, where its tables would be read as data. Save it elsewhere.`,
    );
  await checkSaveFolder(storage, resolveUri(save));
}

/** If the save fails, a rerun finds the fit done, even with another place to save it. */
export async function saveFit(workflow: Workflow, save: string, signal?: AbortSignal): Promise<void> {
  try {
    await workflow.save(save, { signal });
  } catch (error) {
    if (!signal?.aborted) await Workflow.leaveForRerun(workflow);
    throw error;
  }
}

/** Saves only once the output is whole, so that a failure leaves an earlier workflow and its output together. */
export async function writeThenSave<Result>(
  workflow: Workflow,
  save: string | undefined,
  signal: AbortSignal | undefined,
  write: (options: { beforePublish?: () => Promise<void> }) => Promise<Result>,
): Promise<Result> {
  try {
    return await write(save === undefined ? {} : { beforePublish: () => workflow.save(save, { signal }) });
  } catch (error) {
    // The same job, run again, then finds the fit's tasks done.
    if (mayBeResumed(error)) await Workflow.leaveForRerun(workflow);
    throw error;
  }
}
