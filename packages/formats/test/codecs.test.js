import { PassThrough } from "node:stream";
import { brotliCompressSync, gunzipSync, gzipSync } from "node:zlib";
import { compress, decompress, init } from "@bokuweb/zstd-wasm";
import { createArena, kernelsOf } from "@millrace/kernels";
import { expect, test } from "vitest";
import { runZlib } from "../dist/codecs/zlib.js";
import { streamZstd } from "../dist/codecs/zstd-decoder.js";
import { CODEC, decompressorFor, loadCodec, QUICK_SNAPPY } from "../dist/index.js";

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
  times: (length) =>
    filled(BigInt64Array, length >> 3, (at) => 2n ** 50n + BigInt(at * 2 ** (4 + ((at >> 9) % 29)) + random(16))),
  periods: (length) => filled(Uint8Array, length, (at) => at % (1 + ((at >> 9) % 20))),
  words: (length) => Buffer.from(Array.from({ length: length >> 3 }, () => random(1 + random(9000)) ** 2).join(" ")),
};

async function decoded(id, packed, length) {
  const codec = decompressorFor(id);
  const scope = arena.open("the test");
  const out = scope.allocate(Uint8Array, length);
  const result = codec.decompress(scope, scope.copy(Uint8Array, packed), out) ? Buffer.from(out) : undefined;
  scope[Symbol.dispose]();
  return result;
}

async function streamed(packed, arenaBytes = 8 << 20) {
  let rest = packed;
  async function read(target) {
    const length = rest.copy(target);
    rest = rest.subarray(length);
    return length;
  }
  const pieces = [];
  for await (const piece of streamZstd(createArena(arenaBytes).open("the test"), read)) pieces.push(Buffer.from(piece));
  return Buffer.concat(pieces);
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

test.each(Object.keys(KINDS))("Snappy: reads back what it makes of %s", async (kind) => {
  for (const codec of [await loadCodec(CODEC.snappy), QUICK_SNAPPY]) {
    for (const length of [0, 40, 5000, 200_000]) {
      const bytes = KINDS[kind](length);
      const scope = arena.open("the test");
      const packed = Buffer.from(codec.compress(scope, scope.copy(Uint8Array, bytes)));
      scope[Symbol.dispose]();
      expect((await decoded(CODEC.snappy, packed, bytes.length))?.equals(bytes), `${length} bytes`).toBe(true);
    }
  }
});

/** A Snappy stream of random elements of every kind, and the bytes that they stand for. */
function snappyElements(count) {
  const [packed, bytes] = [[], []];
  for (let element = 0; element < count; element++) {
    const kind = bytes.length === 0 ? 0 : random(4);
    const length = kind === 1 ? 4 + random(8) : 1 + random([4, 20, kind === 0 ? 200 : 64][random(3)]);
    const distance = 1 + random(Math.min(bytes.length, [20, 100, 2047][random(3)]));
    if (kind === 0) packed.push(...(length > 60 ? [60 << 2, length - 1] : [(length - 1) << 2]));
    else if (kind === 1) packed.push(1 | ((length - 4) << 2) | ((distance >> 8) << 5), distance & 255);
    else packed.push(kind | ((length - 1) << 2), distance & 255, distance >> 8, ...(kind === 3 ? [0, 0] : []));
    for (let at = 0; at < length; at++) bytes.push(kind === 0 ? random(256) : bytes.at(-distance));
    if (kind === 0) packed.push(...bytes.slice(-length));
  }
  const size = [0, 7, 14].map((shift) => ((bytes.length >> shift) & 127) | (shift < 14 ? 128 : 0));
  return { packed: Buffer.from([...size, ...packed]), bytes: Buffer.from(bytes) };
}

test("Snappy: reads elements of every kind in any order", async () => {
  for (let round = 0; round < 200; round++) {
    const { packed, bytes } = snappyElements(1 + random(1500));
    expect((await decoded(CODEC.snappy, packed, bytes.length))?.equals(bytes), `round ${round}`).toBe(true);
  }
});

test("Snappy: a damaged stream writes nothing beyond its output and the slack after it", () => {
  const scope = arena.open("the test");
  for (let round = 0; round < 500; round++) {
    const { packed, bytes } = snappyElements(300);
    for (let flips = 0; flips < 20; flips++) packed[3 + random(packed.length - 3)] = random(2) ? 254 : random(256);
    const guarded = scope.allocate(Uint8Array, bytes.length + 20_000).fill(0xa5);
    const out = guarded.subarray(64, 64 + bytes.length);
    decompressorFor(CODEC.snappy).decompress(scope, scope.copy(Uint8Array, packed), out);
    const around = Buffer.concat([guarded.subarray(0, 64), guarded.subarray(128 + bytes.length)]);
    expect(around.equals(Buffer.alloc(around.length, 0xa5)), `round ${round}`).toBe(true);
    scope.reset();
  }
  scope[Symbol.dispose]();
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

/** A raw block for each of the sizes, in a frame that ends with `checksum`. */
function rawFrame(bytes, sizes, checksum) {
  let start = 0;
  const blocks = sizes.flatMap((size, at) => {
    const header = Buffer.alloc(3);
    header.writeUIntLE(8 * size + Number(at === sizes.length - 1), 0, 3);
    start += size;
    return [header, bytes.subarray(start - size, start)];
  });
  return Buffer.concat([Buffer.from("28b52ffd0458", "hex"), ...blocks, Buffer.from(checksum, "hex")]);
}

test.each([[[1003]], [[1, 30, 1, 32, 0, 33, 5, 901]], [Array(59).fill(17)]])(
  "zstd: verifies a stream's checksum, wherever its blocks end: %#",
  async (sizes) => {
    const bytes = filled(Uint8Array, 1003, (at) => at % 251);
    // The last four bytes of what the zstd command makes of them.
    const frame = rawFrame(bytes, sizes, "10bf8378");
    expect(await streamed(Buffer.concat([frame, frame]))).toEqual(Buffer.concat([bytes, bytes]));
    await expect(streamed(frame.subarray(0, -1))).rejects.toThrow("ends early");
    frame[frame.length - 9] ^= 1;
    await expect(streamed(frame)).rejects.toThrow("does not match its checksum");
  },
);

test("zstd: whatever the damage, it neither changes nor depends on the bytes around its buffers", async () => {
  const codec = decompressorFor(CODEC.zstd);
  const [MARGIN, SLACK] = [512, 16];
  const small = createArena(1 << 20);
  const memory = Buffer.from(small.buffer);
  const isAll = (bytes, filler) => bytes.equals(Buffer.alloc(bytes.length, filler));
  function attempt(packed, length, filler) {
    const scope = small.open("the test");
    const room = scope.allocate(Uint8Array, packed.length + length + 3 * MARGIN).byteOffset;
    const [inputAt, outAt] = [room + MARGIN, room + 2 * MARGIN + packed.length];
    // The decoder's own state, and its checksum's, are the next things to be allocated.
    const { zstdStateBytes, xxhashStateBytes } = kernelsOf(scope);
    const states = [zstdStateBytes(length), xxhashStateBytes()].map((size) => scope.allocate(Uint8Array, size));
    const stateEnds = states.map((state) => state.byteOffset + state.length);
    for (const state of states) scope.free(state);
    memory.fill(filler, room, stateEnds[1] + MARGIN).set(packed, inputAt);
    const [input, out] = [memory.subarray(inputAt, inputAt + packed.length), memory.subarray(outAt, outAt + length)];
    const result = codec.decompress(scope, input, out) ? Buffer.from(out) : undefined;
    const margins = [room, outAt - MARGIN, stateEnds[1]].map((start) => memory.subarray(start, start + MARGIN));
    // Like every kernel, it may overrun into the slack that follows each array.
    margins.push(memory.subarray(outAt + length + SLACK, outAt + length + MARGIN));
    margins.push(memory.subarray(stateEnds[0] + SLACK, states[1].byteOffset));
    const changed = margins.findIndex((margin) => !isAll(margin, filler));
    if (changed >= 0 || !input.equals(packed)) expect.unreachable(`margin ${changed}: ${packed.toString("hex")}`);
    scope[Symbol.dispose]();
    return result;
  }
  for (const make of Object.values(KINDS)) {
    const bytes = make(3000);
    const packed = compress(bytes, 9);
    for (let round = 0; round < 1500; round++) {
      const damaged = Buffer.from(packed);
      for (let left = 1 + random(3); left > 0; left--)
        damaged[random(round % 2 ? packed.length : Math.min(80, packed.length))] = random(256);
      const [one, other] = [0, 0xa5].map((filler) => attempt(damaged, bytes.length, filler));
      if (one && other ? !one.equals(other) : one !== other) expect.unreachable(damaged.toString("hex"));
    }
    expect(attempt(packed, bytes.length, 0xff).equals(bytes)).toBe(true);
  }
});

test("zstd: streams several frames through a window that slides", async () => {
  const [long, short] = [Buffer.concat(Array(20).fill(KINDS.words(300_000))), KINDS.digits(100)];
  const skippable = Buffer.from("532a4d1803000000010203", "hex");
  const packed = Buffer.concat([compress(long, 1), skippable, compress(short, 3)]);
  expect((await streamed(packed, 4 << 20)).equals(Buffer.concat([long, short]))).toBe(true);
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

test("a Node whose zlib streams have changed is named, and the page is not taken for damaged", () => {
  expect(() => runZlib(new PassThrough(), gzipSync("a"), new Uint8Array(1))).toThrow(/gzip or Brotli pages on Node/);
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
