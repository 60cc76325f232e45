import { Dictionary, dictionaryVector, valuesOf, vectorOf } from "@millrace/core";
import { createArena } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ByteBuffer } from "../dist/byte-buffer.js";
import { DictionaryEncoder } from "../dist/parquet/dictionary-encoder.js";
import { DistinctValues } from "../dist/parquet/distinct-values.js";

const arena = createArena(2 ** 25);
const SPELLINGS = { int32: (number) => number, int64: BigInt, float64: (number) => number / 2, string: String };

// Small numbers are numbered through an array, larger ones checked in a bitmap, and the rest hashed.
const number = fc.oneof(fc.nat(40), fc.nat(100_000), fc.integer({ min: -3, max: 2 ** 31 - 1 }));
const entries = fc.oneof(
  fc.uniqueArray(fc.nat(100_000), { minLength: 1, maxLength: 70, size: "max" }),
  fc.uniqueArray(fc.nat(9), { minLength: 1 }),
  // As a file that lacks the column gives.
  fc.constant([null]),
  fc.array(fc.option(number), { minLength: 1, maxLength: 70 }),
);
const batch = fc.record({ usesAll: fc.boolean(), isPlain: fc.boolean(), picks: fc.array(fc.nat(), { minLength: 1 }) });
const dictionaries = fc.array(fc.tuple(entries, fc.array(batch, { minLength: 1, maxLength: 3 })), {
  minLength: 1,
  maxLength: 5,
});

test.each(Object.keys(SPELLINGS))("a chunk of %s has each value that its rows use, once, and no other", (kind) => {
  const property = fc.property(dictionaries, (given) => {
    const scope = arena.open("the test");
    const encoder = new DictionaryEncoder(new DistinctValues(arena, "the test", { kind }, 2 ** 20));
    const [indices, present] = [new ByteBuffer(scope), []];
    for (const [numbers, batches] of given) {
      const values = numbers.map((each) => (each === null ? null : SPELLINGS[kind](each)));
      const dictionary = new Dictionary(vectorOf(scope, { kind }, values), scope);
      for (const { usesAll, isPlain, picks } of batches) {
        const rows = [...(usesAll ? values.keys() : []), ...picks.map((pick) => pick % values.length)];
        const spelt = rows.map((row) => values[row]);
        const vector = isPlain
          ? vectorOf(scope, { kind }, spelt)
          : dictionaryVector(scope.copy(Int32Array, Int32Array.from(rows)), dictionary);
        const valid = encoder.encode(scope, vector, indices);
        expect(spelt.map((_, row) => valid?.[row] !== 0)).toEqual(spelt.map((value) => value !== null));
        present.push(...spelt.filter((value) => value !== null));
      }
    }
    const written = valuesOf(encoder.distinct.values(scope));
    expect(Array.from(scope.copy(Int32Array, indices.bytes()), (index) => written[index])).toEqual(present);
    expect(written).toHaveLength(new Set(present).size);
    for (const held of [encoder, scope]) held[Symbol.dispose]();
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("chunks that are written from one dictionary leave nothing behind with it", () => {
  const [held, scope] = [arena.open("the dictionary"), arena.open("the test")];
  const dictionary = new Dictionary(vectorOf(held, { kind: "string" }, ["a", "b", "c"]), held);
  const before = arena.freeBytes;
  for (let chunk = 0; chunk < 3; chunk++) {
    const encoder = new DictionaryEncoder(new DistinctValues(arena, "the test", { kind: "string" }, 2 ** 20));
    encoder.encode(
      scope,
      dictionaryVector(scope.copy(Int32Array, Int32Array.of(2, 0)), dictionary),
      new ByteBuffer(scope),
    );
    encoder[Symbol.dispose]();
    scope.reset();
  }
  expect(arena.freeBytes).toBe(before);
});
