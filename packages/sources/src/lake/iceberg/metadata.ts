// Finds and reads the JSON file that describes one state of an Iceberg table.
import { gunzipSync } from "node:zlib";
import { dataError, formatSize, listNames, MiB, usageError } from "@millrace/core";
import { parseExactJson } from "@millrace/formats";
import { joinUri, nameOf, type ObjectInfo, type ObjectStore, parentOf, readBytes } from "@millrace/storage";
import * as z from "zod";
import { checkShape, damagedMetadata, parseDocument, requireFile } from "../common/metadata-files.ts";
import { METADATA_FILE } from "./names.ts";

/** It is parsed whole, into several times its size. */
const MOST_METADATA_BYTES = 32 * MiB;

/** Snapshot ids pass 2^53, so they are kept as their digits. */
const SnapshotId = z.union([z.int(), z.bigint()]).transform(String);

const SchemaEntry = z.object({ "schema-id": z.int().default(0), fields: z.array(z.unknown()) });
export type SchemaEntry = z.output<typeof SchemaEntry>;

const PartitionFields = z.array(z.object({ "source-id": z.int(), transform: z.string() }));
export type PartitionField = z.output<typeof PartitionFields>[number];

const SnapshotEntry = z.object({
  "snapshot-id": SnapshotId,
  "parent-snapshot-id": SnapshotId.nullish(),
  "schema-id": z.int().nullish(),
  "manifest-list": z.string().optional(),
  manifests: z.array(z.string()).optional(),
  summary: z.object({ operation: z.string().optional(), "total-data-files": z.coerce.string().optional() }).nullish(),
});
export type SnapshotEntry = z.output<typeof SnapshotEntry>;

const Metadata = z.object({
  "table-uuid": z.string().optional(),
  location: z.string(),
  "last-updated-ms": z.int().default(0),
  schema: SchemaEntry.optional(),
  schemas: z.array(SchemaEntry).optional(),
  "current-schema-id": z.int().optional(),
  "partition-spec": PartitionFields.optional(),
  "partition-specs": z.array(z.object({ "spec-id": z.int(), fields: PartitionFields })).optional(),
  properties: z.object({ "schema.name-mapping.default": z.string().optional() }).nullish(),
  "current-snapshot-id": SnapshotId.nullish(),
  snapshots: z.array(SnapshotEntry).nullish(),
});
export type Metadata = z.output<typeof Metadata> & { readonly uri: string };

const exactNumber = (digits: string) =>
  /^-?\d{16,19}$/.test(digits) && !Number.isSafeInteger(Number(digits)) ? BigInt(digits) : Number(digits);

function unzipped(bytes: Uint8Array, uri: string): Uint8Array {
  try {
    return gunzipSync(bytes, { maxOutputLength: MOST_METADATA_BYTES });
  } catch (error) {
    throw error instanceof RangeError ? tooLarge(uri) : damagedMetadata(uri, error);
  }
}

const tooLarge = (uri: string) =>
  dataError(`${uri} has more than ${formatSize(MOST_METADATA_BYTES)}, which is the limit. Expire old snapshots.`);

export async function readMetadata(store: ObjectStore, { uri, size }: ObjectInfo): Promise<Metadata> {
  if (size > MOST_METADATA_BYTES) throw tooLarge(uri);
  const bytes = (await readBytes(store, uri)) ?? new Uint8Array();
  const text = new TextDecoder().decode(/\.gz(\.metadata\.json)?$/.test(uri) ? unzipped(bytes, uri) : bytes);
  const document = parseDocument(text, uri, () => parseExactJson(text, exactNumber));
  const { "format-version": format } = checkShape(z.object({ "format-version": z.int() }), document, uri);
  if (format > 2)
    throw dataError(`${uri} is of an Iceberg table in format version ${format}. Millrace reads versions 1 and 2.`);
  return { ...checkShape(Metadata, document, uri), uri };
}

const stemOf = ({ uri }: ObjectInfo) => nameOf(uri).replace(METADATA_FILE, "");
const numberOf = (file: ObjectInfo) => Number(/^v?(\d+)(-|$)/.exec(stemOf(file))?.[1]);

/** The hint is written after a commit, so it may lag. */
async function hinted(store: ObjectStore, folder: string, hint: string, files: readonly ObjectInfo[]) {
  const named = (stem: string) => files.find((file) => [stem, `v${stem}`].includes(stemOf(file)));
  let stem = hint.replace(METADATA_FILE, "");
  while (/^\d+$/.test(stem) && named(`v${Number(stem) + 1}`)) stem = String(Number(stem) + 1);
  return named(stem) ?? requireFile(store, joinUri(folder, `v${stem}.metadata.json`), "the metadata file");
}

/** The current state of a table, from the files `listed` in its metadata folder. */
export async function findMetadata(store: ObjectStore, listed: readonly ObjectInfo[]) {
  const files = listed.filter(({ uri }) => METADATA_FILE.test(uri));
  const folder = parentOf(files[0].uri);
  const hint = new TextDecoder().decode(await readBytes(store, joinUri(folder, "version-hint.text"))).trim();
  if (hint !== "")
    return { metadata: await readMetadata(store, await hinted(store, folder, hint, files)), warnings: [] };
  const highest = files.reduce((most, file) => Math.max(most, numberOf(file) || 0), 0);
  const last = files.filter((file) => numberOf(file) === highest);
  const advice = "Only its catalog knows which is current: give that file's path.";
  // Of two commits that raced, the one that lost may have left its file.
  if (last.length > 1)
    throw usageError(
      `${folder} has ${listNames(
        last.map(({ uri }) => nameOf(uri)),
        3,
      )}. ${advice}`,
    );
  let metadata: Metadata | undefined;
  for (const file of [...last, ...files.filter((file) => Number.isNaN(numberOf(file)))]) {
    const next = await readMetadata(store, file);
    if (next["last-updated-ms"] >= (metadata?.["last-updated-ms"] ?? 0)) metadata = next;
  }
  const warning = `${folder} has no version-hint.text, so its newest metadata file, ${nameOf(metadata!.uri)}, is read. ${advice}`;
  return { metadata: metadata!, warnings: files.length > 1 ? [warning] : [] };
}
