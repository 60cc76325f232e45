import type { FlatVector, Scope } from "@millrace/core";
import {
  type Histogram,
  type Locate,
  type PackedIndices,
  REPEATED_RUN,
  splitIndices,
  strayIndexError,
  type WeightedConsumer,
} from "@millrace/kernels";
import { defineShader } from "../link/shader.ts";
import type { Block } from "../pool.ts";
import type { Workspace } from "../workspace.ts";
import { BITS_CODE, type HeldWeights } from "./batch.ts";
import { hasLongKey } from "./hash-table.ts";
import { tallyCode } from "./tally.ts";
import { Totals } from "./totals.ts";

/** Well within the 65,535 workgroups of a dispatch. */
const MOST_ROWS = 2 ** 24;

/** It binds a whole slab, so that one dispatch serves many histograms. Its first row also counts the missing ones. */
const COUNT = defineShader({
  name: "histogram",
  arrays: ["runs", "bytes"],
  parameters: ["count", "missing", "runCount", "limit", "size", "first"],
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
      if (row == 0 && p.missing > 0) { tally(p.first + p.limit, p.missing); }
      if (row >= p.count) { return; }
      let index = indexAt(row);
      tally(p.first + select(p.size, index, index < p.limit), 1);
    }`,
  ],
});

/** Counts on the device, with one more counter for indices that are out of range. */
export class GpuHistogram implements Histogram {
  readonly #workspace: Workspace;
  readonly #scope: Scope;
  readonly #size: number;
  /** On the host, once any have been read. */
  #counts: Uint32Array | undefined;
  readonly #totals: Totals;
  #rows = 0;
  #locate: Locate | undefined;

  static bytesFor(size: number): number {
    return 4 * (size + 1);
  }

  constructor(workspace: Workspace, scope: Scope, size: number) {
    this.#workspace = workspace;
    this.#scope = scope;
    this.#size = size;
    this.#totals = new Totals(workspace, GpuHistogram.bytesFor(size), (block) => this.#collect(block));
  }

  /** Plain indices are one run of 32 bits each. */
  add({ buffer, byteOffset, length: count }: Int32Array): Promise<void> {
    const [runs, bytes] = [Uint32Array.of(count, 0, 32), new Uint8Array(buffer, byteOffset, 4 * count)];
    return this.addPacked({ count, missing: 0, limit: this.#size, runs, bytes });
  }

  addPacked(indices: PackedIndices): Promise<void> {
    const workspace = this.#workspace;
    this.#rows += indices.count + indices.missing;
    this.#locate ??= indices.locate;
    return workspace.exclusively(async () => {
      for (const [at, { count, limit, runs, bytes }] of this.#piecesOf(indices).entries()) {
        const block = await this.#totals.open("clear counts");
        const missing = at === 0 ? indices.missing : 0;
        const parameters = {
          count,
          missing,
          runCount: runs.length / 3,
          limit,
          size: this.#size,
          first: block.offset / 4,
        };
        const batch = { rows: Math.max(count, 1), arrays: [runs, bytes], parameters };
        await workspace.stream.run(COUNT, [workspace.pool.slabOf(block)], batch, "count");
      }
    });
  }

  async finish(): Promise<Uint32Array> {
    await this.#totals.finish();
    this.#counts ??= this.#scope.zeros(Uint32Array, this.#size + 1);
    if (this.#counts[this.#size] > 0) throw strayIndexError(this.#locate);
    return this.#counts.subarray(0, this.#size);
  }

  async pour(entries: FlatVector, consume: WeightedConsumer): Promise<boolean> {
    const workspace = this.#workspace;
    // The consumer must find room for its own table beside these counts, and the host needs weights for long keys.
    const isLarge = GpuHistogram.bytesFor(this.#size) > workspace.tableBytes / 4;
    if (isLarge || hasLongKey(entries, { start: 0, end: entries.length })) return false;
    using block = await workspace.exclusively(async () => {
      const whole = this.#counts ? undefined : this.#totals.detach();
      if (whole) await workspace.strays.note(whole, this.#size, this.#locate);
      return whole;
    });
    if (!block) return false;
    using scope = this.#scope.fork();
    const held: HeldWeights = { block, total: this.#rows };
    await consume(scope, { values: entries, weights: null, held });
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
