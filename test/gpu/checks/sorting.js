// Counted keys in order, against JavaScript's own sort.
import { deepStrictEqual, ok } from "node:assert/strict";
import { MiB, valuesOf, vectorOf } from "@millrace/core";
import { readSorted } from "@millrace/kernels";
import { arena, check, open, random, tally } from "./harness.js";

const wide = () => (BigInt(random(3) ? random() : 0) << 32n) | BigInt(random(3) ? random() : random(4));
const letters = (length) =>
  Array.from({ length }, () => ["\0", "a", "b", "é", "\u{10000}", "\uffff"][random(6)]).join("");
const ANY_KEY = {
  int32: () => random() | 0,
  uint32: () => random(),
  int64: () => BigInt.asIntN(64, wide()),
  uint64: wide,
  string: () => ["", "", "", "https://", "x".repeat(random(50) ? 13 : 980)][random(5)] + letters(random(11)),
};

const comparable = (key) => (typeof key === "string" ? Buffer.from(key).toString("latin1") : key);

async function counted(gpu, scope, type, batches) {
  const [expected, passed] = [new Map(), new Map()];
  const folder = gpu.foldKeys(arena, type, (_, { values, weights }) => tally(passed, valuesOf(values), weights));
  for (let batch = 0; batch < batches; batch++) {
    const keys = Array.from({ length: 1000 }, () => (random(50) ? ANY_KEY[type.kind]() : null));
    const weights = batch % 2 ? Uint32Array.from(keys, () => 1 + random(random(9) ? 3 : 100_000)) : null;
    tally(expected, keys, weights);
    await folder.add(scope, { values: vectorOf(scope, type, keys), weights });
  }
  return { folder, expected, passed };
}

for (const kind of Object.keys(ANY_KEY)) {
  check(`${kind} keys are sorted on the device, from several buffers`, async (_, scope) => {
    const gpu = await open(64 * MiB, kind === "string" ? MiB : MiB / 2);
    for (const order of ["count", "key"]) {
      const { folder, expected, passed } = await counted(gpu, scope, { kind }, 27);
      const sorted = await folder.finishSorted(order);
      const found = [];
      for await (const _first of readSorted(scope, sorted, 1)) break;
      for await (const { values, weights } of readSorted(scope, sorted, order === "key" ? 1 : 100_000))
        for (const [row, key] of valuesOf(values).entries()) found.push([comparable(key), weights[row]]);
      sorted[Symbol.dispose]();
      const rows = [...expected].filter(([key]) => key !== null).map(([key, count]) => [comparable(key), count]);
      rows.sort(([a, m], [b, n]) => (order === "count" && n - m) || (a < b ? -1 : 1));
      ok(
        rows.length === found.length &&
          rows.every(([key, count], at) => found[at][0] === key && found[at][1] === count),
      );
      const total = rows.reduce((sum, [, count]) => sum + count, 0);
      deepStrictEqual([sorted.valueCount, sorted.missingCount, passed.size], [total, expected.get(null), 0]);
    }
    await gpu.close();
  });
}

check("keys that there is no room to sort go to the host", async (_, scope) => {
  const gpu = await open(64 * MiB, MiB / 4);
  const { folder, expected, passed } = await counted(gpu, scope, { kind: "int64" }, 30);
  deepStrictEqual(await folder.finishSorted("count"), undefined);
  await folder.finish();
  await gpu.close();
  deepStrictEqual(passed, expected);
});
