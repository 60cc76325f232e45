import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { afterEach, expect, test } from "vitest";
import { readAheadPool } from "../dist/remote/blocks.js";
import { ReadAheadReader } from "../dist/remote/read-ahead.js";
import { KiB, MiB, noise } from "./support.js";

const OBJECT = noise(24 * MiB);

/** A reader of OBJECT, and the sizes of its requests. */
function open(ranges, fail = () => false) {
  const requests = [];
  const reader = new ReadAheadReader({ uri: "test", size: OBJECT.length, version: "1" }, async (destinations) => {
    const last = destinations.at(-1);
    const number = requests.push(last.offset + last.bytes.length - destinations[0].offset);
    await nextTurn();
    if (fail(number)) throw new Error("refused");
    for (const { offset, bytes } of destinations) bytes.set(OBJECT.subarray(offset, offset + bytes.length));
  });
  reader.expect(ranges);
  const check = async (offset, length) => {
    const target = Buffer.alloc(length);
    await reader.read(target, offset);
    expect(target.equals(OBJECT.subarray(offset, offset + length))).toBe(true);
  };
  return { reader, requests, check, fetched: () => requests.reduce((sum, bytes) => sum + bytes, 0) };
}

const evenRanges = (count, length, stride = length) =>
  Array.from({ length: count }, (_, n) => ({ offset: n * stride, length }));

afterEach(async () => {
  await nextTurn();
  expect(readAheadPool.availableBytes, "every block is back").toBe(readAheadPool.capacity);
});

test("joins near ranges into one request, and fetches nothing between far ones", async () => {
  for (const [stride, count, bytes] of [
    [11 * KiB, 1, 439 * KiB],
    [100 * KiB, 40, 400 * KiB],
  ]) {
    const ranges = evenRanges(40, 10 * KiB, stride);
    const { reader, requests, check, fetched } = open(ranges);
    for (const { offset, length } of ranges) await check(offset, length);
    await reader.close();
    expect([requests.length, fetched()]).toEqual([count, bytes]);
  }
});

test("serves small reads of a long range from few requests", async () => {
  const { reader, requests, check, fetched } = open([{ offset: 0, length: 20 * MiB }]);
  for (let offset = 0; offset < 20 * MiB; offset += 64 * KiB) await check(offset, 64 * KiB);
  await reader.close();
  expect(fetched()).toBe(20 * MiB);
  expect(requests.length).toBeLessThan(13);
});

test("fetches each byte once when more columns are read in turn than the pool can hold", async () => {
  const ranges = evenRanges(40, 600 * KiB);
  const { reader, requests, check, fetched } = open(ranges);
  for (let done = 0; done < 600 * KiB; done += 20 * KiB)
    for (const { offset } of ranges) await check(offset + done, 20 * KiB);
  await reader.close();
  expect(fetched()).toBe(40 * 600 * KiB);
  expect(requests.length).toBeLessThan((40 * 30) / 2);
});

test("does not fetch the pages that a reader passes over", async () => {
  const { reader, check, fetched } = open([{ offset: 0, length: 24 * MiB }]);
  for (let offset = 0; offset < 24 * MiB; offset += MiB) await check(offset, KiB);
  await reader.close();
  expect(fetched()).toBeLessThan(5 * MiB);
});

test("reports a failed fetch ahead to the read that needs it", async () => {
  const { reader, check } = open(evenRanges(2, KiB, MiB), (number) => number === 2);
  await check(0, KiB);
  await expect(check(MiB, KiB)).rejects.toThrow("refused");
  await reader.close();
});

test("gives the right bytes whatever is announced, and in whatever order they are read", async () => {
  const range = fc.record({ offset: fc.nat(40).map((n) => n * 20_000), length: fc.nat(15).map((n) => n * 10_000) });
  const step = fc.record({
    announce: fc.option(fc.array(range), { freq: 2 }),
    reads: fc.array(range, { maxLength: 3 }),
  });
  const property = fc.asyncProperty(fc.array(range), fc.array(step), async (ranges, steps) => {
    const { reader, check } = open(ranges);
    for (const { announce, reads } of steps) {
      const reading = Promise.all(reads.map(({ offset, length }) => check(offset, length)));
      if (announce) reader.expect(announce);
      await reading;
    }
    await reader.close();
  });
  await fc.assert(property, { seed: 4, numRuns: 300 });
});
