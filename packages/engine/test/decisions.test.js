import { KiB, MiB } from "@millrace/core";
import { expect, test } from "vitest";
import { hashingPays, isPromising } from "../dist/exec/hashing-pays.js";
import { semiJoinPays, TableCache } from "../dist/exec/table-cache.js";
import { bucketGrid } from "../dist/plan/stages/arranging.js";
import { barrierRanges } from "../dist/plan/stages/barriers.js";
import { tablesToShare } from "../dist/plan/stages/sharing.js";
import { splitsBadlyByRows } from "../dist/plan/stages/split-encoding.js";
import { splitScan } from "../dist/plan/stages/split-scan.js";
import { countRanges } from "../dist/plan/stages/statistics.js";

const capacity = (parallelism, arenaBytes = 256 * MiB) => ({ parallelism, arenaBytes, tuning: {} });

test("counts are merged in several ranges only where one column would hold the other threads up", () => {
  const ranges = (bytes, allBytes, threads) => countRanges([{ bytes }], allBytes, capacity(threads));
  expect(ranges(640 * MiB, 640 * MiB, 16)).toBe(16);
  expect(ranges(320 * MiB, 1280 * MiB, 16)).toBe(4);
  expect(ranges(40 * MiB, 1280 * MiB, 16)).toBe(1);
  expect(ranges(640 * MiB, 640 * MiB, 1)).toBe(1);
  expect(ranges(40 * MiB, 40 * MiB, 16)).toBe(3);
  expect(ranges(MiB, MiB, 16)).toBe(1);
});

test("a large table is scanned, and not built, only if the thread has few keys, in few tasks", () => {
  const pays = (rows, taskRows, threadRows, more) => semiJoinPays({ table: { rows }, ...more }, taskRows, threadRows);
  expect(pays(10e6, 1e6, 1e6)).toBe(true);
  expect(pays(10e6, 1e6, 8e6)).toBe(false);
  expect(pays(10e6, 8e6, 1e6)).toBe(false);
  expect(pays(10e6, 100, 100)).toBe(true);
  expect(pays(10e6, 100, 1000)).toBe(false);
  expect(pays(10e6, 100, 100, { hasVersions: true })).toBe(false);
  expect(pays(10_000, 100, 100)).toBe(false);
});

test("a thread that has scanned a table for as long as building takes builds it", () => {
  const [first, second] = ["a", "b"].map((file) => ({ table: { rows: 10e6, parts: [{ file }] }, values: [] }));
  const cache = new TableCache();
  const joins = (...uses) => cache.chooseSemiJoins(uses, 100, 100).length;
  expect([1, 2, 3, 4, 5].map(() => joins(first))).toEqual([1, 1, 1, 0, 0]);
  // Tasks that take turns would each have to build theirs again.
  expect([1, 2, 3, 4].map(() => joins(second) + joins(first))).toEqual([2, 2, 2, 2]);
  expect(joins(second, { ...second })).toBe(0);
});

test("threads share tables that fit the free memory, and are replaced to make room only for very large ones", () => {
  const table = (rows) => ({ rows, shape: { type: { kind: "int32" }, rows, keyBytes: 0, valueTypes: [] } });
  const shared = (rows, freeBytes, mostBytes) =>
    tablesToShare(rows.map(table), { ...capacity(16), sharedRoom: { freeBytes, mostBytes } }).map((each) => each.rows);
  expect(shared([4e6, 1e6], 100 * MiB, 1000 * MiB)).toEqual([4e6, 1e6]);
  expect(shared([4e6, 1e6], 30 * MiB, 1000 * MiB)).toEqual([1e6]);
  expect(shared([20e6, 1e6], 30 * MiB, 1000 * MiB)).toEqual([20e6, 1e6]);
  expect(shared([20e6, 1e6], 30 * MiB, 100 * MiB)).toEqual([1e6]);
  expect(shared([200_000], 100 * MiB, 100 * MiB)).toEqual([]);
});

test("a sort is merged in enough ranges to keep every thread busy, unless it is small", () => {
  expect(barrierRanges(100 * MiB, 8, capacity(8))).toBe(16);
  expect(barrierRanges(1000, 1, capacity(8))).toBe(1);
  expect(barrierRanges(2 ** 40, 100_000, capacity(8))).toBe(256);
});

test("a shuffle has more buckets with more rows or less memory, and whole buckets in each file", () => {
  const ranges = (bytes, arenaBytes) =>
    bucketGrid(bytes, { partitionBy: [], files: 3 }, capacity(2, arenaBytes)).ranges;
  expect(ranges(MiB, 256 * MiB)).toBe(3);
  expect(ranges(2048 * MiB, 256 * MiB)).toBeGreaterThan(2048 / 256);
  expect(ranges(2048 * MiB, 128 * MiB)).toBeGreaterThan(ranges(2048 * MiB, 256 * MiB));
  expect(ranges(2048 * MiB, 256 * MiB) % 3).toBe(0);
});

test("output is encoded by columns if there are fewer files than threads, or row groups are cut in many pieces", () => {
  const part = (start) => [[{ start, rows: MiB }]];
  expect(splitsBadlyByRows([part(0), part(0)], 40, 2)).toBe(false);
  expect(splitsBadlyByRows([part(0), part(0)], 40, 16)).toBe(true);
  expect(splitsBadlyByRows([part(0), part(MiB)], 40, 2)).toBe(false);
  expect(splitsBadlyByRows([part(0), part(MiB), part(2 * MiB)], 40, 2)).toBe(true);
  expect(splitsBadlyByRows([[[{ start: 0, rows: 1000 }]]], 40, 16)).toBe(false);
});

test("many keys that share a measured column are scanned apart, unless it would be fetched again for each", () => {
  const slotOf = (name, id) => {
    const node = { kind: "source", id, name, inputs: [], outputs: [] };
    node.outputs.push({ node, rows: { origin: { kind: "input" } } });
    return node.outputs[0];
  };
  const keysInTasks = (keys, uri) => {
    const target = slotOf("target", 0);
    const requests = Array.from({ length: keys }, (_, at) => ({
      kind: "keyed",
      inputs: [slotOf(`key${at}`, 1 + at), target],
    }));
    const table = { files: [{ ref: { uri }, groupRows: [8 * MiB] }], rowBytes: new Map() };
    return splitScan(requests, table, capacity(2)).map((split) => split.requests.length);
  };
  expect(keysInTasks(5, "/data.parquet")).toEqual([1, 1, 1, 1, 1]);
  expect(keysInTasks(2, "/data.parquet")).toEqual([1, 1]);
  expect(keysInTasks(5, "s3://bucket/data.parquet")).toEqual([5]);
});

test("groups are hashed while each takes in several rows before it is spilled", () => {
  const pays = (half, whole, ...task) =>
    hashingPays({ rows: 64 * KiB, groups: half }, { rows: 128 * KiB, groups: whole }, ...task);
  // These are the counts of rows drawn from 100,000 keys.
  expect(pays(48_000, 73_000, 10e6, 2e6)).toBe(true);
  expect(pays(48_000, 73_000, 10e6, 80_000)).toBe(false);
  expect(pays(48_000, 73_000, 200_000, 2e6)).toBe(false);
  expect(pays(64 * KiB, 128 * KiB, 10e6, 1e9)).toBe(false);
  expect(pays(1000, 1000, 10e6, 2000)).toBe(true);
  // Runs of one key pay however many there are.
  expect(pays(640, 1280, 1e9, 2000)).toBe(true);
});

test("a probe goes on while keys repeat as if they were few enough to hash, for a small part of the task", () => {
  const drawn = (keys, rows) => ({ rows, groups: keys * (1 - Math.exp(-rows / keys)) });
  const goesOn = (keys, rows, ...task) => isPromising(drawn(keys, rows / 2), drawn(keys, rows), ...task);
  expect(goesOn(400_000, 64 * KiB, 10e6, 5e6)).toBe(true);
  expect(goesOn(400_000, 64 * KiB, 10e6, 300_000)).toBe(false);
  expect(goesOn(400_000, 64 * KiB, 1e6, 5e6)).toBe(false);
  expect(goesOn(2e6, 64 * KiB, 10e6, 5e6)).toBe(false);
  expect(goesOn(800_000, 1024 * KiB, 10e6, 5e6)).toBe(false);
  // Each key comes twice in a row, and never again.
  const pairs = (rows) => ({ rows, groups: rows / 2 });
  expect(isPromising(pairs(32 * KiB), pairs(64 * KiB), 10e6, 5e6)).toBe(false);
});
