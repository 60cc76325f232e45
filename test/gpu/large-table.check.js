// A table far larger than the 128 MiB that WebGPU binds by default. It needs only Node, so the kit has it too.
import { deepStrictEqual, ok } from "node:assert/strict";
import { test } from "node:test";
import { allocateFixed, GiB, INT64, MiB } from "@millrace/core";
import { chooseCard, openDevice } from "@millrace/engine";
import { createArena } from "@millrace/kernels";

const KEYS = 6_000_000;
const BATCH_ROWS = 100_000;

test("6M int64 keys stay on the device under a cap of 3 GiB", async () => {
  const gpu = await openDevice(await chooseCard({ kind: "gpu", memory: "3GiB", allowSoftware: true }));
  const arena = createArena(32 * MiB);
  const scope = arena.open("keys");
  const wordsOf = ({ values }) => new Uint32Array(values.buffer, values.byteOffset, 2 * values.length);
  const counts = new Uint8Array(KEYS);
  let passed = 0;
  const folder = gpu.foldKeys(arena, INT64, (_, { values, weights }) => {
    const words = wordsOf(values);
    passed += values.length;
    for (let row = 0; row < values.length; row++)
      if (words[2 * row + 1] === words[2 * row] >>> 3) counts[words[2 * row]] += weights[row];
  });
  const values = allocateFixed(scope, INT64, BATCH_ROWS);
  const words = wordsOf(values);
  // The first batch comes again at the end, when its keys have been moved several times.
  for (let first = 0; first <= KEYS; first += BATCH_ROWS) {
    for (let row = 0, key = first % KEYS; row < BATCH_ROWS; row++, key++) {
      words[2 * row] = key;
      words[2 * row + 1] = key >>> 3;
    }
    await folder.add(scope, { values, weights: null });
  }
  const passedEarly = passed;
  await folder.finish();
  const { spills, peakBytes } = gpu.report();
  await gpu.close();
  const firstWrong = counts.findIndex((count, key) => count !== (key < BATCH_ROWS ? 2 : 1));
  deepStrictEqual(
    { passedEarly, passed, spills, firstWrong },
    { passedEarly: 0, passed: KEYS, spills: 0, firstWrong: -1 },
  );
  ok(peakBytes <= 3 * GiB);
});
