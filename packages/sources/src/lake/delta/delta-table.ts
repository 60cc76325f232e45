import { dataError, located, quote, typeName, usageError } from "@millrace/core";
import { spell } from "@millrace/formats";
import { joinUri, type ObjectInfo, type ObjectStore } from "@millrace/storage";
import {
  checkFileCount,
  type DataFile,
  type DeletionVector,
  interner,
  type LakeField,
  type Snapshot,
} from "../common/snapshot.ts";
import { decodeZ85 } from "../common/z85.ts";
import { type Add, locationIn, type Metadata, type Protocol, type VectorEntry, visitActions } from "./actions.ts";
import { LogFiles, type LogSegment } from "./log-files.ts";
import { checkProtocol, readColumns } from "./schema.ts";
import { boundsOf, storedRows } from "./statistics.ts";

const ENCODED_ID_LENGTH = 20;

/** With its path, this identifies a file in the log. */
const vectorId = (entry: VectorEntry | null | undefined): string =>
  entry ? `${entry.storageType}${entry.pathOrInlineDv}@${entry.offset ?? ""}` : "";

function vectorOf(root: string, entry: VectorEntry): DeletionVector {
  const { storageType, pathOrInlineDv: text, offset, sizeInBytes: size, cardinality: rows } = entry;
  if (storageType === "i") return { size, rows, inline: text };
  if (storageType === "p") return { size, rows, offset: offset ?? 1, uri: locationIn(root, text) };
  const hex = located(root, () => decodeZ85(text.slice(-ENCODED_ID_LENGTH))).toString("hex");
  const name = `deletion_vector_${hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-")}.bin`;
  const folder = text.slice(0, -ENCODED_ID_LENGTH);
  return { size, rows, offset: offset ?? 1, uri: joinUri(root, ...(folder ? [folder] : []), name) };
}

type Partition = NonNullable<DataFile["partition"]>;

/** A file whose partition values still go by their names in the log. */
type LoggedFile = Omit<DataFile, "partition"> & { partition: Partition };

function fileMaker(root: string): (add: Add) => LoggedFile {
  const intern = interner<Partition>();
  return ({ path, size, partitionValues, stats, deletionVector }) => ({
    uri: locationIn(root, path),
    size,
    version: vectorId(deletionVector),
    partition: intern(Object.entries(partitionValues ?? {})),
    rows: storedRows(stats),
    vector: deletionVector ? vectorOf(root, deletionVector) : undefined,
  });
}

/** Java writes a decimal below a millionth as 1.5E-8. */
const withoutExponent = (text: string): string =>
  text.replace(/(\d)\.?(\d*)E-([1-9]\d?)$/, (_, first, rest, places) => `0.${"0".repeat(places - 1)}${first}${rest}`);

/** Gives the partition values the names of their columns, and checks them against the columns' types. */
function namePartitions(files: readonly LoggedFile[], columns: readonly LakeField[]): void {
  const named = new Map<Partition, Partition>();
  const textOf = ({ uri, partition }: LoggedFile, { name, type, storedNames: [stored] }: LakeField) => {
    const logged = partition.find(([key]) => key.toLowerCase() === stored.toLowerCase())?.[1] || null;
    const text = logged && type.kind === "decimal" ? withoutExponent(logged) : logged;
    if (text === null || spell(text, { type })) return text;
    throw dataError(
      `The log gives ${uri} the value ${quote(text)} for ${quote(name)}, which is not ${typeName(type)}.`,
    );
  };
  for (const file of files) {
    if (!named.has(file.partition))
      named.set(
        file.partition,
        columns.map((column) => [column.name, textOf(file, column)]),
      );
    file.partition = named.get(file.partition)!;
  }
}

async function replay(store: ObjectStore, root: string, segment: LogSegment) {
  const fileOf = fileMaker(root);
  const live = new Map<string, LoggedFile>();
  const state: { protocol?: Protocol; metadata?: Metadata } = {};
  /** Within a commit the order means nothing, so a removal leaves alone what the same commit adds. */
  let added = { commit: -1, uris: new Set<string>() };
  await visitActions(store, root, segment, ({ add, remove, protocol, metaData }, commit) => {
    if (commit !== added.commit) added = { commit, uris: new Set() };
    if (protocol) state.protocol = protocol;
    if (metaData) state.metadata = metaData;
    if (add) {
      const file = fileOf(add);
      checkFileCount(live.set(file.uri, file).size, root);
      if (commit >= 0) added.uris.add(file.uri);
    }
    if (remove) {
      const uri = locationIn(root, remove.path);
      if (live.get(uri)?.version === vectorId(remove.deletionVector) && !added.uris.has(uri)) live.delete(uri);
    }
  });
  const { protocol, metadata } = state;
  if (!protocol || !metadata)
    throw dataError(
      `The log of the Delta Lake table ${root} is incomplete: it has no ${protocol ? "metadata" : "protocol"}.`,
    );
  return { protocol, metadata, files: [...live.values()] };
}

/** `listed` are the files of its log. By default, the version is the latest. */
export async function openDelta(
  store: ObjectStore,
  root: string,
  listed: readonly ObjectInfo[],
  wanted: string | undefined,
): Promise<Snapshot> {
  if (wanted?.startsWith("-")) throw usageError(`${root} has no version ${wanted}. A Delta Lake table's begin at 0.`);
  const log = new LogFiles(root, listed);
  const segment = log.segment(wanted === undefined ? undefined : Number(wanted));
  const { protocol, metadata, files } = await replay(store, root, segment);
  checkProtocol(protocol, root);
  const { provider = "parquet" } = metadata.format ?? {};
  if (provider !== "parquet")
    throw dataError(`The files of ${root} are ${quote(provider)}. Millrace reads only Parquet.`);
  const columns = readColumns(protocol, metadata, root);
  const partitioning = (metadata.partitionColumns ?? []).map((name) => {
    const column = columns.find((each) => each.name.toLowerCase() === name.toLowerCase());
    if (!column) throw dataError(`${root} is partitioned by ${quote(name)}, which its schema lacks.`);
    return column;
  });
  namePartitions(files, partitioning);
  const version = String(segment.version);
  return {
    name: { format: "delta", uri: root, id: metadata.id, version, reopen: { location: root, tableVersion: version } },
    columns,
    unstored: partitioning.map(({ name }) => name),
    files,
    warnings: [],
    visitBounds: (wantedColumns, visit) =>
      visitActions(store, root, segment, ({ add }) => {
        const file = add && { uri: locationIn(root, add.path), version: vectorId(add.deletionVector) };
        if (file) visit(file, boundsOf(add.stats, wantedColumns));
      }),
    async appendedSince(since, refuse) {
      if (Number(since) > segment.version) throw refuse(`version ${version} is older`);
      const commits = log.commitsBetween(Number(since), segment.version, (missing) =>
        refuse(`version ${missing} is no longer in the log`),
      );
      const fileOf = fileMaker(root);
      const appended: LoggedFile[] = [];
      // A compaction marks its actions as changing no data.
      await visitActions(store, root, { checkpoint: [], commits }, ({ add, remove }, commit) => {
        if (remove && remove.dataChange !== false) throw refuse(`version ${commit} deleted or changed rows`);
        if (add && add.dataChange !== false) checkFileCount(appended.push(fileOf(add)), root);
      });
      namePartitions(appended, partitioning);
      return appended;
    },
  };
}
