import { Arena, MemoryError, parseSize, parseValue } from "@millrace/core";
import fc from "fast-check";
import { expect, test } from "vitest";

test("live arrays never overlap, and freeing them all leaves one free range", () => {
  const step = fc.record({ length: fc.nat(5000), free: fc.option(fc.nat()) });
  const property = fc.property(fc.array(step, { maxLength: 100 }), (steps) => {
    const arena = new Arena(new ArrayBuffer(1 << 20));
    const scope = arena.open("test");
    const live = [];
    for (const [mark, { length, free }] of steps.entries()) {
      live.push({ mark, array: scope.allocate(Uint8Array, length).fill(mark) });
      if (free !== null) scope.free(live.splice(free % live.length, 1)[0].array);
    }
    expect(live.every(({ mark, array }) => array.every((byte) => byte === mark))).toBe(true);
    scope.reset();
    expect(arena.freeBytes).toBe(arena.capacity);
    expect(arena.canAllocate(arena.capacity - 64)).toBe(true);
  });
  fc.assert(property, { seed: 1 });
});

test("arrays are known to fit only if each has a free range of its own", () => {
  const arena = new Arena(new ArrayBuffer(1 << 20));
  const scope = arena.open("test");
  const [first] = [400_000, 1000].map((bytes) => scope.allocate(Uint8Array, bytes));
  scope.free(first);
  expect(arena.canAllocate(300_000, 600_000)).toBe(true);
  expect(arena.canAllocate(450_000, 450_000)).toBe(false);
  expect(arena.freeBytes).toBeGreaterThan(1_000_000);
});

test("a refusal says who holds the memory", () => {
  const arena = new Arena(new ArrayBuffer(1 << 20));
  arena.open("the counts of C1").allocate(Uint8Array, 900 * 1024);
  const allocate = () => arena.open("the reader of C2").allocate(Uint8Array, 200 * 1024);
  expect(allocate).toThrow(MemoryError);
  expect(allocate).toThrow(/the reader of C2 needs 200 KiB more.*the counts of C1 holds 900 KiB/);
});

test.each([
  ["256MiB", 2 ** 28],
  ["2 GB", 2e9],
  ["1.5gib", 1.5 * 2 ** 30],
  ["4g", 2 ** 32],
  [1000, 1000],
])("the size %s", (text, bytes) => expect(parseSize(text, "memory")).toBe(bytes));

test.each(["lots", "-1GB", "", "1 parsec"])("%j is not a size", (text) => {
  expect(() => parseSize(text, "memory")).toThrow(/memory is .* not a size/);
});

test.each([
  [{ kind: "int64" }, "9007199254740993", 9007199254740993n],
  [{ kind: "int64" }, 2 ** 53, undefined],
  [{ kind: "uint8" }, 256, undefined],
  [{ kind: "int32" }, 1.5, undefined],
  [{ kind: "date" }, "1970-01-03", 2],
  [{ kind: "date" }, "2023-02-30", undefined],
  [{ kind: "timestamp", unit: "us", utc: true }, "1970-01-01T01:00:00.000001+01:00", 1n],
  [{ kind: "decimal", precision: 5, scale: 2 }, "-1.50", -150n],
])("as %j, %j is %s", (type, given, value) => expect(parseValue(type, given)).toBe(value));

test("a refusal names only the owners that are still open, in whatever order the others closed", () => {
  const arena = new Arena(new ArrayBuffer(1 << 20));
  const scopes = ["a", "b", "c", "d"].map((owner) => arena.open(owner));
  for (const scope of scopes) scope.allocate(Uint8Array, 100 * 1024);
  for (const at of [0, 0, 3]) scopes[at][Symbol.dispose]();
  expect(() => scopes[1].allocate(Uint8Array, 1 << 20)).toThrow(/free; [bc] holds 100 KiB; [bc] holds 100 KiB\)/);
});
