import { crc32 } from "node:zlib";
import { type Field, type Scope, sumOf } from "@millrace/core";
import type { ObjectWriter } from "@millrace/storage";
import { MAGIC } from "./constants.ts";
import type { ChunkSummary } from "./footer.ts";
import { leafTypeFields } from "./leaf-types.ts";
import { type FieldToWrite, layOutField, type WrittenField, type WrittenLeaf } from "./schema.ts";
import { HEADER_CHECKSUMS, type Seal, type Sealing } from "./seal.ts";
import { encodeThrift } from "./thrift-writer.ts";
import { noteTypes } from "./type-notes.ts";

export type ByteSink = Pick<ObjectWriter, "write">;

function encodeChunk(leaf: WrittenLeaf, offset: number, chunk: ChunkSummary, sealing?: Sealing): Uint8Array {
  const { nullCount, min, max } = chunk.statistics;
  return encodeThrift({
    2: { i64: 0 },
    3: {
      1: leafTypeFields(leaf.type)[1],
      2: chunk.encodings,
      3: leaf.path,
      4: chunk.codec,
      5: { i64: chunk.valueCount },
      6: { i64: chunk.uncompressedSize },
      7: { i64: chunk.size },
      8: sealing === "embedded" ? [{ 1: HEADER_CHECKSUMS, 2: chunk.headerChecksums?.join() }] : undefined,
      9: { i64: offset + chunk.dictionarySize },
      11: chunk.dictionarySize > 0 ? { i64: offset } : undefined,
      12: { 3: nullCount === undefined ? undefined : { i64: nullCount }, 5: max, 6: min },
    },
  });
}

/**
 * Lays encoded chunks out as a Parquet file. They must come in schema order: Spark places a row group by its first
 * column's offset, and skips one that this puts outside the file.
 */
export class ParquetFileWriter {
  readonly fields: readonly Field[];
  readonly layout: readonly WrittenField[];
  rows = 0;
  readonly groupRows: number[] = [];
  readonly #sink: ByteSink;
  readonly #sealing: Sealing | undefined;
  readonly #detachedHeaders: (readonly number[])[] | undefined;
  readonly #scope: Scope | undefined;
  readonly #groups: Uint8Array[] = [];
  readonly #leaves: readonly WrittenLeaf[];
  #chunks: Uint8Array[] = [];
  #position = 0;
  #groupStart = MAGIC.length;
  #groupBytes = 0;

  /** The footer of a wide file with many row groups is large, so it waits in `scope` if there is one. */
  constructor(sink: ByteSink, fields: readonly FieldToWrite[], sealing?: Sealing, scope?: Scope) {
    this.#scope = scope;
    this.#sealing = sealing;
    this.#detachedHeaders = sealing === "detached" ? [] : undefined;
    this.#sink = sink;
    this.fields = fields;
    this.layout = fields.map(layOutField);
    this.#leaves = this.layout.flatMap(({ leaves }) => leaves);
  }

  async write(parts: readonly Uint8Array[]): Promise<void> {
    const all = this.#position === 0 ? [MAGIC, ...parts] : parts;
    this.#position += sumOf(all, (part) => part.length);
    await this.#sink.write(all);
  }

  /** Records the bytes just written as a leaf's chunk. */
  endChunk(leaf: WrittenLeaf, chunk: ChunkSummary): void {
    if (leaf !== this.#leaves[this.#chunks.length]) throw new Error(`The chunk of ${leaf.path} is out of order.`);
    this.#chunks.push(encodeChunk(leaf, this.#position - chunk.size, chunk, this.#sealing));
    this.#detachedHeaders?.push(chunk.headerChecksums ?? []);
    this.#groupBytes += chunk.uncompressedSize;
  }

  endGroup(rows: number): void {
    if (this.#chunks.length < this.#leaves.length) throw new Error("A row group lacks some of its chunks.");
    const chunks = this.#chunks.map((encodedStruct) => ({ encodedStruct }));
    const size = this.#position - this.#groupStart;
    const group = encodeThrift({
      1: chunks,
      2: { i64: this.#groupBytes },
      3: { i64: rows },
      5: { i64: this.#groupStart },
      6: { i64: size },
    });
    this.#groups.push(this.#scope?.copy(Uint8Array, group) ?? group);
    this.#chunks = [];
    this.#groupStart = this.#position;
    this.#groupBytes = 0;
    this.rows += rows;
    this.groupRows.push(rows);
  }

  /** Returns the seal of a sealed file. */
  async finish(metadata: Readonly<Record<string, string>> = {}): Promise<Seal | undefined> {
    const entries = Object.entries({ ...(await noteTypes(this.fields)), ...metadata }).map(([key, value]) => ({
      1: key,
      2: value,
    }));
    // The row groups are not copied: they go between the fields before them and those after.
    const head = encodeThrift({
      1: 1,
      2: [{ 4: "schema", 5: this.layout.length }, ...this.layout.flatMap(({ elements }) => elements)],
      3: { i64: this.rows },
      4: this.#groups.map(() => ({ encodedStruct: new Uint8Array() })),
    });
    const tail = encodeThrift({
      // A field's id is written as a step from the last, so this one byte stands in for the row groups.
      4: true,
      5: entries.length > 0 ? entries : undefined,
      6: "millrace version 1.0.0",
      // Without an order for each column, readers ignore its bounds.
      7: this.#leaves.map(() => ({ 1: {} })),
    });
    const footer = [head.subarray(0, -1), ...this.#groups, tail.subarray(1)];
    const length = Uint32Array.of(sumOf(footer, (part) => part.length));
    await this.write([...footer, new Uint8Array(length.buffer), MAGIC]);
    return (
      this.#sealing && { footer: footer.reduce((crc, part) => crc32(part, crc), 0), headers: this.#detachedHeaders }
    );
  }
}
