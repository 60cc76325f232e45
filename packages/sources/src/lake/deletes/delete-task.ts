// Applies a table's deletes. The result is a bit for each row, as it is for a condition on the rows.

import { type FixedVector, type FlatVector, groupBy, INT64, STRING, vectorOf } from "@millrace/core";
import {
  fileRows,
  type RowSelection,
  Scanner,
  SelectionWriter,
  type StoredFile,
  type TaskCode,
  type TaskContext,
  wholeSpans,
} from "@millrace/engine";
import { flatten, KeyTable } from "@millrace/kernels";
import { namedField } from "../common/map-columns.ts";
import { requireFile, scanFile } from "../common/metadata-files.ts";
import type { DeleteFile, DeletionVector, LakeField } from "../common/snapshot.ts";
import { DeletedKeys } from "./deleted-keys.ts";
import { applyVector } from "./deletion-vector.ts";
import { LiveRows } from "./live-rows.ts";

interface Target extends StoredFile {
  readonly vector?: DeletionVector;
  readonly sequence: number;
  readonly path: string;
}

/** Data files of one partition, and the delete files of any of them. */
export interface DeleteInput {
  readonly files: readonly Target[];
  readonly deletes: readonly DeleteFile[];
}

type LiveFile = Target & { readonly live: LiveRows };

const POSITION_COLUMNS = [
  { name: "file_path", type: STRING },
  { name: "pos", type: INT64 },
].map(namedField);

async function* scanDeletes({ scanner, store }: TaskContext, { uri, keys = POSITION_COLUMNS }: DeleteFile) {
  yield* scanFile(scanner, await requireFile(store, uri, "a delete file"), keys, true);
}

async function deleteByPosition(context: TaskContext, files: readonly LiveFile[], deletes: readonly DeleteFile[]) {
  using scope = context.arena.open("the table's position deletes");
  using paths = new KeyTable(context.arena, "the table's position deletes", STRING);
  const numbers = paths.intern(
    scope,
    vectorOf(
      scope,
      STRING,
      files.map(({ path }) => path),
    ) as FlatVector,
  );
  const byNumber = new Map(files.map((file, at) => [numbers[at], file]));
  for (const file of deletes) {
    for await (const { rows, columns } of scanDeletes(context, file)) {
      scope.reset();
      const targets = paths.find(scope, flatten(scope, columns[0]) as FlatVector);
      const { values: positions } = flatten(scope, columns[1]) as FixedVector;
      for (let row = 0; row < rows; row++) {
        const target = byNumber.get(targets[row]);
        if (target && target.sequence <= file.through) target.live.delete(Number(positions[row]));
      }
    }
  }
}

/** As many keys as fit are matched against the data at a time, so that any number of them keeps the limit. */
async function deleteByValue(context: TaskContext, files: readonly LiveFile[], deletes: readonly DeleteFile[]) {
  const columns = deletes[0].keys as readonly LakeField[];
  const mostBytes = context.memory.reserve("counts") / 2;
  const open = () =>
    new DeletedKeys(
      context.arena,
      columns.map(({ type }) => type),
    );
  // The task's own scanner is in the middle of a delete file.
  await using scanner = new Scanner(context.store, context.arena);
  let keys = open();

  async function apply(through: number): Promise<void> {
    for (const { ref, sequence, live } of files.filter((file) => file.sequence <= through))
      for await (const { ordinal, columns: values } of scanFile(scanner, ref, columns))
        keys.match(values, sequence, (row) => live.delete(ordinal + row));
  }

  try {
    const inOrder = deletes.toSorted((a, b) => a.through - b.through);
    for (const file of inOrder) {
      for await (const batch of scanDeletes(context, file)) {
        if (keys.bytes > mostBytes) {
          await apply(file.through);
          keys[Symbol.dispose]();
          keys = open();
        }
        keys.add(batch.columns, file.through);
      }
    }
    await apply(inOrder.at(-1)!.through);
  } finally {
    keys[Symbol.dispose]();
  }
}

/** Gives the spans of each row group of each file. */
export const applyDeletes: TaskCode<DeleteInput, RowSelection[][]> = async ({ files: targets, deletes }, context) => {
  using scope = context.arena.open("the table's deleted rows");
  const files = targets.map((file) => ({
    ...file,
    live: new LiveRows(scope, file.ref.uri, fileRows(file)),
  }));
  for (const { vector, ref, live } of files) if (vector) await applyVector(context.store, vector, ref.uri, live);
  for (const [keyIds, alike] of groupBy(deletes, ({ keys }) => keys?.map(({ id }) => id).join()))
    await (keyIds === undefined ? deleteByPosition : deleteByValue)(context, files, alike);
  await using writer = await SelectionWriter.open(context, "tables");
  const spans = files.map(({ groupRows }) => groupRows.map((rows) => wholeSpans(rows, context.tuning)));
  for (const [at, { live, groupRows }] of files.entries()) {
    let first = 0;
    for (const [group, rows] of groupRows.entries()) {
      for (const span of spans[at][group]) {
        using bits = scope.fork();
        await writer.add(bits, span, live.of(bits, first, span));
      }
      first += rows;
    }
  }
  const written = (await writer.finish()).values();
  return spans.map((groups) => groups.map((group) => group.map(() => written.next().value!)));
};
