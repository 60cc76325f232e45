import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { MillraceError } from "@millrace/core";

interface ZstdModule {
  readonly HEAPU8: Uint8Array;
  _malloc(size: number): number;
  _free(address: number): void;
  _ZSTD_isError(code: number): number;
  _ZSTD_decompress(out: number, capacity: number, input: number, size: number): number;
  _ZSTD_compress(out: number, capacity: number, input: number, size: number, level: number): number;
}

/** Each fills `out` as far as it needs, and returns that length; -1 if the input is damaged or does not fit. */
export interface Zstd {
  decompress(input: Uint8Array, out: Uint8Array): number;
  compress(input: Uint8Array, out: Uint8Array): number;
}

let loading: Promise<Zstd> | undefined;

async function load(): Promise<Zstd> {
  const require = createRequire(import.meta.url);
  const entry = require.resolve("@bokuweb/zstd-wasm");
  await (require(entry) as { init(): Promise<void> }).init();
  // The package's own wrappers allocate whatever size a frame claims, and a new buffer for every call.
  const { Module: zstd } = require(join(dirname(entry), "module.js")) as { Module: ZstdModule };
  const run = (input: Uint8Array, out: Uint8Array, call: (target: number, source: number) => number) => {
    const source = zstd._malloc(input.length + out.length + 1);
    if (source === 0) throw new MillraceError("memory", "A page is too large for the zstd codec.");
    const target = source + input.length;
    zstd.HEAPU8.set(input, source);
    const length = call(target, source);
    const failed = zstd._ZSTD_isError(length);
    if (!failed) out.set(zstd.HEAPU8.subarray(target, target + length));
    zstd._free(source);
    return failed ? -1 : length;
  };
  return {
    decompress: (input, out) =>
      run(input, out, (target, source) => zstd._ZSTD_decompress(target, out.length, source, input.length)),
    compress: (input, out) =>
      run(input, out, (target, source) => zstd._ZSTD_compress(target, out.length, source, input.length, 3)),
  };
}

export function loadZstd(): Promise<Zstd> {
  loading ??= load();
  return loading;
}
