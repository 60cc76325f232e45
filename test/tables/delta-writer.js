// Writes Delta Lake logs by hand, for what deltalake cannot write: deletion vectors, odd statistics and faults.
import { crc32 } from "node:zlib";
import roaring from "roaring-wasm";
import { writeData, writeFile } from "./support.js";

export const fieldsOf = (columns) =>
  Object.entries(columns).map(([name, type]) => ({ name, type, nullable: true, metadata: {} }));

export class DeltaWriter {
  version = -1;
  #files = 0;

  constructor(folder) {
    this.folder = folder;
  }

  logPath(version, ending = "json") {
    return `${this.folder}/_delta_log/${String(version).padStart(20, "0")}.${ending}`;
  }

  commit(...actions) {
    writeFile(this.logPath(++this.version), actions.map((action) => `${JSON.stringify(action)}\n`).join(""));
    return this;
  }

  /** Commits the protocol and the schema. `columns` are types by name, or the schema's own fields. */
  create(columns, { partitionColumns = [], readerFeatures = ["deletionVectors"], configuration = {}, id = "t" } = {}) {
    const schemaString = JSON.stringify({
      type: "struct",
      fields: Array.isArray(columns) ? columns : fieldsOf(columns),
    });
    return this.commit(
      { protocol: { minReaderVersion: 3, minWriterVersion: 7, readerFeatures, writerFeatures: readerFeatures } },
      { metaData: { id, format: { provider: "parquet", options: {} }, schemaString, partitionColumns, configuration } },
    );
  }

  /** Writes a query's rows, and gives the action that adds them. */
  async add(sql, { stats, copy, ...more } = {}) {
    const path = `part-${String(this.#files++).padStart(5, "0")}.parquet`;
    const size = await writeData(`${this.folder}/${path}`, sql, copy);
    const text = typeof stats === "object" ? JSON.stringify(stats) : stats;
    return { add: { path, size, partitionValues: {}, dataChange: true, stats: text, ...more } };
  }

  /** The actions that delete these rows of an added file. */
  deleteRows({ add }, rows) {
    const bitmap = new roaring.RoaringBitmap32(rows);
    const header = Buffer.alloc(16);
    header.writeUInt32LE(1681511377);
    header.writeUInt32LE(1, 4);
    const vector = Buffer.concat([header, bitmap.serialize("portable")]);
    bitmap.dispose();
    const word = (value) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
    const path = `${this.folder}/vector-${this.#files++}.bin`;
    writeFile(path, Buffer.concat([Buffer.of(1), word(vector.length), vector, word(crc32(vector))]));
    const sizes = { offset: 1, sizeInBytes: vector.length, cardinality: rows.length };
    return [
      { add: { ...add, deletionVector: { storageType: "p", pathOrInlineDv: `file:${path}`, ...sizes } } },
      remove({ add }),
    ];
  }
}

export const remove = ({ add: { path, deletionVector } }, dataChange = true) => ({
  remove: { path, deletionVector, dataChange },
});
