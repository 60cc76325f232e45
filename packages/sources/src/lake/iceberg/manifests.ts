// Reads the manifest list of a snapshot, and the entries of its manifests.
import { loadAhead, sumOf } from "@millrace/core";
import type { ObjectStore } from "@millrace/storage";
import * as z from "zod";
import { checkShape, damagedMetadata, FILES_AHEAD, openPieces, requireFile } from "../common/metadata-files.ts";
import { visitRecords } from "./avro.ts";
import type { SnapshotEntry } from "./metadata.ts";

export const STATUS = { existing: 0, added: 1, deleted: 2 } as const;
export const CONTENT = { data: 0, positionDeletes: 1, equalityDeletes: 2 } as const;

const Integer = z.union([z.int(), z.bigint().transform(Number)]);

/** Older writers have "data" in these names. */
const ENTRY_COUNT = /^(added|existing|deleted)_(data_)?files_count$/;

const Manifest = z.object({
  manifest_path: z.string(),
  partition_spec_id: z.int().optional(),
  sequence_number: Integer.nullish(),
  added_snapshot_id: z.bigint().transform(String).nullish(),
});
export type Manifest = z.output<typeof Manifest> & { readonly entries: number };

const entriesOf = (record: object) =>
  sumOf(Object.entries(record), ([name, count]) => (ENTRY_COUNT.test(name) ? Number(count) : 0));

/** Maps from field ids. They are most of a manifest, and are looked at only to skip files, so they are not checked. */
export type ById<Value> = readonly { readonly key: number; readonly value: Value }[] | null | undefined;

const Entry = z.object({
  status: z.int().min(0).max(2),
  snapshot_id: z.bigint().transform(String).nullish(),
  sequence_number: Integer.nullish(),
  data_file: z.object({
    content: z.int().min(0).max(2).default(CONTENT.data),
    file_path: z.string(),
    file_format: z.string(),
    partition: z
      .custom<object>((value) => value instanceof Object)
      .transform((record): unknown[] => Object.values(record)),
    record_count: Integer,
    file_size_in_bytes: Integer,
    null_value_counts: z.custom<ById<bigint>>().optional(),
    lower_bounds: z.custom<ById<Buffer>>().optional(),
    upper_bounds: z.custom<ById<Buffer>>().optional(),
    equality_ids: z.array(Integer).nullish(),
    referenced_data_file: z.string().nullish(),
  }),
});

/** A file in a manifest, with what it inherits from the list filled in. */
export type ManifestEntry = z.output<typeof Entry>["data_file"] & {
  readonly status: number;
  readonly snapshot: string | null | undefined;
  readonly sequence: number;
  readonly spec: number;
};

export class Manifests {
  readonly #store: ObjectStore;
  readonly #locate: (path: string) => string;

  /** `locate` turns a recorded path into where the file lies now. */
  constructor(store: ObjectStore, locate: (path: string) => string) {
    this.#store = store;
    this.#locate = locate;
  }

  async listOf(snapshot: SnapshotEntry): Promise<Manifest[]> {
    const path = snapshot["manifest-list"];
    const manifests: Manifest[] = snapshot.manifests?.map((manifest_path) => ({ manifest_path, entries: 0 })) ?? [];
    if (path === undefined) {
      if (snapshot.manifests) return manifests;
      throw damagedMetadata(`Snapshot ${snapshot["snapshot-id"]}`, "it has no manifest list");
    }
    const file = await this.#open(path, "the manifest list");
    await visitRecords(file, (record) =>
      manifests.push({ ...checkShape(Manifest, record, file.uri), entries: entriesOf(record as object) }),
    );
    if (manifests.length === 0 && Number(snapshot.summary?.["total-data-files"]) > 0)
      throw damagedMetadata(file.uri, "it lists no manifest, though the snapshot has files");
    return manifests;
  }

  async visit(manifests: readonly Manifest[], visit: (entry: ManifestEntry) => void): Promise<void> {
    const open = async (manifest: Manifest) =>
      [manifest, await this.#open(manifest.manifest_path, "a manifest")] as const;
    for await (const [manifest, file] of loadAhead(manifests, FILES_AHEAD, open)) {
      let count = 0;
      await visitRecords(file, (record, header) => {
        const { status, snapshot_id, sequence_number, data_file } = checkShape(Entry, record, file.uri);
        count++;
        visit({
          ...data_file,
          status,
          snapshot: snapshot_id ?? manifest.added_snapshot_id,
          sequence: sequence_number ?? manifest.sequence_number ?? 0,
          spec: manifest.partition_spec_id ?? Number(header["partition-spec-id"]?.toString() ?? 0),
        });
      });
      if (count < manifest.entries)
        throw damagedMetadata(file.uri, `it has ${count} of its ${manifest.entries} entries`);
    }
  }

  async #open(path: string, what: string) {
    return openPieces(this.#store, await requireFile(this.#store, this.#locate(path), what));
  }
}
