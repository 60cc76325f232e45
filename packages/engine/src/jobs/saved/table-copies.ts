// Copies a workflow's tables into the folder that it is saved in, and checks each against the checksum in its name.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { rmdir } from "node:fs/promises";
import { dirname } from "node:path";
import { setImmediate } from "node:timers/promises";
import { MiB, throwIfAborted } from "@millrace/core";
import { checkChecksum, type Definition, type TablePart, tableParts } from "@millrace/ops";
import {
  eachAtOnce,
  type ObjectInfo,
  type ObjectStore,
  schemeOf,
  streamRange,
  withReader,
  writeObject,
} from "@millrace/storage";
import { HeapKeeper } from "../../runtime/heap.ts";
import type { Runtime } from "../../runtime/job.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";

/** A smaller table is copied in a few milliseconds. */
const LEAST_STAGED_BYTES = 4 * MiB;
const STAGING = "_millrace-staged-tables";

export interface CopyOptions {
  readonly signal?: AbortSignal;
  /** Checked copies from `stageTables`, by their names. */
  readonly staged?: ReadonlyMap<string, ObjectInfo>;
}

/** On a disk, one is hashed while Node's four pooled threads write the others. */
export const tablesAtOnce = (folder: string): number => (schemeOf(folder) ? 8 : 4);

/** Two statistics with the same name and contents share a file. */
export const distinctParts = (definition: Definition) =>
  new Map(tableParts(definition).map((part) => [part.file, part])).values();

/** Calls to a disk seldom wait, so nothing else would let Ctrl-C be heard. */
async function checkSignal(signal: AbortSignal | undefined): Promise<void> {
  if (signal) await setImmediate();
  throwIfAborted(signal);
}

/** Gives a function that reads a table through `consume`, and fails if its bytes are not those that its name promises. */
export function verifyingReader(store: ObjectStore, memoryBytes: number, signal?: AbortSignal) {
  const buffers: Uint8Array[] = [];
  // A cloud client leaves a buffer behind for every piece.
  const heap = HeapKeeper.forMainThread(memoryBytes);
  return (object: ObjectInfo, table: TablePart, consume?: (bytes: Uint8Array) => unknown) =>
    withReader(store, object, async (reader) => {
      const hash = createHash("sha256");
      const buffer = buffers.pop() ?? new Uint8Array(MiB / 4);
      reader.expect?.([{ offset: 0, length: object.size }]);
      await streamRange(reader, 0, object.size, buffer, async (bytes) => {
        await checkSignal(signal);
        heap.check();
        hash.update(bytes);
        return consume?.(bytes);
      });
      buffers.push(buffer);
      checkChecksum(table, hash.digest("hex"), object.uri);
    });
}

const copyVerified = (
  store: ObjectStore,
  readVerified: ReturnType<typeof verifyingReader>,
  source: ObjectInfo,
  table: TablePart,
  uri: string,
): Promise<ObjectInfo> =>
  writeObject(store, uri, (sink) => readVerified(source, table, (bytes) => sink.write([bytes])));

/** Also those of a job that was killed. One that is still running then copies its tables again. */
export async function removeStaged(store: ObjectStore, folder: string): Promise<void> {
  if (!schemeOf(folder)) await store.removeFolder(`${folder}/${STAGING}`).catch(() => {});
}

/**
 * Starts to copy the large tables to a subfolder of a local folder, from which a later save only has to rename them.
 * It never fails: the save copies what is not ready, and meets the same fault. Dispose of it afterwards.
 */
export function stageTables(
  { store, settings }: Runtime,
  { definition, tables }: LoadedWorkflow,
  folder: string,
  signal?: AbortSignal,
): AsyncDisposable & { readonly staged: Promise<ReadonlyMap<string, ObjectInfo>> } {
  const stop = new AbortController();
  const readVerified = verifyingReader(
    store,
    settings.memoryBytes,
    AbortSignal.any([stop.signal, ...(signal ? [signal] : [])]),
  );
  const large = schemeOf(folder) ? [] : [...distinctParts(definition)].filter(({ size }) => size >= LEAST_STAGED_BYTES);
  const newFolders: string[] = [];
  for (let path = folder; large.length > 0 && !existsSync(path); path = dirname(path)) newFolders.push(path);
  const copies = new Map<string, ObjectInfo>();
  async function copyAll(): Promise<void> {
    // One at a time, since the job's threads have the cores.
    for (const table of large) {
      if (await store.stat(`${folder}/vocabularies/${table.file}`)) continue;
      const uri = `${folder}/${STAGING}/${table.file}`;
      copies.set(table.file, await copyVerified(store, readVerified, tables[table.file], table, uri));
    }
  }
  const staged = copyAll().then(
    () => copies,
    () => copies,
  );
  return {
    staged,
    async [Symbol.asyncDispose]() {
      stop.abort();
      await staged;
      if (large.length > 0) await removeStaged(store, folder);
      // Only if nothing was saved in them.
      for (const path of newFolders) await rmdir(path).catch(() => {});
    },
  };
}

async function moveIfUnchanged(store: ObjectStore, { uri, version }: ObjectInfo, target: string): Promise<boolean> {
  if ((await store.stat(uri))?.version !== version) return false;
  // Another job may remove it at any time.
  return store.move(uri, target).then(
    () => true,
    () => false,
  );
}

/** Copies the tables that the folder lacks. If it cannot copy them all, it takes back those that it added. */
export async function copyTables(
  { store, settings }: Runtime,
  { definition, tables }: LoadedWorkflow,
  folder: string,
  earlier: ReadonlyMap<string, ObjectInfo>,
  { signal, staged }: CopyOptions,
): Promise<void> {
  const readVerified = verifyingReader(store, settings.memoryBytes, signal);
  const added: string[] = [];
  try {
    await eachAtOnce(
      distinctParts(definition),
      async (table) => {
        const uri = `${folder}/vocabularies/${table.file}`;
        const present = earlier.get(uri);
        const isIntact =
          present &&
          (await readVerified(present, table).then(
            () => true,
            () => false,
          ));
        // An intact copy stays, since another process may be reading it.
        if (isIntact) return;
        const ready = staged?.get(table.file);
        if (!ready || !(await moveIfUnchanged(store, ready, uri)))
          await copyVerified(store, readVerified, tables[table.file], table, uri);
        if (!present) added.push(uri);
      },
      tablesAtOnce(folder),
    );
    await checkSignal(signal);
  } catch (error) {
    await Promise.allSettled(added.map((uri) => store.remove(uri)));
    throw error;
  }
}
