import { crc32 } from "node:zlib";
import { dataError, formatSize, KiB, locate } from "@millrace/core";
import type { ObjectReader } from "@millrace/storage";
import { asScratchDamage, damaged, LIMITS } from "./damage.ts";
import { FooterSchema } from "./footer-schema.ts";
import type { ParquetField } from "./schema.ts";
import { HEADER_CHECKSUMS, isEmbedded, type Seal } from "./seal.ts";
import { EndOfBytes, THRIFT, ThriftReader, type ThriftStruct } from "./thrift-reader.ts";

export interface ChunkStatistics {
  readonly nullCount?: number;
  readonly min?: Uint8Array;
  readonly max?: Uint8Array;
}

/** What a footer says of one leaf in one row group, apart from where it is. */
export interface ChunkSummary {
  readonly codec: number;
  readonly encodings: readonly number[];
  /** Levels, so nulls and empty lists count. */
  readonly valueCount: number;
  readonly size: number;
  readonly uncompressedSize: number;
  /** The size of the dictionary page, or 0. */
  readonly dictionarySize: number;
  readonly statistics: ChunkStatistics;
  /** The CRC-32 of each page's header, which the page's own checksum leaves out. Only a sealed file keeps them. */
  readonly headerChecksums?: readonly number[];
}

export interface Chunk extends ChunkSummary {
  readonly offset: number;
}

interface RowGroup {
  readonly rows: number;
  /** Where each chunk's metadata starts in the footer. */
  readonly positions: Uint32Array;
}

function readRowGroup(thrift: ThriftReader): RowGroup {
  const positions: number[] = [];
  let rows = -1;
  thrift.eachField((id, type) => {
    if (id === 3 && type === THRIFT.i64) rows = thrift.integer();
    else if (id === 1 && type === THRIFT.list) {
      thrift.eachItem(() => {
        positions.push(thrift.position);
        thrift.skip(THRIFT.struct);
      });
    } else thrift.skip(type);
  });
  if (!Number.isSafeInteger(rows) || rows < 0) throw damaged("a row group has no valid number of rows");
  return { rows, positions: Uint32Array.from(positions) };
}

/** Before 1.2.9 it left the header of the dictionary page out of a chunk's size. */
const OLD_PARQUET_MR = /^parquet-mr$|^parquet-mr version 1\.([01]\.|2\.[0-8]\b)/;
const DICTIONARY_HEADER_BYTES = 100;

/** The last field of a chunk's metadata that is of use. */
const STATISTICS_ID = 12;

const encrypted = () => dataError("The file is encrypted, which Millrace cannot read. Decrypt it first.");

/** A file's metadata. Chunks are decoded on demand: built all at once, they take thirty times the footer's size. */
export class Footer {
  readonly fields: readonly ParquetField[];
  readonly groupRows: readonly number[];
  readonly metadata = new Map<string, string>();
  /** The seal that it was verified against. */
  readonly seal: Seal | undefined;
  readonly #bytes: Uint8Array;
  readonly #dataEnd: number;
  /** The most by which its writer may have understated a chunk's size. */
  readonly #sizeSlack: number;
  readonly #groups: RowGroup[] = [];
  readonly #schema: FooterSchema;

  constructor(bytes: Uint8Array, dataEnd: number, seal?: Seal) {
    this.seal = seal;
    this.#bytes = bytes;
    this.#dataEnd = dataEnd;
    const thrift = new ThriftReader(bytes);
    let schemaList = bytes.subarray(0, 0);
    let rows: number | undefined;
    let writer = "";
    thrift.eachField((id, type) => {
      if (id === 8) throw encrypted();
      if (id === 3 && type === THRIFT.i64) rows = thrift.integer();
      else if (id === 2 && type === THRIFT.list) schemaList = thrift.stored(type);
      else if (id === 4 && type === THRIFT.list) thrift.eachItem(() => this.#groups.push(readRowGroup(thrift)));
      else if (id === 5 && type === THRIFT.list) thrift.eachItem(() => this.#addMetadata(thrift.struct()));
      else if (id === 6 && type === THRIFT.binary) writer = Buffer.from(thrift.binary()).toString();
      else thrift.skip(type);
    });
    this.#sizeSlack = OLD_PARQUET_MR.test(writer) ? DICTIONARY_HEADER_BYTES : 0;
    this.#schema = FooterSchema.read(schemaList, this.metadata);
    this.fields = this.#schema.fields;
    this.groupRows = this.#groups.map((group) => group.rows);
    const leafCount = this.fields.reduce((count, field) => count + field.leaves.length, 0);
    if (this.#groups.some((group) => group.positions.length !== leafCount))
      throw damaged("a row group does not match the schema");
    // Some old writers left the total at 0.
    if (rows !== 0 && rows !== this.groupRows.reduce((sum, count) => sum + count, 0))
      throw damaged("its row counts disagree");
  }

  get size(): number {
    return this.#bytes.length;
  }

  field(name: string): ParquetField | undefined {
    return this.#schema.byName.get(name);
  }

  chunk(group: number, leaf: number): Chunk {
    const column = new ThriftReader(this.#bytes, this.#groups[group].positions[leaf]).struct(STATISTICS_ID);
    if (column.bytes(1)?.length)
      throw dataError("It only describes data that lies in other files. Open those instead.");
    const meta = column.struct(3);
    if (!meta) throw damaged("a column chunk has no metadata");
    const dataOffset = meta.count(9, "a page offset");
    const dictionaryOffset = meta.count(11, "a dictionary offset", 0);
    // Writers use 0 for "none" in either offset.
    const offset =
      dictionaryOffset > 0 && (dictionaryOffset < dataOffset || dataOffset === 0) ? dictionaryOffset : dataOffset;
    const size = meta.count(7, "a chunk's size");
    if (offset + size > this.#dataEnd) throw damaged("a column chunk lies outside the file");
    const statistics = meta.struct(STATISTICS_ID);
    return {
      offset,
      headerChecksums: this.#headerChecksums(group, leaf, meta),
      size: Math.min(size + this.#sizeSlack, this.#dataEnd - offset),
      codec: meta.count(4, "a codec"),
      encodings: meta.numbers(2),
      valueCount: meta.count(5, "a number of values"),
      uncompressedSize: meta.count(6, "a chunk's size"),
      dictionarySize: Math.max(0, dataOffset - offset),
      statistics: { nullCount: statistics?.number(3), max: statistics?.bytes(5), min: statistics?.bytes(6) },
    };
  }

  /** Whether the statistics show that a field has no value in any row. */
  isBlank({ leaves }: ParquetField): boolean {
    return this.groupRows.every(
      (rows, group) =>
        rows === 0 ||
        leaves.every((leaf) => {
          const { valueCount, statistics } = this.chunk(group, leaf.index);
          return statistics.nullCount === valueCount;
        }),
    );
  }

  #headerChecksums(group: number, leaf: number, meta: ThriftStruct): readonly number[] | undefined {
    if (!isEmbedded(this.seal)) return this.seal?.headers?.[group * this.#groups[group].positions.length + leaf];
    const entry = meta.structs(8).find((entry) => entry.text(1) === HEADER_CHECKSUMS);
    return entry?.text(2)?.split(",").map(Number);
  }

  #addMetadata(entry: ThriftStruct): void {
    this.metadata.set(entry.text(1) ?? "", entry.text(2) ?? "");
  }
}

async function readFooterBytes(reader: ObjectReader): Promise<Uint8Array> {
  const { size } = reader.info;
  if (size === 0) throw dataError("The file is empty. Copy or write it again, or leave it out.");
  const tail = Buffer.allocUnsafe(Math.min(size, 16 * KiB));
  await reader.read(tail, size - tail.length);
  const magic = tail.subarray(-4).toString("latin1");
  if (magic === "PARE") throw encrypted();
  if (magic !== "PAR1" || size < 12) {
    throw dataError(
      "The file does not end as Parquet does: it is truncated, or in another format. Copy or write it again.",
    );
  }
  const length = tail.readUInt32LE(tail.length - 8);
  if (length > size - 12) throw damaged("its footer is longer than the file");
  if (length > LIMITS.footerBytes) {
    throw dataError(
      `Its footer has ${formatSize(length)}, past the limit of ${formatSize(LIMITS.footerBytes)}. Write it with fewer row groups.`,
    );
  }
  const bytes = new Uint8Array(length);
  if (length + 8 <= tail.length) bytes.set(tail.subarray(-8 - length, -8));
  else await reader.read(bytes, size - 8 - length);
  return bytes;
}

/** `seal` is what `ParquetFileWriter.finish` returned, for a file in scratch. */
export async function readFooter(reader: ObjectReader, seal?: Seal): Promise<Footer> {
  const { uri, size } = reader.info;
  try {
    const bytes = await readFooterBytes(reader);
    if (seal && crc32(bytes) !== seal.footer) throw damaged("its footer does not match its checksum");
    return new Footer(bytes, size - 8 - bytes.length, seal);
  } catch (error) {
    if (isEmbedded(seal)) throw asScratchDamage(error, uri);
    throw locate(error instanceof EndOfBytes ? damaged("its footer ends early") : error, uri);
  }
}
