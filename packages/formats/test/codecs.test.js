import { brotliCompressSync, gunzipSync, gzipSync } from "node:zlib";
import { compress, decompress, init } from "@bokuweb/zstd-wasm";
import { createArena } from "@millrace/kernels";
import { expect, test } from "vitest";
import { streamZstd } from "../dist/codecs/zstd-decoder.js";
import { CODEC, loadCodec, loadDecompressor } from "../dist/index.js";

await init();
const arena = createArena(64 << 20);
let seed = 1;
const random = (below) => {
  seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
  return Math.floor((seed / 2 ** 32) * below);
};
const filled = (type, length, make) => Buffer.from(type.from({ length }, (_, at) => make(at)).buffer);

const KINDS = {
  constant: (length) => Buffer.alloc(length, 7),
  noise: (length) => filled(Uint8Array, length, () => random(256)),
  skewed: (length) => filled(Uint8Array, length, () => random(1 + random(1 + random(200)))),
  digits: (length) => filled(Uint8Array, length, () => random(10)),
  counters: (length) => filled(Uint32Array, length >> 2, (at) => (at % 2 ? 0 : at + random(3))),
  periods: (length) => filled(Uint8Array, length, (at) => at % (1 + ((at >> 9) % 20))),
  words: (length) => Buffer.from(Array.from({ length: length >> 3 }, () => random(1 + random(9000)) ** 2).join(" ")),
};

async function decoded(id, packed, length) {
  const codec = await loadDecompressor(id);
  const scope = arena.open("the test");
  const out = scope.allocate(Uint8Array, length);
  const result = codec.decompress(scope, scope.copy(Uint8Array, packed), out) ? Buffer.from(out) : undefined;
  scope[Symbol.dispose]();
  return result;
}

test.each(Object.keys(KINDS))("zstd: reads what the reference library makes of %s", async (kind) => {
  for (const length of [0, 1, 40, 300, 5000, 400_000]) {
    const bytes = KINDS[kind](length);
    for (const level of [-5, 1, 3, 9, 16]) {
      const result = await decoded(CODEC.zstd, compress(bytes, level), bytes.length);
      expect(result?.equals(bytes), `${length} bytes at level ${level}`).toBe(true);
    }
  }
});

test("zstd: verifies a frame's checksum", async () => {
  // printf 'The quick brown fox jumps over the lazy dog, twice.' | zstd
  const text = "The quick brown fox jumps over the lazy dog, twice.";
  const frame = Buffer.from(
    "28b52ffd045899010054686520717569636b2062726f776e20666f78206a756d7073206f76657220746865206c617a7920646f672c2074776963652e65b94c8c",
    "hex",
  );
  expect(String(await decoded(CODEC.zstd, frame, text.length))).toBe(text);
  frame[20] ^= 1;
  expect(await decoded(CODEC.zstd, frame, text.length)).toBeUndefined();
});

test("zstd: damage never makes it write outside its output", async () => {
  const codec = await loadDecompressor(CODEC.zstd);
  for (const make of Object.values(KINDS)) {
    const bytes = make(3000);
    const packed = compress(bytes, 9);
    for (let round = 0; round < 1500; round++) {
      const scope = arena.open("the test");
      const input = scope.copy(Uint8Array, packed);
      input[random(round % 2 ? packed.length : Math.min(80, packed.length))] = random(256);
      const [out, after] = [scope.allocate(Uint8Array, bytes.length), scope.zeros(Uint8Array, 4096)];
      codec.decompress(scope, input, out);
      if (after.some(Boolean)) expect.unreachable();
      scope[Symbol.dispose]();
    }
    expect((await decoded(CODEC.zstd, packed, bytes.length)).equals(bytes)).toBe(true);
  }
});

test("zstd: streams several frames through a window that slides", async () => {
  const [long, short] = [Buffer.concat(Array(20).fill(KINDS.words(300_000))), KINDS.digits(100)];
  const skippable = Buffer.from("532a4d1803000000010203", "hex");
  let rest = Buffer.concat([compress(long, 1), skippable, compress(short, 3)]);
  async function read(target) {
    const length = rest.copy(target);
    rest = rest.subarray(length);
    return length;
  }
  const pieces = [];
  for await (const piece of streamZstd(createArena(4 << 20).open("the test"), read)) pieces.push(Buffer.from(piece));
  expect(Buffer.concat(pieces).equals(Buffer.concat([long, short]))).toBe(true);
});

test.each([
  ["gzip", (bytes) => Buffer.concat([gzipSync(bytes.subarray(0, 99)), gzipSync(bytes.subarray(99))])],
  ["brotli", brotliCompressSync],
  ["zstd", (bytes) => compress(bytes, 3)],
])("%s: a page must be whole, and of the size that it claims", async (name, pack) => {
  const bytes = KINDS.words(20_000);
  const packed = pack(bytes);
  expect((await decoded(CODEC[name], packed, bytes.length)).equals(bytes)).toBe(true);
  for (const wrong of [0, bytes.length - 1, bytes.length + 1])
    expect(await decoded(CODEC[name], packed, wrong)).toBeUndefined();
  expect(await decoded(CODEC[name], packed.subarray(0, -1), bytes.length)).toBeUndefined();
});

test.each([
  ["gzip", gunzipSync],
  ["zstd", (packed) => decompress(packed, { defaultHeapSize: 8 << 20 })],
])("%s: the reference library reads what is written", async (name, unpack) => {
  const scope = arena.open("the test");
  const bytes = KINDS.noise(300_000);
  const packed = (await loadCodec(CODEC[name])).compress(scope, scope.copy(Uint8Array, bytes));
  expect(bytes.equals(unpack(packed))).toBe(true);
  scope[Symbol.dispose]();
});
