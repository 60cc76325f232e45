import { dataError, isNested, quote, usageError } from "@millrace/core";
import { joinUri, nameOf, type ObjectStore, parentOf, pathWithin, schemeOf } from "@millrace/storage";
import { absoluteUri } from "../common/locations.ts";
import { damagedMetadata } from "../common/metadata-files.ts";
import { checkFileCount, type DataFile, interner, type LakeField, type Snapshot } from "../common/snapshot.ts";
import { DeleteIndex, partitionKey } from "./delete-index.ts";
import { CONTENT, type Manifest, type ManifestEntry, Manifests, STATUS } from "./manifests.ts";
import type { Metadata, PartitionField, SnapshotEntry } from "./metadata.ts";
import { METADATA_FOLDER } from "./names.ts";
import { readColumns } from "./schema.ts";
import { boundsOf, identityPartition } from "./values.ts";

/** The id that stands for the state of a table that has no snapshot yet. */
const NO_SNAPSHOT = "-1";

const tidy = (path: string) => absoluteUri(path).replace(/^\.\//, "").replace(/\/+$/, "");

/** One state of an Iceberg table, read through one of its schemas. */
class IcebergTable {
  readonly root: string;
  readonly columns: readonly LakeField[];
  readonly #metadata: Metadata;
  readonly #manifests: Manifests;
  readonly #byId: ReadonlyMap<number | undefined, LakeField>;
  readonly #partitions = interner<DataFile["partition"]>();
  readonly #keys = new Map<string, readonly LakeField[]>();

  constructor(store: ObjectStore, metadata: Metadata, schemaId: number | undefined) {
    const folder = parentOf(metadata.uri);
    this.root = nameOf(folder) === METADATA_FOLDER ? parentOf(folder) : tidy(metadata.location);
    this.#metadata = metadata;
    this.#manifests = new Manifests(store, (path) => this.#locate(path));
    const schema = metadata.schemas?.find((each) => each["schema-id"] === schemaId) ?? metadata.schema;
    if (!schema) throw damagedMetadata(metadata.uri, `it lacks the schema ${schemaId}`);
    this.columns = readColumns(metadata, schema);
    this.#byId = new Map(this.columns.map((column) => [column.id, column]));
  }

  async manifestsOf(snapshot: SnapshotEntry | undefined): Promise<Manifest[]> {
    return snapshot ? this.#manifests.listOf(snapshot) : [];
  }

  async liveFiles(manifests: readonly Manifest[]): Promise<DataFile[]> {
    const deletes = new DeleteIndex();
    const intern = interner<string>();
    const found: { file: DataFile; path: string; partition: string; sequence: number }[] = [];
    await this.#manifests.visit(manifests, (entry) => {
      if (entry.status === STATUS.deleted) return;
      const file = this.#fileOf(entry);
      if (entry.content === CONTENT.data)
        found.push({ file, path: entry.file_path, partition: intern(partitionKey(entry)), sequence: entry.sequence });
      else {
        const keys = entry.content === CONTENT.equalityDeletes ? this.#keysOf(entry) : undefined;
        const isUnpartitioned = this.#specOf(entry).every(({ transform }) => transform === "void");
        deletes.add(entry, { uri: file.uri, keys }, isUnpartitioned);
      }
      checkFileCount(found.length + deletes.size, this.root);
    });
    return found.map(({ file, path, partition, sequence }) => {
      const own = deletes.size > 0 ? deletes.find(path, partition, sequence) : undefined;
      return own ? { ...file, deletes: own } : file;
    });
  }

  visitBounds(manifests: readonly Manifest[]): Snapshot["visitBounds"] {
    return (columns, visit) =>
      this.#manifests.visit(manifests, (entry) => {
        if (entry.content !== CONTENT.data) return;
        visit({ uri: this.#locate(entry.file_path), version: "" }, boundsOf(entry, this.#specOf(entry), columns));
      });
  }

  async appendedBetween(since: string, last: string, refuse: (reason: string) => Error): Promise<DataFile[]> {
    const snapshots = new Map(this.#metadata.snapshots?.map((snapshot) => [snapshot["snapshot-id"], snapshot]));
    const appended: DataFile[] = [];
    for (let id = last; id !== since; ) {
      const snapshot = snapshots.get(id);
      if (!snapshots.delete(id)) throw refuse(`snapshot ${last} does not follow it, or those between have expired`);
      // A compaction rewrites the same rows.
      if (snapshot!.summary?.operation !== "replace") {
        const written = (await this.manifestsOf(snapshot)).filter(({ added_snapshot_id: by }) => (by ?? id) === id);
        await this.#manifests.visit(written, (entry) => {
          if (entry.status === STATUS.existing || (entry.snapshot ?? id) !== id) return;
          if (entry.status === STATUS.deleted || entry.content !== CONTENT.data)
            throw refuse(`snapshot ${id} deleted or changed rows`);
          checkFileCount(appended.push(this.#fileOf(entry)), this.root);
        });
      }
      id = snapshot!["parent-snapshot-id"] ?? NO_SNAPSHOT;
    }
    return appended;
  }

  /** A table that was copied is read where it lies. */
  #locate(recorded: string): string {
    const path = tidy(recorded);
    const within = pathWithin(tidy(this.#metadata.location), path);
    if (within !== undefined) return joinUri(this.root, within);
    if (schemeOf(path) || path.startsWith("/")) return path;
    throw dataError(
      `${this.#metadata.uri} leads to ${quote(recorded)}, which is neither absolute nor within the table.`,
    );
  }

  #specOf({ spec }: ManifestEntry): readonly PartitionField[] {
    const { "partition-specs": specs, "partition-spec": only, uri } = this.#metadata;
    const fields = specs ? specs.find((each) => each["spec-id"] === spec)?.fields : only;
    if (!fields) throw damagedMetadata(uri, `it lacks the partition spec ${spec}`);
    return fields;
  }

  #fileOf(entry: ManifestEntry): DataFile {
    const uri = this.#locate(entry.file_path);
    if (entry.file_format.toUpperCase() !== "PARQUET")
      throw dataError(`${uri} is ${quote(entry.file_format)}. Millrace reads only tables whose files are Parquet.`);
    const partition = this.#partitions(identityPartition(this.#specOf(entry), entry.partition, this.#byId));
    return { uri, size: entry.file_size_in_bytes, version: "", partition, rows: entry.record_count };
  }

  #keysOf({ equality_ids: ids, file_path }: ManifestEntry): readonly LakeField[] {
    if (!ids?.length) throw damagedMetadata(`The manifest of ${file_path}`, "it names no column to delete by");
    if (!this.#keys.has(String(ids)))
      this.#keys.set(
        String(ids),
        ids.map((id) => this.#key(id, file_path)),
      );
    return this.#keys.get(String(ids))!;
  }

  /** Deletes still apply after the column that they go by is dropped. */
  #key(id: number, path: string): LakeField {
    const dropped = () =>
      (this.#metadata.schemas ?? [])
        .flatMap((schema) => readColumns(this.#metadata, schema).filter((column) => column.id === id))
        .map((column) => ({ ...column, name: `${column.name} (field ${id})` }));
    const key = this.#byId.get(id) ?? dropped().at(-1);
    if (key && !isNested(key.type)) return key;
    throw dataError(`${path} deletes rows by the nested field ${id}, which Millrace cannot do. Compact the table.`);
  }
}

/** By default, the snapshot is the current one, with the current schema. One that is `wanted` has its own. */
export async function openIceberg(
  store: ObjectStore,
  { metadata, warnings }: { metadata: Metadata; warnings: readonly string[] },
  wanted: string | undefined,
): Promise<Snapshot> {
  const current = metadata["current-snapshot-id"] ?? NO_SNAPSHOT;
  const version = wanted ?? current;
  const snapshot = metadata.snapshots?.find((each) => each["snapshot-id"] === version);
  if (!snapshot && version !== NO_SNAPSHOT) {
    if (wanted === undefined) throw damagedMetadata(metadata.uri, `it lacks its current snapshot, ${version}`);
    throw usageError(
      `${metadata.uri} has no snapshot ${version}: it never had, or it has expired. The current one is ${current}.`,
    );
  }
  const schemaId = (wanted === undefined ? undefined : snapshot?.["schema-id"]) ?? metadata["current-schema-id"];
  const table = new IcebergTable(store, metadata, schemaId);
  const manifests = await table.manifestsOf(snapshot);
  const id = metadata["table-uuid"] ?? metadata.location;
  return {
    name: { format: "iceberg", uri: table.root, id, version, reopen: { location: metadata.uri, tableVersion: wanted } },
    columns: table.columns,
    unstored: [],
    files: await table.liveFiles(manifests),
    warnings,
    visitBounds: table.visitBounds(manifests),
    appendedSince: (since, refuse) => table.appendedBetween(since, version, refuse),
  };
}
