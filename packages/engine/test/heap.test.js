import { cachedDataVersionTag, setFlagsFromString } from "node:v8";
import { GiB, MiB } from "@millrace/core";
import { expect, test } from "vitest";
import { relaxHeap } from "../dist/runtime/heap.js";

/** V8 does not show its flags, but this tag is a hash of them. */
function tagWithGrowth(percent) {
  setFlagsFromString(`--heap-growing-percent=${percent}`);
  return cachedDataVersionTag();
}

test("the heap grows freely only while every running job has room for that", () => {
  const [free, restrained] = [0, 30].map(tagWithGrowth);
  const roomy = relaxHeap(4 * GiB - 1);
  const tags = [cachedDataVersionTag()];
  const tight = relaxHeap(256 * MiB);
  tags.push(cachedDataVersionTag());
  for (const job of [tight, roomy]) {
    job[Symbol.dispose]();
    tags.push(cachedDataVersionTag());
  }
  expect(free).not.toBe(restrained);
  expect(tags).toEqual([free, restrained, free, restrained]);
});
