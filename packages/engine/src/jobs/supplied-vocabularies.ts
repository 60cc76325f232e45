import { dataError, quote, usageError } from "@millrace/core";
import { idOriginOf, type Program } from "@millrace/ops";
import { nameOf, resolveUri } from "@millrace/storage";
import { planImport } from "../plan/plan-fit.ts";
import { Scheduler } from "../plan/scheduler.ts";
import type { Job } from "../runtime/job.ts";
import { type FittedStatistic, type LoadedWorkflow, withStatistics } from "../runtime/loaded-workflow.ts";

/** Fills vocabularies in from files, along with any `others`, and refuses one whose ids would not be NVTabular's. */
export async function importVocabularies<Workflow extends LoadedWorkflow>(
  job: Job,
  start: Workflow,
  files: Readonly<Record<string, string>>,
  others: readonly FittedStatistic[] = [],
): Promise<Workflow> {
  const [pass] = planImport(files);
  const imported = (pass ? await new Scheduler(job).runPass(start, pass) : []).map((each) => ({
    ...each,
    uri: files[each.id],
  }));
  const workflow = withStatistics(start, [...imported, ...others]);
  // Other files are plain lists of values, which claim no ids.
  const byState = new Map(
    imported.flatMap((each) => (nameOf(each.uri).startsWith("unique.") ? [[each.state, each]] : [])),
  );
  for (const { name, slot } of workflow.program.outputs) {
    const origin = idOriginOf(slot);
    const file = origin && byState.get(origin.vocabulary.result!);
    if (!file || file.firstId === origin!.firstId) continue;
    if (file.firstId === undefined)
      throw dataError(
        `${file.uri} does not record its first id, so its ids cannot be kept. To use it as a plain list in vocabs, give it a name that does not start with "unique.".`,
      );
    throw usageError(
      `The ids in ${file.uri} start at ${file.firstId}, but those of ${quote(name)} would start at ${origin!.firstId}. ` +
        "Use the numBuckets and singleTable that it was fitted with.",
    );
  }
  return workflow;
}

/** The files of the vocabularies that a spec gives that way, by the id of their statistic. They are not counted. */
export function suppliedVocabularies({ requests }: Program): Record<string, string> {
  const files: Record<string, string> = {};
  for (const request of requests.values()) {
    const result = request.kind === "keyed" && request.pass > 0 ? request.statistic.result : undefined;
    if (result?.kind === "ranked" && result.suppliedBy !== undefined) files[request.id] = resolveUri(result.suppliedBy);
  }
  return files;
}
