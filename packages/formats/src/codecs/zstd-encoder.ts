import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { MiB } from "@millrace/core";

interface ZstdModule {
  readonly HEAPU8: Uint8Array;
  _malloc(size: number): number;
  _free(address: number): void;
  _ZSTD_isError(code: number): number;
  _ZSTD_compress(out: number, capacity: number, input: number, size: number, level: number): number;
}

/** Fills `out`, which must have room, as far as it needs, and returns that length. */
export type ZstdEncoder = (input: Uint8Array, out: Uint8Array) => number;

/** The library works on copies in a heap of its own, which never shrinks. So a larger input becomes several frames. */
const FRAME_BYTES = 2 * MiB;
const LEVEL = 3;

let loading: Promise<ZstdEncoder> | undefined;

async function load(): Promise<ZstdEncoder> {
  const require = createRequire(import.meta.url);
  const entry = require.resolve("@bokuweb/zstd-wasm");
  await (require(entry) as { init(): Promise<void> }).init();
  // The package's own wrappers allocate a new buffer for every call.
  const { Module: zstd } = require(join(dirname(entry), "module.js")) as { Module: ZstdModule };
  function writeFrame(input: Uint8Array, out: Uint8Array): number {
    const room = Math.min(out.length, input.length + (input.length >> 7) + 512);
    const source = zstd._malloc(input.length + room);
    const target = source + input.length;
    zstd.HEAPU8.set(input, source);
    const length = zstd._ZSTD_compress(target, room, source, input.length, LEVEL);
    if (zstd._ZSTD_isError(length)) throw new Error(`The zstd library failed with code ${length}.`);
    out.set(zstd.HEAPU8.subarray(target, target + length));
    zstd._free(source);
    return length;
  }
  return (input, out) => {
    let length = 0;
    for (let at = 0; at === 0 || at < input.length; at += FRAME_BYTES)
      length += writeFrame(input.subarray(at, at + FRAME_BYTES), out.subarray(length));
    return length;
  };
}

export function loadZstdEncoder(): Promise<ZstdEncoder> {
  loading ??= load();
  return loading;
}
