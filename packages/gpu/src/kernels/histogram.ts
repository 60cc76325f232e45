import type { FlatVector, Scope } from "@millrace/core";
import {
  type Histogram,
  type PackedIndices,
  REPEATED_RUN,
  slice,
  splitIndices,
  strayIndexError,
  type WeightedConsumer,
} from "@millrace/kernels";
import type { Block } from "../pool.ts";
import { defineShader } from "../shader.ts";
import type { Workspace } from "../workspace.ts";
import { BITS_CODE, type HeldWeights } from "./batch.ts";
import { hasLongKey } from "./hash-table.ts";
import type { Strays } from "./strays.ts";
import { tallyCode } from "./tally.ts";
import { Totals } from "./totals.ts";

/** Well within the 65,535 workgroups of a dispatch. */
const MOST_ROWS = 2 ** 24;

const COUNT = defineShader({
  name: "histogram",
  arrays: ["runs", "bytes"],
  parameters: ["runCount", "limit", "strayAt"],
  blocks: { counts: "atomic<u32>" },
  rowsPerThread: 16,
  passes: [
    /* wgsl */ `${BITS_CODE} ${tallyCode("counts")}
    fn runEnd(number: u32) -> u32 { return batch[p.runsAt + 3 * number]; }

    // A thread's rows ascend, and seldom by more than a run.
    var<private> low: u32;
    fn runHolding(row: u32) -> u32 {
      if (runEnd(low) > row) { return low; }
      low++;
      for (var high = select(p.runCount - 1, low, runEnd(low) > row); low < high; ) {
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
  readonly #strays: Strays;
  /** On the host, once any have been read. */
  #counts: Uint32Array | undefined;
  readonly #totals: Totals;
  /** The rows with no index, by the entry that they stand for. */
  readonly #missing = new Map<number, number>();
  #rows = 0;

  static bytesFor(size: number): number {
    return 4 * (size + 1);
  }

  constructor(workspace: Workspace, strays: Strays, scope: Scope, size: number) {
    this.#workspace = workspace;
    this.#scope = scope;
    this.#size = size;
    this.#strays = strays;
    this.#totals = new Totals(workspace, GpuHistogram.bytesFor(size), (block) => this.#collect(block));
  }

  /** Plain indices are one run of 32 bits each. */
  add({ buffer, byteOffset, length: count }: Int32Array): Promise<void> {
    const [runs, bytes] = [Uint32Array.of(count, 0, 32), new Uint8Array(buffer, byteOffset, 4 * count)];
    return this.addPacked({ count, missing: 0, limit: this.#size, runs, bytes });
  }

  addPacked(indices: PackedIndices): Promise<void> {
    const { count, missing, limit } = indices;
    this.#rows += count;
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
    this.#counts ??= this.#scope.zeros(Uint32Array, this.#size + 1);
    if (this.#counts[this.#size] > 0) throw strayIndexError();
    for (const [entry, rows] of this.#missing) this.#counts[entry] += rows;
    this.#missing.clear();
    return this.#counts.subarray(0, this.#size);
  }

  async pour(entries: FlatVector, consume: WeightedConsumer, locate: (error: unknown) => unknown): Promise<boolean> {
    const workspace = this.#workspace;
    // The consumer must find room for its own table beside these counts, and the host needs weights for long keys.
    const isLarge = GpuHistogram.bytesFor(this.#size) > workspace.tableBytes / 4;
    if (isLarge || hasLongKey(entries, { start: 0, end: entries.length })) return false;
    using block = await workspace.exclusively(async () => {
      await this.#strays.prepare();
      const whole = this.#counts ? undefined : this.#totals.detach();
      if (whole) await this.#strays.note(whole, this.#size, locate);
      return whole;
    });
    if (!block) return false;
    using scope = this.#scope.fork();
    const held: HeldWeights = { block, total: this.#rows };
    await consume(scope, { values: entries, weights: null, held });
    for (const [entry, rows] of this.#missing)
      await consume(scope, { values: slice(scope, entries, entry, entry + 1), weights: Uint32Array.of(rows) });
    return true;
  }

  #piecesOf(indices: PackedIndices): PackedIndices[] {
    const { count, runs, bytes } = indices;
    if (count <= MOST_ROWS && runs.byteLength + bytes.length <= this.#workspace.batchBytes) return [indices];
    return splitIndices(indices, count >> 1).flatMap((half) => this.#piecesOf(half));
  }

  async #collect(block: Block): Promise<void> {
    const counts = this.#counts;
    using scope = this.#scope.fork();
    const added = (counts ? scope : this.#scope).allocate(Uint32Array, this.#size + 1);
    await this.#workspace.stream.read(block, 0, added);
    if (!counts) this.#counts = added;
    else for (let index = 0; index < counts.length; index++) counts[index] += added[index];
  }
}
