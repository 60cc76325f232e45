import { dataError, formatCount, plainColumn, sumOf } from "@millrace/core";
import { fileReservation, fileRows, fingerprint, type StoredTable, type TableSource } from "@millrace/engine";
import type { FieldMapping } from "@millrace/formats";
import type { ObjectStore } from "@millrace/storage";
import { readFooters } from "../common/footers.ts";
import { StagedTables } from "../common/staging.ts";
import { mapColumns } from "./common/map-columns.ts";
import { requireFile } from "./common/metadata-files.ts";
import { type DataFile, interner, type Snapshot } from "./common/snapshot.ts";
import { withoutDeleted } from "./deletes/without-deleted.ts";
import { candidateFiles } from "./skip-files.ts";

/** A plan reads no more footers than this, so that it stays quick. */
const MOST_SURVEYED_FILES = 1000;

/** Undefined if only reading would tell. */
const liveRows = ({ rows, vector, deletes }: DataFile) =>
  rows === undefined || deletes ? undefined : rows - (vector?.rows ?? 0);

/** Enough of the first files to hold that many rows. */
function firstFiles(files: readonly DataFile[], wantedRows: number): readonly DataFile[] {
  let [count, rows] = [0, 0];
  while (count < files.length && rows < wantedRows) rows += liveRows(files[count++]) ?? 0;
  return files.slice(0, count);
}

/** The files' row groups, with their deleted rows still in them. */
function readLayout(
  store: ObjectStore,
  { columns, unstored }: Snapshot,
  files: readonly DataFile[],
): Promise<StoredTable> {
  const intern = interner<FieldMapping | undefined>();
  return readFooters(store, files, {
    pin: ({ uri }) => requireFile(store, uri, "a data file"),
    describe(footer, object, { rows, partition }) {
      const found = fileRows(footer);
      if (found !== (rows ?? found))
        throw dataError(
          `It has ${formatCount(found)} rows, but the table says ${formatCount(rows!)}. It was replaced.`,
        );
      return { ...object, partition, mapping: intern(mapColumns(columns, footer.fields, unstored)) };
    },
  });
}

/** `choice` tells these of the snapshot's files from others. */
function filesOf(
  store: ObjectStore,
  snapshot: Snapshot,
  files: readonly DataFile[],
  choice: readonly unknown[],
): TableSource {
  const { name, columns, warnings } = snapshot;
  const identity = [name.format, name.uri, name.id, name.version, fingerprint(columns), ...choice];
  const staged = new StagedTables();
  // A fit and its transform ask for the same.
  const pruned = new Map<string, TableSource>();
  let layout: StoredTable | undefined;
  const survey = async () => (layout ??= await readLayout(store, snapshot, files));
  const rows = sumOf(files, (file) => liveRows(file) ?? Number.NaN);
  return {
    schema: columns.map(plainColumn),
    files,
    identity,
    warnings,
    snapshot: name,
    rows: Number.isNaN(rows) ? undefined : rows,
    conversion: files.some(({ vector, deletes }) => vector || deletes) ? "apply deletes" : undefined,
    survey: async () => (files.length > MOST_SURVEYED_FILES ? undefined : survey()),
    async prune(predicate) {
      const { text } = predicate;
      if (!pruned.has(text))
        pruned.set(text, filesOf(store, snapshot, await candidateFiles(snapshot, files, predicate), [...choice, text]));
      return pruned.get(text)!;
    },
    appendedSince: async (version, refuse) =>
      lakeInput(
        store,
        { ...snapshot, name: { ...name, since: version } },
        await snapshot.appendedSince(version, refuse),
        [{ version }],
      ),
    async materialize(job, wantedRows) {
      const read = wantedRows === undefined ? files : firstFiles(files, wantedRows);
      const reserve = (rowGroups: number) => job.reserve(fileReservation(read.length, rowGroups));
      await reserve(read.length);
      const stored = read.length < files.length ? await readLayout(store, snapshot, read) : await survey();
      await reserve(sumOf(stored.files, ({ groupRows }) => groupRows.length));
      const table = await staged.get(job, read.length, () => withoutDeleted(job, stored, read));
      return { ...table, sourceRows: table.files.map(fileRows) };
    },
  };
}

/** Files come in the order of their paths, so that the rows' order does not depend on how the metadata is laid out. */
export function lakeInput(
  store: ObjectStore,
  snapshot: Snapshot,
  files = snapshot.files,
  choice: readonly unknown[] = [],
): TableSource {
  return filesOf(
    store,
    snapshot,
    files.toSorted((a, b) => (a.uri < b.uri ? -1 : 1)),
    choice,
  );
}
