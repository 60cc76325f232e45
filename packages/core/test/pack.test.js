import { packEvenly, sumOf } from "@millrace/core";
import fc from "fast-check";
import { expect, test } from "vitest";

const lengths = (items, size) => packEvenly(Array(items).fill(1), Number, size).map(({ length }) => length);

test("equal items are shared equally, among as many packs as their size asks for", () => {
  expect(lengths(20, 10)).toEqual([10, 10]);
  expect(lengths(30, 15)).toEqual([15, 15]);
  expect(lengths(128, 2)).toHaveLength(64);
  expect(lengths(41, 20)).toEqual([20, 21]);
  expect(lengths(0, 5)).toEqual([]);
});

test("packs keep the order, and none passes its share by more than one item", () => {
  const property = fc.property(fc.array(fc.nat(100)), fc.integer({ min: 1, max: 500 }), (items, size) => {
    const packs = packEvenly(items, Number, size);
    expect(packs.flat()).toEqual(items);
    for (const pack of packs) expect(sumOf(pack, Number)).toBeLessThanOrEqual(1.1 * size + Math.max(...pack));
  });
  fc.assert(property, { seed: 1 });
});
