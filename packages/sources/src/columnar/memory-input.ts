import { createHash, randomUUID } from "node:crypto";
import { type Field, GiB, MiB, plainColumn, quote, type Scope, throwIfAborted, usageError } from "@millrace/core";
import {
  encodeBlock,
  type Job,
  type ParquetSink,
  type StoredFile,
  type TableSource,
  TaskMemory,
  writeParquetFile,
} from "@millrace/engine";
import type { Batch } from "@millrace/formats";
import { createArena, flatten } from "@millrace/kernels";
import { openParquet } from "./parquet-input.ts";

/** The caller's thread has no share of the memory limit, so it holds little at a time. */
const GROUP_BYTES = 16 * MiB;

export type Batches = (scope: Scope) => Iterable<Batch>;

function digest(fields: readonly Field[], batches: Batches): string {
  const hash = createHash("sha256").update(JSON.stringify(fields));
  const scope = createArena(GiB).open("reading rows from memory");
  for (const { columns } of batches(scope.fork())) {
    for (const piece of encodeBlock(
      scope,
      columns.map((column) => flatten(scope, column)),
    ))
      hash.update(piece);
    scope.reset();
  }
  return hash.digest("hex");
}

export function checkFields(fields: readonly Field[]): readonly Field[] {
  if (fields.length === 0) throw usageError("The data has no columns.");
  const names = new Set<string>();
  const twice = fields.find(({ name }) => names.size === names.add(name).size);
  if (twice) throw usageError(`The data has two columns named ${quote(twice.name)}. Rename one.`);
  return fields;
}

/** Writes a file of scratch from rows that only this thread can reach. */
export function writeOnThisThread(
  job: Job,
  uri: string,
  fields: readonly Field[],
  write: (sink: ParquetSink, scope: Scope) => Promise<void>,
): Promise<StoredFile> {
  const arena = createArena(job.capacity.arenaBytes);
  const resources = {
    store: job.store,
    arena,
    memory: new TaskMemory(arena, [], {}),
    keep() {},
    isScratch: () => true,
  };
  return writeParquetFile(resources, { uri, fields, groupBytes: GROUP_BYTES }, (sink) =>
    write(sink, arena.open("reading rows from memory")),
  );
}

/** Rows that the caller holds. A job writes them to its scratch, where threads and other machines can read them. */
export function memoryInput(fields: readonly Field[], batches: Batches): TableSource {
  let identity: string | undefined;
  return {
    schema: checkFields(fields).map(plainColumn),
    files: [],
    warnings: [],
    get identity() {
      identity ??= digest(fields, batches);
      return identity;
    },
    async materialize(job) {
      const uri = `${job.scratch.folder}/spill/${randomUUID()}.parquet`;
      const file = await writeOnThisThread(job, uri, fields, async (sink, scope) => {
        for (const { columns } of batches(scope)) {
          throwIfAborted(job.signal);
          await sink.append(columns);
        }
      });
      return { ...(await openParquet(job.store, [file.ref])).table, files: [file] };
    },
  };
}
