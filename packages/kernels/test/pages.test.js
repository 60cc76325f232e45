import { createArena, kernelsOf } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";

const scope = createArena(8 << 20).open("the test");
const kernels = kernelsOf(scope);
const held = (type, values) => scope.copy(type, type.from(values));

function check(arbitraries, predicate) {
  const property = fc.property(...arbitraries, (...values) => {
    scope.allocate(Uint8Array, 1 << 18).fill(0xff);
    scope.reset();
    predicate(...values);
  });
  fc.assert(property, { seed: 9, numRuns: 300 });
}

const varint = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...varint(value >> 7)]);
const repeatedLevels = fc
  .tuple(fc.oneof(fc.nat(70), fc.nat(300)), fc.nat(1))
  .map(([count, level]) => ({ bytes: [...varint(2 * count), level], levels: new Array(count).fill(level) }));
const packedLevels = fc.array(fc.nat(255), { maxLength: 20, size: "max" }).map((bytes) => ({
  bytes: [2 * bytes.length + 1, ...bytes],
  levels: bytes.flatMap((byte) => Array.from({ length: 8 }, (_, bit) => (byte >> bit) & 1)),
}));
const levelRuns = fc.array(fc.oneof(repeatedLevels, packedLevels), { maxLength: 30, size: "max" });

function openLevels(runs) {
  const bytes = held(
    Uint8Array,
    runs.flatMap(({ bytes }) => bytes),
  );
  const state = scope.allocate(Uint32Array, 8).byteOffset;
  kernels.openHybrid(state, bytes.byteOffset, bytes.length, 1);
  return state;
}

test("pages of levels follow each other in a bitmap of the missing rows", () =>
  check([fc.array(fc.tuple(levelRuns, fc.nat(7)), { maxLength: 4 })], (pages) => {
    const bitmap = scope.allocate(Uint8Array, 8192).byteOffset;
    const all = [];
    for (const [runs, padding] of pages) {
      const stored = runs.flatMap(({ levels }) => levels);
      expect(kernels.decodeMissingBits(openLevels(runs), stored.length + 1, bitmap, all.length)).toBe(-1);
      const levels = stored.slice(padding).map((_, row) => stored[row]);
      const present = kernels.decodeMissingBits(openLevels(runs), levels.length, bitmap, all.length);
      expect(present).toBe(levels.filter(Boolean).length);
      all.push(...levels);
    }
    const valid = scope.allocate(Uint8Array, all.length);
    kernels.flagBits(bitmap, 0, all.length, 0, valid.byteOffset);
    expect(valid.join("")).toBe(all.join(""));
  }));

test("entries are marked as used, in whatever order rows come to them", () =>
  check([fc.integer({ min: 1, max: 3000 }), fc.nat(), fc.boolean(), fc.nat(5000)], (entries, seed, isInOrder, rows) => {
    const drawn = fc.sample(fc.noBias(fc.nat(entries - 1)), { seed, numRuns: rows + 1 });
    const indices = held(Int32Array, isInOrder ? drawn.map((index, row) => index % (1 + (row >> 2))) : drawn);
    const used = scope.zeros(Uint8Array, entries + 16);
    for (const part of [indices.subarray(0, rows >> 1), indices.subarray(rows >> 1)])
      kernels.markUsed(part.byteOffset, part.length, used.byteOffset, entries);
    expect([...used.keys()].filter((entry) => used[entry])).toEqual([...new Set(indices)].sort((a, b) => a - b));
  }));

const stretch = fc.tuple(fc.nat(20), fc.nat(90), fc.constantFrom(1000, 5, 1));

test("byte arrays of one length and of many are decoded, in place or not, and a page that is cut short is refused", () =>
  check([fc.array(stretch, { minLength: 1, maxLength: 3 }), fc.boolean(), fc.nat()], (stretches, isInPlace, cut) => {
    const values = stretches.flatMap(([length, count, every]) =>
      Array.from({ length: count }, (_, row) =>
        (row + 1) % every ? Array.from({ length }, (_, at) => row + at) : null,
      ),
    );
    const stored = values.flatMap((value) => (value ? [value.length, 0, 0, 0, ...value] : []));
    const valid = values.includes(null) ? held(Uint8Array, values.map(Boolean)).byteOffset : 0;
    const offsets = scope.zeros(Int32Array, values.length + 1);
    const decode = (size) => {
      const page = held(Uint8Array, stored);
      const target = isInPlace ? page : scope.allocate(Uint8Array, size);
      const places = [offsets.byteOffset, target.byteOffset];
      return [kernels.decodeByteArrays(page.byteOffset, size, valid, values.length, ...places), target];
    };
    const [consumed, bytes] = decode(stored.length);
    expect(consumed).toBe(stored.length);
    expect(values.map((_, row) => bytes.subarray(offsets[row], offsets[row + 1]).join())).toEqual(
      values.map((value) => value?.join() ?? ""),
    );
    if (stored.length > 0) expect(decode(cut % stored.length)[0]).toBe(-1);
  }));
