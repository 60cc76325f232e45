import { pipeline } from "node:stream";
import { type Arena, dataError, KiB, MillraceError, messageOf, quote } from "@millrace/core";
import type { ObjectReader } from "@millrace/storage";
import { streamZstd } from "../codecs/zstd-decoder.ts";
import { UTF8_CHARACTER } from "./encoding.ts";

export type TextCompression = "gzip" | "zstd";

/** How a file's bytes become UTF-8 text. */
export interface Wrapping {
  readonly compression?: TextCompression;
  /** A WHATWG label. Absent for UTF-8. */
  readonly encoding?: string;
  /** Set if nobody named the encoding, and the text is in it only because its start is not Unicode. */
  readonly isAssumed?: boolean;
}

/** Bytes in order. */
export interface ByteSource extends AsyncDisposable {
  /** Fills `target` as far as there are bytes, and returns how many that is. */
  read(target: Uint8Array): Promise<number>;
}

/** Each lasts until the next is asked for. */
type Chunks = AsyncIterable<Uint8Array>;

/** Small enough that the collector frees chunks about as fast as they are made. */
const CHUNK_BYTES = 64 * KiB;
const READ_BYTES = 256 * KiB;

/** Whether a file can be read from any offset, and so by several tasks. */
export const isSplittable = ({ compression, encoding }: Wrapping): boolean => !compression && !encoding;

export function compressionOf(head: Uint8Array): TextCompression | undefined {
  const magic = Buffer.from(head.subarray(0, 4)).toString("hex");
  if (magic.startsWith("1f8b")) return "gzip";
  return /^(28b52ffd|5.2a4d18)$/.test(magic) ? "zstd" : undefined;
}

type Read = ByteSource["read"];

function fileReader(reader: ObjectReader, offset: number, onRead: (bytes: number) => void): Read {
  return async (target) => {
    const part = target.subarray(0, Math.max(0, reader.info.size - offset));
    if (part.length > 0) await reader.read(part, offset);
    offset += part.length;
    onRead(part.length);
    return part.length;
  };
}

/** Each is a new array, since zlib reads ahead. */
async function* fileChunks(read: Read): Chunks {
  for (let length = READ_BYTES; length === READ_BYTES; ) {
    const chunk = Buffer.allocUnsafe(READ_BYTES);
    length = await read(chunk);
    if (length > 0) yield chunk.subarray(0, length);
  }
}

async function* gunzip(chunks: Chunks): Chunks {
  const { createGunzip } = await import("node:zlib");
  const stream = createGunzip({ chunkSize: CHUNK_BYTES });
  const stopped = new Promise((resolve) => pipeline(chunks, stream, resolve));
  try {
    yield* stream;
  } finally {
    // The file must not be closed under a read that is still in flight.
    await stopped;
  }
}

async function* decompress(arena: Arena, read: Read, compression: TextCompression): Chunks {
  using scope = arena.open("the text reader");
  try {
    yield* compression === "gzip" ? gunzip(fileChunks(read)) : streamZstd(scope, read);
  } catch (error) {
    if (error instanceof MillraceError) throw error;
    throw dataError(`The ${compression} data is damaged or cut short (${messageOf(error)}). Copy the file again.`);
  }
}

async function* transcode(chunks: Chunks, encoding: string): Chunks {
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decode = (chunk?: Uint8Array) => {
    try {
      return Buffer.from(decoder.decode(chunk, { stream: chunk !== undefined }));
    } catch {
      throw dataError(`It is not ${encoding} text. Name its encoding with --encoding.`);
    }
  };
  for await (const chunk of chunks) yield decode(chunk);
  yield decode();
}

/** A single-byte encoding takes any bytes, and would turn each character of UTF-8 into several wrong ones. */
async function* refusingUtf8(chunks: Chunks, encoding: string): Chunks {
  let carried = "";
  for await (const chunk of chunks) {
    const bytes = carried + Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).toString("latin1");
    const found = UTF8_CHARACTER.exec(bytes)?.[0];
    if (found)
      throw dataError(
        `Some of it is not UTF-8, but some is, such as ${quote(Buffer.from(found, "latin1").toString())}. Save all of it in one encoding, or name its encoding, as in --encoding ${encoding}.`,
      );
    carried = bytes.slice(-3);
    yield chunk;
  }
}

function chunkSource(chunks: Chunks, toSkip: number): ByteSource {
  const iterator = chunks[Symbol.asyncIterator]();
  let chunk: Uint8Array = new Uint8Array();
  return {
    async read(target) {
      let filled = 0;
      while (filled < target.length) {
        if (chunk.length === 0) {
          const next = await iterator.next();
          if (next.done) break;
          chunk = next.value.subarray(toSkip);
          toSkip -= next.value.length - chunk.length;
        }
        const part = chunk.subarray(0, target.length - filled);
        target.set(part, filled);
        filled += part.length;
        chunk = chunk.subarray(part.length);
      }
      return filled;
    },
    [Symbol.asyncDispose]: async () => void (await iterator.return?.()),
  };
}

/** A file's text as UTF-8, from an offset in that text. `onRead` is told of the bytes taken from the file. */
export function openByteSource(
  arena: Arena,
  reader: ObjectReader,
  wrapping: Wrapping,
  offset: number,
  onRead: (bytes: number) => void = () => {},
): ByteSource {
  if (isSplittable(wrapping))
    return { read: fileReader(reader, offset, onRead), [Symbol.asyncDispose]: async () => {} };
  reader.expect?.([{ offset: 0, length: reader.info.size }]);
  const read = fileReader(reader, 0, onRead);
  let chunks = wrapping.compression ? decompress(arena, read, wrapping.compression) : fileChunks(read);
  if (wrapping.isAssumed) chunks = refusingUtf8(chunks, wrapping.encoding!);
  if (wrapping.encoding) chunks = transcode(chunks, wrapping.encoding);
  return chunkSource(chunks, offset);
}
