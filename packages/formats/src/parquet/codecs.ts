import { createBrotliDecompress, createGunzip, createGzip } from "node:zlib";
import { dataError, type Scope } from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import { decompressHadoopLz4, decompressLz4Block, decompressLz4Frame } from "../codecs/lz4.ts";
import { runZlib } from "../codecs/zlib.ts";
import { decompressZstd } from "../codecs/zstd-decoder.ts";
import { loadZstdEncoder } from "../codecs/zstd-encoder.ts";
import { CODEC, nameIn } from "./constants.ts";

export const COMPRESSIONS = ["snappy", "zstd", "gzip", "none"] as const;
export type Compression = (typeof COMPRESSIONS)[number];

/** Both arrays lie in the scope's arena. */
export interface Codec {
  readonly id: number;
  /** Whether the input held exactly `out.length` bytes. */
  decompress(scope: Scope, input: Uint8Array, out: Uint8Array): boolean;
  /** The result is a new array of the scope's. */
  compress(scope: Scope, input: Uint8Array): Uint8Array;
}

const roomFor = (scope: Scope, input: Uint8Array) => scope.allocate(Uint8Array, Math.ceil(input.length * 1.17) + 512);

function fills(out: Uint8Array, bytes: Uint8Array): boolean {
  if (bytes.length === out.length) out.set(bytes);
  return bytes.length === out.length;
}

const none: Codec = {
  id: CODEC.none,
  decompress: (_scope, input, out) => fills(out, input),
  compress: (scope, input) => scope.copy(Uint8Array, input),
};

/** It stores as they are the stretches that would shrink by less than `leastSaving` of their size. */
const snappySaving = (leastSaving: number): Codec => ({
  id: CODEC.snappy,
  decompress: (scope, input, out) =>
    kernelsOf(scope).snappyDecompress(input.byteOffset, input.length, out.byteOffset, out.length) === 1,
  compress(scope, input) {
    const out = roomFor(scope, input);
    const size = kernelsOf(scope).snappyCompress(input.byteOffset, input.length, leastSaving, out.byteOffset);
    return scope.shorten(out, size);
  },
});

/** Packed indices seldom save even that. */
const snappy = snappySaving(1 / 8);

/** For files that are soon read back, or by every thread. Ids and hashes save a third or so, at ten times the cost of a copy. */
export const QUICK_SNAPPY = snappySaving(1 / 2);

const gzip: Codec = {
  id: CODEC.gzip,
  decompress: (_scope, input, out) => runZlib(createGunzip(), input, out) === out.length,
  compress(scope, input) {
    const out = roomFor(scope, input);
    return scope.shorten(out, runZlib(createGzip(), input, out));
  },
};

/** Codecs that are not written, or whose encoder need not be loaded to read them. */
const OTHER_DECOMPRESSORS = new Map<number, Codec["decompress"]>([
  [CODEC.zstd, decompressZstd],
  [CODEC.brotli, (_scope, input, out) => runZlib(createBrotliDecompress(), input, out) === out.length],
  [CODEC.lz4, decompressLz4Block],
  // Early versions of pyarrow put a bare block, or a frame, under Hadoop's number.
  [
    CODEC.hadoopLz4,
    (...page) => decompressHadoopLz4(...page) || decompressLz4Block(...page) || decompressLz4Frame(...page),
  ],
]);

async function zstdCodec(): Promise<Codec> {
  const encode = await loadZstdEncoder();
  return {
    id: CODEC.zstd,
    decompress: decompressZstd,
    compress(scope, input) {
      const out = roomFor(scope, input);
      return scope.shorten(out, encode(input, out));
    },
  };
}

function readyCodec(id: number): Codec {
  const codec = [none, snappy, gzip].find((known) => known.id === id);
  if (!codec)
    throw dataError(
      `It is compressed with ${nameIn(CODEC, id)}, which Millrace cannot read. Write it with snappy or zstd.`,
    );
  return codec;
}

export const loadCodec = async (id: number): Promise<Codec> => (id === CODEC.zstd ? zstdCodec() : readyCodec(id));

export type Decompressor = Pick<Codec, "decompress">;

export function decompressorFor(id: number): Decompressor {
  const decompress = OTHER_DECOMPRESSORS.get(id);
  return decompress ? { decompress } : readyCodec(id);
}
