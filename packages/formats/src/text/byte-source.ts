import { pipeline } from "node:stream";
import { dataError, KiB, MillraceError, messageOf, quote } from "@millrace/core";
import type { ObjectReader } from "@millrace/storage";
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

type Chunks = AsyncIterable<Uint8Array>;

/** Small enough that the collector frees chunks about as fast as they are made. */
const CHUNK_BYTES = 64 * KiB;
const READ_BYTES = 256 * KiB;
/** Four bytes of zstd can stand for 128 KiB, and the decoder hands over all that it is fed at once. */
const ZSTD_STEP_BYTES = 512;

/** Whether a file can be read from any offset, and so by several tasks. */
export const isSplittable = ({ compression, encoding }: Wrapping): boolean => !compression && !encoding;

export function compressionOf(head: Uint8Array): TextCompression | undefined {
  const magic = Buffer.from(head.subarray(0, 4)).toString("hex");
  if (magic.startsWith("1f8b")) return "gzip";
  return /^(28b52ffd|5.2a4d18)$/.test(magic) ? "zstd" : undefined;
}

async function* fileChunks(reader: ObjectReader, onRead: (bytes: number) => void): Chunks {
  const { size } = reader.info;
  reader.expect?.([{ offset: 0, length: size }]);
  for (let offset = 0; offset < size; offset += READ_BYTES) {
    const chunk = Buffer.allocUnsafe(Math.min(READ_BYTES, size - offset));
    await reader.read(chunk, offset);
    onRead(chunk.length);
    yield chunk;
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

async function* unzstd(chunks: Chunks): Chunks {
  const { Decompress } = await import("fzstd");
  const ready: Uint8Array[] = [];
  const decoder = new Decompress((block) => ready.push(block));
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += ZSTD_STEP_BYTES) {
      decoder.push(chunk.subarray(at, at + ZSTD_STEP_BYTES));
      if (ready.length > 0) yield* ready.splice(0);
    }
  }
  decoder.push(new Uint8Array(), true);
  yield* ready;
}

async function* decompress(chunks: Chunks, compression: TextCompression): Chunks {
  try {
    yield* compression === "gzip" ? gunzip(chunks) : unzstd(chunks);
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
  reader: ObjectReader,
  wrapping: Wrapping,
  offset: number,
  onRead: (bytes: number) => void = () => {},
): ByteSource {
  if (isSplittable(wrapping)) {
    return {
      async read(target) {
        const part = target.subarray(0, Math.max(0, reader.info.size - offset));
        if (part.length > 0) await reader.read(part, offset);
        offset += part.length;
        onRead(part.length);
        return part.length;
      },
      [Symbol.asyncDispose]: async () => {},
    };
  }
  let chunks = fileChunks(reader, onRead);
  if (wrapping.compression) chunks = decompress(chunks, wrapping.compression);
  if (wrapping.isAssumed) chunks = refusingUtf8(chunks, wrapping.encoding!);
  if (wrapping.encoding) chunks = transcode(chunks, wrapping.encoding);
  return chunkSource(chunks, offset);
}
