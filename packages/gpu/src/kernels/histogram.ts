import type { Scope } from "@millrace/core";
import { type Histogram, type PackedIndices, REPEATED_RUN, splitIndices, strayIndexError } from "@millrace/kernels";
import type { Block } from "../pool.ts";
import { defineShader } from "../shader.ts";
import type { Workspace } from "../workspace.ts";
import { BITS_CODE } from "./batch.ts";
import { tallyCode } from "./tally.ts";
import { Totals } from "./totals.ts";

/** Well within the 65,535 workgroups of a dispatch. */
const MOST_ROWS = 2 ** 24;

const COUNT = defineShader({
  name: "histogram",
  arrays: ["runs", "bytes"],
  parameters: ["runCount", "limit", "strayAt"],
  blocks: { counts: "atomic<u32>" },
  rowsPerThread: 8,
  passes: [
    /* wgsl */ `${BITS_CODE} ${tallyCode("counts")}
    fn runEnd(number: u32) -> u32 { return batch[p.runsAt + 3 * number]; }

    fn runHolding(row: u32) -> u32 {
      var low = 0u;
      var high = p.runCount - 1;
      while (low < high) {
        let middle = (low + high) / 2;
        if (runEnd(middle) <= row) { low = middle + 1; } else { high = middle; }
      }
      return low;
    }

    fn indexAt(row: u32) -> u32 {
      let number = runHolding(row);
      let firstBit = batch[p.runsAt + 3 * number + 1];
      let widthOrIndex = batch[p.runsAt + 3 * number + 2];
      if (firstBit == ${REPEATED_RUN}u) { return widthOrIndex; }
      var position = row;
      if (number > 0) { position -= runEnd(number - 1); }
      return extractBits(wordAtBit(p.bytesAt, firstBit + position * widthOrIndex), 0, widthOrIndex);
    }

    fn run(row: u32) {
      let index = indexAt(row);
      tally(select(p.strayAt, index, index < p.limit), 1);
    }`,
  ],
});

/** Counts on the device, with one more counter for indices that are out of range. */
export class GpuHistogram implements Histogram {
  readonly #workspace: Workspace;
  readonly #scope: Scope;
  readonly #size: number;
  readonly #counts: Uint32Array;
  readonly #totals: Totals;
  /** The rows with no index, by the entry that they stand for. */
  readonly #missing = new Map<number, number>();
  #isEmpty = true;

  static bytesFor(size: number): number {
    return 4 * (size + 1);
  }

  constructor(workspace: Workspace, scope: Scope, size: number) {
    this.#workspace = workspace;
    this.#scope = scope;
    this.#size = size;
    this.#counts = scope.zeros(Uint32Array, size + 1);
    this.#totals = new Totals(workspace, GpuHistogram.bytesFor(size), (block) => this.#collect(block));
  }

  /** Plain indices are one run of 32 bits each. */
  add({ buffer, byteOffset, length: count }: Int32Array): Promise<void> {
    const [runs, bytes] = [Uint32Array.of(count, 0, 32), new Uint8Array(buffer, byteOffset, 4 * count)];
    return this.addPacked({ count, missing: 0, limit: this.#size, runs, bytes });
  }

  addPacked(indices: PackedIndices): Promise<void> {
    const { missing, limit } = indices;
    if (missing > 0) this.#missing.set(limit, missing + (this.#missing.get(limit) ?? 0));
    const batches = this.#piecesOf(indices).map(({ count, runs, bytes }) => ({
      rows: count,
      arrays: [runs, bytes],
      parameters: { runCount: runs.length / 3, limit, strayAt: this.#size },
    }));
    return this.#totals.add(COUNT, batches);
  }

  async finish(): Promise<Uint32Array> {
    await this.#totals.finish();
    if (this.#counts[this.#size] > 0) throw strayIndexError();
    for (const [entry, rows] of this.#missing) this.#counts[entry] += rows;
    this.#missing.clear();
    this.#isEmpty = false;
    return this.#counts.subarray(0, this.#size);
  }

  #piecesOf(indices: PackedIndices): PackedIndices[] {
    const { count, runs, bytes } = indices;
    if (count <= MOST_ROWS && runs.byteLength + bytes.length <= this.#workspace.batchBytes) return [indices];
    return splitIndices(indices, count >> 1).flatMap((half) => this.#piecesOf(half));
  }

  async #collect(block: Block): Promise<void> {
    const counts = this.#counts;
    using scope = this.#scope.fork();
    const added = this.#isEmpty ? counts : scope.allocate(Uint32Array, counts.length);
    this.#isEmpty = false;
    await this.#workspace.stream.read(block, 0, added);
    if (added !== counts) for (let index = 0; index < counts.length; index++) counts[index] += added[index];
  }
}
