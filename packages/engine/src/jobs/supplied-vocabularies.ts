import { dataError, quote, usageError } from "@millrace/core";
import { idOriginOf, type KeyedRequest } from "@millrace/ops";
import { listAll, nameOf, type ObjectInfo, type ObjectStore, resolveUri } from "@millrace/storage";
import { importVocabularyTask } from "../exec/statistics/vocabulary-file.ts";
import { type Merged, withStatistics } from "../plan/with-statistics.ts";
import type { Job } from "../runtime/job.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";

/** A vocabulary is one file, or a folder of numbered parts. */
async function filesAt(store: ObjectStore, uri: string): Promise<ObjectInfo[]> {
  const single = await store.stat(uri);
  const parts = single ? [single] : (await listAll(store, uri)).filter((part) => part.uri.endsWith(".parquet"));
  if (parts.length === 0) throw usageError(`The vocabulary ${uri} is not there.`);
  return parts.sort((a, b) => a.uri.localeCompare(b.uri, "en", { numeric: true }));
}

/** Fills vocabularies in from files, along with any `others`, and refuses one whose ids would not be NVTabular's. */
export async function importVocabularies<Workflow extends LoadedWorkflow>(
  job: Job,
  start: Workflow,
  sources: ReadonlyMap<KeyedRequest, string>,
  others: readonly Merged[] = [],
): Promise<Workflow> {
  job.beginStage("import");
  const imported = await job.all(
    [...sources].map(async ([{ id, name, statistic }, uri]) => {
      const input = { name, keyType: statistic.keyType, files: await filesAt(job.store, uri) };
      return { id, uri, ...(await job.run(importVocabularyTask, input, 1)) };
    }),
  );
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

/** Reads the vocabularies that a spec gives as files. They are then not counted. */
export async function loadSuppliedVocabularies(job: Job, start: LoadedWorkflow): Promise<LoadedWorkflow> {
  const sources = new Map<KeyedRequest, string>();
  for (const request of start.program.requests.values()) {
    if (request.kind !== "keyed" || request.pass === 0) continue;
    const { result } = request.statistic;
    if (result.kind === "ranked" && result.suppliedBy !== undefined)
      sources.set(request, resolveUri(result.suppliedBy));
  }
  return sources.size > 0 ? importVocabularies(job, start, sources) : start;
}
