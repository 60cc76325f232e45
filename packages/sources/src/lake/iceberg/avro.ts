import { pipeline } from "node:stream/promises";
import { MillraceError } from "@millrace/core";
import avro from "avsc";
import { damagedMetadata, type OpenedFile } from "../common/metadata-files.ts";

const SYNC_BYTES = 16;

/** The library's own longs are numbers, and it refuses those past 2^53, as snapshot ids are. */
const BIG_LONG = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer: (value: bigint) => Buffer.from(BigInt64Array.of(value).buffer),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === "bigint",
  compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
});

function compile(schema: avro.Schema): avro.Type {
  const isLong = (type: avro.Schema) => (typeof type === "object" && "type" in type ? type.type : type) === "long";
  return avro.Type.forSchema(schema, { typeHook: (type) => (isLong(type) ? BIG_LONG : undefined) });
}

/** Compiling a schema takes longer than reading a manifest, and a table's manifests mostly have the same one. */
let last: { readonly text: string; readonly type: avro.Type } | undefined;

function typeFor(schema: avro.Schema): avro.Type {
  const text = JSON.stringify(schema);
  if (last?.text !== text) last = { text, type: compile(schema) };
  return last.type;
}

export type AvroHeader = Readonly<Record<string, Buffer | undefined>>;

/** Shows `visit` each record of an Avro file, with the file's own metadata. */
export async function visitRecords(
  { uri, pieces }: OpenedFile,
  visit: (record: unknown, header: AvroHeader) => void,
): Promise<void> {
  const decoder = new avro.streams.BlockDecoder({ parseHook: typeFor });
  let header: { readonly meta: AvroHeader; readonly sync: Buffer } | undefined;
  decoder.on("metadata", (_type, _codec, found) => {
    header = found;
  });
  let tail = Buffer.alloc(0);
  async function* bytes() {
    for await (const piece of pieces) {
      tail = Buffer.concat([tail, piece.subarray(-SYNC_BYTES)]).subarray(-SYNC_BYTES);
      yield piece;
    }
  }
  try {
    await pipeline(bytes, decoder, async (records) => {
      for await (const record of records) visit(record, header!.meta);
    });
  } catch (error) {
    if (error instanceof MillraceError) throw error;
    const codec = /^unknown codec: (.*)/.exec((error as Error).message)?.[1];
    if (!codec) throw damagedMetadata(uri, error);
    throw new MillraceError(
      "data",
      `${uri} is compressed with ${codec}. Millrace reads manifests with gzip or none: set write.avro.compression-codec, and rewrite them.`,
    );
  }
  // The decoder passes over a last block that is cut short.
  if (!header?.sync.equals(tail)) throw damagedMetadata(uri, "it is cut short");
}
