import { createHash } from "node:crypto";
import { bytesOf, FLOAT32, FLOAT64, INT32, INT64, MiB, STRING, valuesOf, vectorOf } from "@millrace/core";
import { createArena, slice } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Block, encodeBlock, narrowedBlock } from "../dist/exchange/blocks.js";

const arena = createArena(256 * MiB);
const openScope = () => arena.open("test");
const rowsOf = (length, valueAt) => Array.from({ length }, (_, row) => valueAt(row));

function throughBlock(scope, columns) {
  const { pieces, savedBytes } = narrowedBlock(scope, columns);
  const stored = Buffer.concat(pieces);
  const reading = scope.fork();
  const types = columns.map(({ type }) => type);
  const block = new Block(reading, reading.copy(Uint8Array, stored), types);
  const read = block.slice(scope, 0, block.rows);
  const bytes = read.map(({ values }) => values && Buffer.from(bytesOf(values)));
  return { values: read.map(valuesOf), bytes, storedBytes: stored.length, savedBytes, heldBytes: reading.bytes };
}

test("words come back bit for bit, whichever of their bytes vary, and in whichever row", () => {
  const words = fc.record({
    type: fc.constantFrom(INT32, INT64, FLOAT32, FLOAT64),
    length: fc.integer({ min: 1020, max: 1100 }),
    shared: fc.uint8Array({ minLength: 8, maxLength: 8 }),
    varying: fc.nat(255),
    odd: fc.record({ row: fc.oneof(fc.integer({ min: -5, max: 4 }), fc.nat(1019)), byte: fc.nat(8) }),
  });
  const check = ({ type, length, shared, varying, odd }) => {
    const scope = openScope();
    const column = vectorOf(scope, type, new Array(length).fill(type === INT64 ? 0n : 0));
    const [bytes, width] = [bytesOf(column.values), column.values.BYTES_PER_ELEMENT];
    for (let at = 0; at < bytes.length; at++) bytes[at] = (varying >> (at % width)) & 1 ? at * 37 : shared[at % width];
    if (odd.byte < width) bytes[((odd.row + length) % length) * width + odd.byte] ^= 0x55;
    expect(throughBlock(scope, [column]).bytes[0].equals(bytes)).toBe(true);
  };
  fc.assert(fc.property(words, check), { seed: 1, numRuns: 600 });
});

test("strings, lists and structs come back, from any first row", () => {
  const list = { kind: "list", element: INT64 };
  const struct = { kind: "struct", fields: [STRING, INT32].map((type, at) => ({ name: `${at}`, type })) };
  const check = (start, length, longest) => {
    const scope = openScope();
    const end = start + length;
    const text = (row) => "x".repeat(row === end - 1 ? longest : row % 3);
    const columns = [
      [STRING, text],
      [STRING, () => "same"],
      [list, (row) => (row % 7 ? rowsOf(row % 4, (at) => BigInt(row + at)) : null)],
      [struct, (row) => (row % 5 ? { 0: text(row), 1: row % 11 ? -row : null } : null)],
    ].map(([type, valueAt]) => slice(scope, vectorOf(scope, type, rowsOf(end, valueAt)), start, end));
    expect(throughBlock(scope, columns).values).toEqual(columns.map(valuesOf));
  };
  const lengths = [fc.nat(9), fc.integer({ min: 1018, max: 1030 }), fc.constantFrom(0, 255, 256, 70_000)];
  fc.assert(fc.property(...lengths, check), { seed: 1, numRuns: 40 });
});

test.each([
  ["ids below 65,536", INT64, (row) => BigInt((row * 7919) % 65_536), 2],
  ["counts", FLOAT64, (row) => 1 + (row % 20), 2],
  ["one value", INT32, () => 7, 0],
  ["the lengths of strings", STRING, (row) => "x".repeat(row % 2), 1.5],
  ["hashes", INT32, (row) => Math.imul(row, 0x9e3779b1), 4],
])(
  "%s take the bytes that they need in scratch, and no more than their own once read",
  (_, type, valueAt, rowBytes) => {
    const scope = openScope();
    const column = vectorOf(scope, type, rowsOf(10_000, valueAt));
    const { storedBytes, savedBytes, heldBytes } = throughBlock(scope, [column]);
    const plainBytes = Buffer.concat(encodeBlock(scope, [column])).length;
    expect(storedBytes / 10_000).toBeCloseTo(rowBytes, 1);
    expect(Math.abs(storedBytes + savedBytes - plainBytes)).toBeLessThanOrEqual(16);
    expect(heldBytes).toBeLessThan(plainBytes + 200);
  },
);

test("the bytes by which saved workflows know rows in memory stay as they were released", () => {
  const scope = openScope();
  const columns = [
    vectorOf(scope, INT64, rowsOf(3001, BigInt)),
    vectorOf(
      scope,
      STRING,
      rowsOf(3001, (row) => (row % 3 ? `${row}` : null)),
    ),
    vectorOf(
      scope,
      { kind: "list", element: INT32 },
      rowsOf(3001, (row) => [row, 1].slice(row % 3)),
    ),
  ];
  expect(
    createHash("sha256")
      .update(Buffer.concat(encodeBlock(scope, columns)))
      .digest("hex"),
  ).toBe("6b31fe7a2000efcb4c619b359e01f6c275c130351c4b95e0f790ba8ed3781e8c");
});
