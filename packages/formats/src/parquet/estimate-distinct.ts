import { arrayTypeOf, clamp, KiB, type Scope } from "@millrace/core";
import { dropMissing, flatten, KeyTable, kernelsOf, take } from "@millrace/kernels";
import type { LeafVector } from "./value-decoders.ts";

const BLOCKS = 64;
const BLOCK_ROWS = { least: 8, most: 64 };
const LEAST_ROWS = 2 * KiB;
/** The pairs of equal values that a sample should have, if it is drawn from as many values as the caller cares about. */
const WANTED_PAIRS = 32;
/** A dictionary saves space up to about this many entries for each row. */
const PAYING_SHARE = { numbers: 0.75, bytes: 0.9 };

/** The blocks lie at uneven places, so that both runs and cycles show in them. */
function listBlocks(scope: Scope, length: number, blockRows: number, out: number): void {
  const step = Math.floor(length / BLOCKS);
  for (let block = 0; block < BLOCKS; block++) {
    const start = block * step + ((Math.imul(block * block, 0x9e3779b1) >>> 8) % (step - blockRows));
    kernelsOf(scope).sequence(start, blockRows, out + 4 * blockRows * block);
  }
}

/**
 * About how many values a column draws on, from the repeats in a sample that can tell whether they are over `most`.
 * Undefined if there are too few rows to be worth it, or their dictionary already shows that they repeat.
 */
export function estimateDistinct(owner: Scope, values: LeafVector, most: number): number | undefined {
  const share = arrayTypeOf(values.type) ? PAYING_SHARE.numbers : PAYING_SHARE.bytes;
  const isRepetitive = values.layout === "dictionary" && values.dictionary.entries.length < share * values.length;
  const blockRows = clamp(Math.ceil(Math.sqrt(2 * WANTED_PAIRS * most) / BLOCKS), BLOCK_ROWS.least, BLOCK_ROWS.most);
  if (isRepetitive || values.length < Math.max(LEAST_ROWS, 2 * BLOCKS * blockRows)) return undefined;
  using scope = owner.fork();
  const rows = scope.allocate(Int32Array, BLOCKS * blockRows);
  const kernels = kernelsOf(scope);
  listBlocks(scope, values.length, blockRows, rows.byteOffset);
  const sample = dropMissing(scope, flatten(scope, take(scope, values, rows)));
  if (sample.length < rows.length / 2) return undefined;
  using table = new KeyTable(scope.arena, scope.owner, values.type);
  table.reserve(sample.length);
  const numbers = table.intern(scope, sample);
  const counts = scope.zeros(Int32Array, table.size);
  kernels.histogram(numbers.byteOffset, numbers.length, counts.byteOffset, counts.length);
  const seen = scope.zeros(Int32Array, sample.length + 1);
  kernels.histogram(counts.byteOffset, counts.length, seen.byteOffset, seen.length);
  // Chao's estimator, from the values seen once and twice. One frequent value, such as a fill, does not mislead it.
  return table.size + (seen[1] * (seen[1] - 1)) / (2 * (seen[2] + 1));
}
