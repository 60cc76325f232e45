import { createHash, randomUUID } from "node:crypto";
import { type Field, GiB, MiB, plainColumn, quote, type Scope, throwIfAborted, usageError } from "@millrace/core";
import { encodeBlock, type TableSource, TaskMemory, writeParquetFile } from "@millrace/engine";
import type { Batch } from "@millrace/formats";
import { createArena, flatten } from "@millrace/kernels";
import { openParquet } from "./parquet-input.ts";

/** The caller's thread has no share of the memory limit, so it holds little at a time. */
const GROUP_BYTES = 16 * MiB;

type Batches = (scope: Scope) => Iterable<Batch>;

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

/** Rows that the caller holds. A job writes them to its scratch, where threads and other machines can read them. */
export function memoryInput(fields: readonly Field[], batches: Batches): TableSource {
  if (fields.length === 0) throw usageError("The data has no columns.");
  const names = new Set<string>();
  const twice = fields.find(({ name }) => names.size === names.add(name).size);
  if (twice) throw usageError(`The data has two columns named ${quote(twice.name)}. Rename one.`);
  let identity: string | undefined;
  return {
    schema: fields.map(plainColumn),
    files: [],
    warnings: [],
    get identity() {
      identity ??= digest(fields, batches);
      return identity;
    },
    async materialize(job) {
      const arena = createArena(job.capacity.arenaBytes);
      const target = { uri: `${job.scratch.folder}/spill/${randomUUID()}.parquet`, fields, groupBytes: GROUP_BYTES };
      const resources = {
        store: job.store,
        arena,
        memory: new TaskMemory(arena, [], {}),
        keep() {},
        isScratch: () => true,
      };
      const file = await writeParquetFile(resources, target, async (rows) => {
        for (const { columns } of batches(arena.open("reading rows from memory"))) {
          throwIfAborted(job.signal);
          await rows.append(columns);
        }
      });
      return { ...(await openParquet(job.store, [file.ref])).table, files: [file] };
    },
  };
}
