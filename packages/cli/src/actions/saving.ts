// How a fit is saved, which is the same for a command and for a job that was sent to the coordinator.
import { Workflow } from "@millrace/api/classes";
import { checkSaveFolder } from "@millrace/engine";
import { pathWithin, resolveUri, storage } from "@millrace/storage";

/** Readers of the output would take a workflow's tables for rows, unless its folder has a name that they pass over. */
export function overlapOf(save: string, out: string): string | undefined {
  const inside = pathWithin(resolveUri(out), `${resolveUri(save)}/`);
  if (inside === undefined || /(^|\/)[_.]/.test(inside)) return undefined;
  return `--save ${save} is within --out ${out}, where its tables would be read as data. Save it elsewhere.`;
}

/** Refuses now what would fail after hours of fitting. */
export const checkSave = (save: string): Promise<void> => checkSaveFolder(storage, resolveUri(save));

/** If the save fails, a rerun finds the fit done, even with another place to save it. */
export async function saveFit(workflow: Workflow, save: string, signal?: AbortSignal): Promise<void> {
  try {
    await workflow.save(save, { signal });
  } catch (error) {
    if (!signal?.aborted) await Workflow.leaveForRerun(workflow);
    throw error;
  }
}
