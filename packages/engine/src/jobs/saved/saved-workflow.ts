import { createHash } from "node:crypto";
import { begun, usageError } from "@millrace/core";
import {
  compileSaved,
  missingTable,
  type Registry,
  readSavedDocument,
  TABLE_FILE,
  tableParts,
  writeSavedDocument,
} from "@millrace/ops";
import {
  eachAtOnce,
  listAll,
  nameOf,
  type ObjectInfo,
  type ObjectStore,
  readBytes,
  readJson,
  writeObject,
} from "@millrace/storage";
import type { InputProfile } from "../../exec/profile/column-profile.ts";
import type { Runtime } from "../../runtime/job.ts";
import { Lease } from "../../runtime/lease.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import { explainLostTable } from "../../runtime/saved-tables.ts";
import { ENGINE_VERSION } from "../../runtime/version.ts";
import { checkWritable } from "../../runtime/writable.ts";
import type { TableSnapshot } from "../../table/table-source.ts";
import { nextLineage } from "./lineage.ts";
import { type Revision, Revisions } from "./revisions.ts";
import {
  type CopyOptions,
  copyTables,
  distinctParts,
  removeStaged,
  tablesAtOnce,
  verifyingReader,
} from "./table-copies.ts";

export const UPDATE_PARTS = ["vocabularies", "statistics"] as const;
export type UpdatePart = (typeof UPDATE_PARTS)[number];

/** A file that a workflow was fitted on, or a version of a table. */
export interface FitInput extends ObjectInfo {
  readonly table?: Pick<TableSnapshot, "format" | "id">;
  readonly rows?: number;
  /** Set when an update added it to only this part of the workflow. */
  readonly only?: UpdatePart;
  /** Set when only some of its rows were fitted: the identity of that choice. */
  readonly chosen?: string;
}

export interface FittedWorkflow extends LoadedWorkflow {
  readonly fit: {
    /** The rows that the statistics hold, from which their null shares follow. Vocabularies may hold others. */
    readonly rows: number;
    readonly inputs: readonly FitInput[];
    /** The ids of statistics that were imported without their counts, so that nothing can be added to them. */
    readonly fixed?: readonly string[];
    /** What the report compares later data with. It is no part of the lineage. */
    readonly profile?: InputProfile;
  };
}

const sha256 = (bytes: Uint8Array): string => createHash("sha256").update(bytes).digest("hex");

/** Refuses a folder in which saving would destroy something other than an earlier saved workflow. */
export async function checkSaveFolder(store: ObjectStore, folder: string): Promise<void> {
  // One that is not even JSON is a damaged save, which may be replaced.
  const reading = readJson(store, `${folder}/workflow.json`).catch(() => undefined);
  if (await store.stat(folder))
    throw usageError(`${folder} is a file, but a workflow is saved as a folder. Choose another place.`);
  checkWritable(folder);
  const existing = await reading;
  if (existing !== undefined && !(existing instanceof Object && "formatVersion" in existing)) {
    throw usageError(
      `${folder}/workflow.json is not a saved workflow, so it is not overwritten. Save to another folder.`,
    );
  }
}

function documentOf({ definition, program, fit }: FittedWorkflow): Uint8Array {
  const { spec, input, fitted, lineage, ...rest } = definition;
  const contents = {
    writtenBy: `millrace ${ENGINE_VERSION}`,
    lineage,
    spec,
    ...rest,
    inputSchema: input,
    outputSchema: program.outputSchema,
    fit,
    statistics: fitted,
  };
  return writeSavedDocument(contents, sha256);
}

async function readDocument(bytes: Uint8Array, uri: string) {
  const { definition, fit } = await readSavedDocument(bytes, uri);
  // Format 1 has none, and starts one from the statistics as they stand.
  const lineage = definition.lineage ?? nextLineage(definition);
  return { definition: { ...definition, lineage }, fit, revision: { digest: sha256(bytes), fit: lineage[0] } };
}

async function presentRevision(store: ObjectStore, folder: string): Promise<Revision | undefined> {
  const uri = `${folder}/workflow.json`;
  const bytes = await readBytes(store, uri);
  // A damaged one may be replaced.
  return bytes && (await readDocument(bytes, uri).catch(() => undefined))?.revision;
}

/** One save at a time, since each removes the tables that it does not name. One that stops leaves the earlier save. */
export async function saveWorkflow(
  runtime: Runtime,
  workflow: FittedWorkflow,
  folder: string,
  { signal, staged, revisions = new Revisions() }: CopyOptions & { readonly revisions?: Revisions } = {},
): Promise<void> {
  const { store } = runtime;
  await checkSaveFolder(store, folder);
  const lock = `${folder}/_saving`;
  const lease = await Lease.acquireUnlessRenewed(store, lock, signal);
  if (!lease) throw usageError(`Another job is saving to ${folder}. Wait for it, or save to another folder.`);
  try {
    const bytes = documentOf(workflow);
    const revision = { digest: sha256(bytes), fit: workflow.definition.lineage?.[0] };
    const listing = begun(listAll(store, `${folder}/vocabularies`));
    const present = await presentRevision(store, folder);
    if (present && present.digest !== revision.digest) revisions.checkReplacing(folder, present);
    await replaceWorkflow({ ...runtime, store: lease.fence(store) }, workflow, bytes, folder, await listing, {
      signal,
      staged,
    });
    await removeStaged(store, folder);
    revisions.noteSave(folder, revision);
  } finally {
    await lease.stop();
    await lease
      .fence(store)
      .removeFolder(lock)
      .catch(() => lease.release());
  }
}

/** Writes the tables, swaps `workflow.json` in one step, and then removes the tables that it no longer names. */
async function replaceWorkflow(
  runtime: Runtime,
  workflow: FittedWorkflow,
  document: Uint8Array,
  folder: string,
  present: readonly ObjectInfo[],
  options: CopyOptions,
): Promise<void> {
  const { store } = runtime;
  const earlier = new Map(present.map((object) => [object.uri, object]));
  await copyTables(runtime, workflow, folder, earlier, options);
  await writeObject(store, `${folder}/workflow.json`, (sink) => sink.write([document]));
  const named = new Set(tableParts(workflow.definition).map(({ file }) => file));
  for (const uri of earlier.keys()) {
    if (uri === `${folder}/vocabularies/${nameOf(uri)}` && TABLE_FILE.test(nameOf(uri)) && !named.has(nameOf(uri)))
      await store.remove(uri);
  }
}

/** Opens a saved workflow, and checks every table against its checksum. */
export async function openSavedWorkflow(
  store: ObjectStore,
  folder: string,
  registry: Registry,
  memoryBytes = Number.POSITIVE_INFINITY,
): Promise<FittedWorkflow & { readonly revision: Revision }> {
  const uri = `${folder}/workflow.json`;
  const bytes = await readBytes(store, uri);
  if (!bytes) throw usageError(`There is no saved workflow at ${folder}. Give the folder that a fit was saved to.`);
  const { definition, fit, revision } = await readDocument(bytes, uri);
  const readVerified = verifyingReader(store, memoryBytes);
  const found = new Map<string, ObjectInfo>();
  await eachAtOnce(
    distinctParts(definition),
    async (table) => {
      const path = `${folder}/vocabularies/${table.file}`;
      const object = await store.stat(path);
      if (!object) throw await explainLostTable(store, path, missingTable(path));
      await readVerified(object, table);
      found.set(table.file, object);
    },
    tablesAtOnce(folder),
  );
  const tables = Object.fromEntries(tableParts(definition).map(({ file }) => [file, found.get(file)!]));
  return { definition, tables, registry, program: compileSaved(registry, definition, uri), fit, revision };
}
