import { pipeline } from "node:stream/promises";
import { createBrotliDecompress, createGunzip } from "node:zlib";
import { dataError, KiB, type Scope } from "@millrace/core";
import type { ByteRange, ObjectReader } from "@millrace/storage";
import { type Consume, type Read, streamLz4, streamSnappy } from "../codecs/lz-streams.ts";
import { streamZstd } from "../codecs/zstd-decoder.ts";
import { CODEC, nameIn } from "./constants.ts";

const CHUNK_BYTES = 64 * KiB;

function rangeReader(reader: ObjectReader, { offset, length }: ByteRange): Read {
  let done = 0;
  return async (target) => {
    const part = target.subarray(0, length - done);
    if (part.length > 0) await reader.read(part, offset + done);
    done += part.length;
    return part.length;
  };
}

/** Each is a new array, since zlib reads ahead. */
async function* chunksOf(read: Read): AsyncGenerator<Uint8Array> {
  for (;;) {
    const chunk = new Uint8Array(CHUNK_BYTES);
    const length = await read(chunk);
    if (length === 0) return;
    yield chunk.subarray(0, length);
  }
}

/** Decompresses some bytes of a file a little at a time, for a page that may be too large to hold. */
export function streamPage(
  scope: Scope,
  reader: ObjectReader,
  range: ByteRange,
  codec: number,
  consume: Consume,
): Promise<void> {
  reader.expect?.([range]);
  const read = rangeReader(reader, range);
  const drain = async (chunks: AsyncIterable<Uint8Array>) => {
    for await (const chunk of chunks) consume(chunk);
  };
  if (codec === CODEC.none) return drain(chunksOf(read));
  if (codec === CODEC.snappy) return streamSnappy(read, consume);
  if (codec === CODEC.lz4) return streamLz4(read, consume);
  if (codec === CODEC.zstd) return drain(streamZstd(scope, read));
  if (codec !== CODEC.gzip && codec !== CODEC.brotli)
    return Promise.reject(dataError(`Pages in ${nameIn(CODEC, codec)} can only be read whole.`));
  const inflate = (codec === CODEC.gzip ? createGunzip : createBrotliDecompress)({ chunkSize: CHUNK_BYTES });
  return pipeline(chunksOf(read), inflate, drain);
}
