import { createArena, kernelsOf } from "@millrace/kernels";
import { expect, test } from "vitest";

const scope = createArena(1 << 20).open("test");
const word = (value) => BigInt.asUintN(64, value);

function mix(value) {
  const first = word((value ^ (value >> 30n)) * 0xbf58476d1ce4e5b9n);
  const second = word((first ^ (first >> 27n)) * 0x94d049bb133111ebn);
  return second ^ (second >> 31n);
}

/** The definition, one row at a time. Users' shuffles and splits must never change. */
function positionOf(seed, purpose, total, row) {
  const key = mix(word(mix(word(BigInt(seed) + 0x9e3779b97f4a7c15n)) + BigInt(purpose)));
  const bits = Math.max((total - 1).toString(2).length, 6);
  const lowBits = bits >> 1;
  let [low, high] = [BigInt.asUintN(lowBits, BigInt(row)), BigInt(row) >> BigInt(lowBits)];
  for (;;) {
    for (let round = 0n; round < 8n; round += 2n) {
      high = BigInt.asUintN(bits - lowBits, high + mix(key ^ (low | (round << 56n))));
      low = BigInt.asUintN(lowBits, low + mix(key ^ (high | ((round + 1n) << 56n))));
    }
    const position = Number((high << BigInt(lowBits)) | low);
    if (position < total) return position;
  }
}

test.each([
  [1, 0, 1],
  [3, 0, 3],
  [1025, 0, 1025],
  [4096, 7, 513],
  [2 ** 40 + 5, 2 ** 40 - 1100, 1105],
])("of %d rows, those from %d on go where the definition puts them", (total, first, rows) => {
  const positions = scope.allocate(Float64Array, rows);
  kernelsOf(scope).permutePositions(7, 2, total, first, rows, positions.byteOffset);
  expect([...positions]).toEqual(Array.from({ length: rows }, (_, row) => positionOf(7, 2, total, first + row)));
});
