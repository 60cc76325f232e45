// Writes Iceberg tables by hand, for what pyiceberg cannot write: delete files, compactions and faults.
import { buffer } from "node:stream/consumers";
import avro from "avsc";
import { writeData, writeFile } from "./support.js";

const record = (name, fields) => ({
  type: "record",
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
});

const LIST = record("manifest_file", {
  manifest_path: "string",
  partition_spec_id: "int",
  sequence_number: "long",
  added_snapshot_id: "long",
  added_files_count: "int",
});

const entrySchema = (isPartitioned) =>
  record("manifest_entry", {
    status: "int",
    data_file: record("r2", {
      content: "int",
      file_path: "string",
      file_format: "string",
      partition: record("r102", isPartitioned ? { part: ["null", "int"] } : {}),
      record_count: "long",
      file_size_in_bytes: "long",
      equality_ids: ["null", { type: "array", items: "int" }],
    }),
  });

async function writeAvro(path, schema, records) {
  const encoder = new avro.streams.BlockEncoder(schema, { codec: "deflate", writeHeader: true });
  for (const each of records) encoder.write(each);
  writeFile(path, await buffer(encoder.end()));
}

const RECORDED = "s3a://elsewhere/table";
const COLUMNS = { id: "long", name: "string", part: "int" };

/** A table of `id`, `name` and `part`. A file that is given a `part` is partitioned by it. */
export class IcebergWriter {
  snapshots = [];
  #manifests = [];
  #files = 0;

  constructor(folder) {
    this.folder = folder;
  }

  /** `columns` are those that the query gives. */
  async file(sql, rows, { columns = Object.keys(COLUMNS), part, content = 0, copy = "" } = {}) {
    const ids = columns.map((name) => [name, Object.keys(COLUMNS).indexOf(name) + 1]);
    const path = `data/${String(this.#files++).padStart(5, "0")}.parquet`;
    const options = [...(content === 1 ? [] : [`FIELD_IDS {${ids.map((pair) => pair.join(": "))}}`]), copy];
    return {
      content,
      file_path: `${RECORDED}/${path}`,
      file_format: "PARQUET",
      partition: part === undefined ? {} : { part },
      record_count: rows,
      file_size_in_bytes: await writeData(`${this.folder}/${path}`, sql, options.filter(Boolean).join()),
      equality_ids: content === 2 ? ids.map(([, id]) => id) : null,
    };
  }

  /** Each file gets a manifest of its own. A compaction drops all the earlier ones. */
  async commit(operation, files, more = {}) {
    const id = this.snapshots.length + 1;
    if (operation === "replace") this.#manifests = [];
    for (const [at, data_file] of files.entries()) {
      const [path, spec] = [`metadata/${id}-m${at}.avro`, Number("part" in data_file.partition)];
      await writeAvro(`${this.folder}/${path}`, entrySchema(spec), [{ status: 1, data_file }]);
      const counts = { sequence_number: id, added_snapshot_id: id, added_files_count: 1 };
      this.#manifests.push({ manifest_path: `${RECORDED}/${path}`, partition_spec_id: spec, ...counts });
    }
    await writeAvro(`${this.folder}/metadata/snap-${id}.avro`, LIST, this.#manifests);
    this.snapshots.push({
      "snapshot-id": id,
      "parent-snapshot-id": this.snapshots.at(-1)?.["snapshot-id"],
      "manifest-list": `${RECORDED}/metadata/snap-${id}.avro`,
      summary: { operation },
    });
    const fields = Object.entries(COLUMNS).map(([name, type], at) => ({ id: at + 1, name, type, required: false }));
    const metadata = {
      "format-version": 2,
      "table-uuid": "t",
      location: RECORDED,
      schemas: [{ "schema-id": 0, type: "struct", fields }],
      "current-schema-id": 0,
      "partition-specs": [[], [{ "source-id": 3, transform: "identity" }]].map((fields, at) => ({
        "spec-id": at,
        fields,
      })),
      "current-snapshot-id": id,
      snapshots: this.snapshots,
      ...more,
    };
    writeFile(`${this.folder}/metadata/v${id}.metadata.json`, JSON.stringify(metadata));
    writeFile(`${this.folder}/metadata/version-hint.text`, `${id}\n`);
  }
}
