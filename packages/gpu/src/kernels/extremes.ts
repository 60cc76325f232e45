import type { FixedArray, FixedVector, Scope } from "@millrace/core";
import type { Accumulator, NumberRange, Weighted } from "@millrace/kernels";
import { defineShader, WORKGROUP_SIZE } from "../link/shader.ts";
import type { Block } from "../pool.ts";
import { MOST_GROUPS } from "../stream.ts";
import type { Workspace } from "../workspace.ts";
import { VECTOR_ARRAYS, VECTOR_CODE } from "./batch.ts";
import { NUMBER_CODE, numberBatches, numberOfRank } from "./numbers.ts";
import { Totals } from "./totals.ts";

const CELL_WORDS = 4;

/**
 * WGSL has no atomics of 64 bits, so each workgroup of a dispatch keeps a cell of its own: the complement of the least
 * rank, and the greatest rank. Both only grow, and zeros stand for no value.
 */
const WIDEN = defineShader({
  name: "range",
  arrays: VECTOR_ARRAYS,
  parameters: ["width", "format"],
  blocks: { cells: "u32" },
  rowsPerThread: 16,
  passes: [
    /* wgsl */ `${VECTOR_CODE} ${NUMBER_CODE}
    var<private> own: vec4u;
    var<workgroup> ranges: array<vec4u, ${WORKGROUP_SIZE}>;

    fn widest(a: vec4u, b: vec4u) -> vec4u {
      return vec4u(select(a.xy, b.xy, isLess(a.xy, b.xy)), select(a.zw, b.zw, isLess(a.zw, b.zw)));
    }

    fn run(row: u32) {
      let bits = bitsAt(p.valuesAt, row);
      if (isCounted(row) && !isNaN(bits)) { own = widest(own, vec4u(~rankOf(bits), rankOf(bits))); }
    }

    fn finish(thread: u32, group: u32) {
      ranges[thread] = own;
      workgroupBarrier();
      if (thread != 0) { return; }
      let at = ${CELL_WORDS} * group;
      var range = vec4u(cells[at], cells[at + 1], cells[at + 2], cells[at + 3]);
      for (var other = 0u; other < ${WORKGROUP_SIZE}; other++) { range = widest(range, ranges[other]); }
      for (var word = 0u; word < ${CELL_WORDS}; word++) { cells[at + word] = range[word]; }
    }`,
  ],
});

/** The least and the greatest of numbers of one type. */
export class GpuRange implements Accumulator<NumberRange> {
  readonly #workspace: Workspace;
  readonly #totals: Totals;
  readonly #widest = new BigUint64Array(2);
  #sample: FixedArray | undefined;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
    this.#totals = new Totals(workspace, 4 * CELL_WORDS * MOST_GROUPS, (block) => this.#collect(block));
  }

  add(_scope: Scope, { values, held }: Weighted<FixedVector>): Promise<void> {
    this.#sample = values.values;
    return this.#totals.add(WIDEN, numberBatches({ values, weights: null, held }, this.#workspace.batchBytes));
  }

  async finish(): Promise<NumberRange> {
    await this.#totals.finish();
    const [least, greatest] = [BigInt.asUintN(64, ~this.#widest[0]), this.#widest[1]];
    if (least > greatest) return null;
    return { min: numberOfRank(least, this.#sample!), max: numberOfRank(greatest, this.#sample!) };
  }

  async #collect(block: Block): Promise<void> {
    const cells = await this.#workspace.stream.read(block, 0, new BigUint64Array(2 * MOST_GROUPS));
    const widest = this.#widest;
    for (let at = 0; at < cells.length; at++) if (cells[at] > widest[at % 2]) widest[at % 2] = cells[at];
  }
}
