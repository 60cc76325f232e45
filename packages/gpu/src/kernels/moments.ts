import type { FixedArray, FixedVector, Scope } from "@millrace/core";
import { type Accumulator, type ExactSums, mergeSums, NO_SUMS, type Weighted } from "@millrace/kernels";
import { defineShader, WORKGROUP_SIZE } from "../link/shader.ts";
import type { Block } from "../pool.ts";
import type { Workspace } from "../workspace.ts";
import { VECTOR_ARRAYS, VECTOR_CODE } from "./batch.ts";
import { NUMBER_CODE, numberBatches } from "./numbers.ts";
import { Totals } from "./totals.ts";

/** A square has 128 bits, which leaves 64 for the number of rows. */
const WIDE_WORDS = 6;
/** Each exponent has a bin of wide numbers: the weight, the positive values, the negative values, and the squares. */
const BIN_PARTS = 4;
const BIN_WORDS = BIN_PARTS * WIDE_WORDS;
/** A workgroup gathers this many exponents in its own memory. */
const NEAR_BINS = 64;

const SUM = defineShader({
  name: "moments",
  arrays: VECTOR_ARRAYS,
  parameters: ["width", "format"],
  blocks: { sums: "atomic<u32>" },
  rowsPerThread: 8,
  passes: [
    /* wgsl */ `${VECTOR_CODE} ${NUMBER_CODE}
    alias Wide = array<u32, ${WIDE_WORDS}>;
    struct Parts { magnitude: vec2u, exponent: u32, negative: bool }
    // One more than the exponent that has each near bin.
    var<workgroup> owners: array<atomic<u32>, ${NEAR_BINS}>;
    var<workgroup> near: array<atomic<u32>, ${NEAR_BINS * BIN_WORDS}>;
    // What the thread has summed since its exponent last changed.
    var<private> own: array<Wide, ${BIN_PARTS}>;
    var<private> ownExponent: u32;

    fn partsOf(bits: vec2u) -> Parts {
      let negative = p.format != UNSIGNED && leftAligned(bits).y >= SIGN;
      if (p.format != FLOAT) {
        let extended = select(bits, vec2u(bits.x, ~0u), p.width == 4);
        return Parts(select(bits, negated(extended), negative), 0, negative);
      }
      if (p.width == 4) {
        let exponent = extractBits(bits.x, 23, 8);
        return Parts(vec2u(insertBits(bits.x, min(exponent, 1), 23, 9), 0), exponent, negative);
      }
      let exponent = extractBits(bits.y, 20, 11);
      return Parts(vec2u(bits.x, insertBits(bits.y, min(exponent, 1), 20, 12)), exponent, negative);
    }

    fn product(a: u32, b: u32) -> vec2u {
      let middle = (a >> 16) * (b & 0xffff) + (((a & 0xffff) * (b & 0xffff)) >> 16);
      let upper = (a & 0xffff) * (b >> 16) + (middle & 0xffff);
      return vec2u(a * b, (a >> 16) * (b >> 16) + (middle >> 16) + (upper >> 16));
    }

    // total + a * b * 2^(32 * shift)
    fn plusProduct(total: Wide, a: Wide, b: u32, shift: u32) -> Wide {
      var result = total;
      var factor = a;
      var carry = 0u;
      for (var at = shift; at < ${WIDE_WORDS}; at++) {
        let term = product(factor[at - shift], b);
        let low = term.x + carry;
        result[at] += low;
        carry = term.y + u32(low < carry) + u32(result[at] < low);
      }
      return result;
    }

    // Whoever makes a word wrap carries into the next, so the total is exact in any order.
    fn addWord(isNear: bool, start: u32, amount: u32) {
      var word = amount;
      for (var at = start; word != 0; at++) {
        var before: u32;
        if (isNear) { before = atomicAdd(&near[at], word); } else { before = atomicAdd(&sums[at], word); }
        word = u32(before > ~word);
      }
    }

    fn handOver() {
      if (own[0][0] == 0) { return; }
      let bin = ownExponent % ${NEAR_BINS};
      if (atomicLoad(&owners[bin]) == 0) { atomicCompareExchangeWeak(&owners[bin], 0, ownExponent + 1); }
      let isNear = atomicLoad(&owners[bin]) == ownExponent + 1;
      let start = select(ownExponent, bin, isNear) * ${BIN_WORDS};
      for (var at = 0u; at < ${BIN_WORDS}; at++) { addWord(isNear, start + at, own[at / ${WIDE_WORDS}][at % ${WIDE_WORDS}]); }
      own = array<Wide, ${BIN_PARTS}>();
    }

    fn run(row: u32) {
      if (!isCounted(row)) { return; }
      let parts = partsOf(bitsAt(p.valuesAt, row));
      if (parts.exponent != ownExponent) { handOver(); }
      ownExponent = parts.exponent;
      let weighted = plusProduct(Wide(), Wide(parts.magnitude.x, parts.magnitude.y, 0, 0, 0, 0), weightOf(row), 0);
      own[0][0] += weightOf(row);
      if (parts.negative) { own[2] = plusProduct(own[2], weighted, 1, 0); }
      else { own[1] = plusProduct(own[1], weighted, 1, 0); }
      own[3] = plusProduct(own[3], weighted, parts.magnitude.x, 0);
      if (parts.magnitude.y != 0) { own[3] = plusProduct(own[3], weighted, parts.magnitude.y, 1); }
    }

    fn finish(thread: u32, group: u32) {
      handOver();
      workgroupBarrier();
      for (var at = thread; at < ${NEAR_BINS * BIN_WORDS}; at += ${WORKGROUP_SIZE}) {
        let exponent = atomicLoad(&owners[at / ${BIN_WORDS}]) - 1;
        addWord(false, exponent * ${BIN_WORDS} + at % ${BIN_WORDS}, atomicLoad(&near[at]));
      }
    }`,
  ],
});

function exponentsOf(values: FixedArray) {
  if (values instanceof Float32Array) return { bins: 256, bias: 150, infinity: 255 };
  if (values instanceof Float64Array) return { bins: 2048, bias: 1075, infinity: 2047 };
  return { bins: 1, bias: 1, infinity: -1 };
}

/** Sums numbers of one type in integer limbs, so that the sums equal the CPU's to the last bit. */
export class GpuMoments implements Accumulator<ExactSums> {
  readonly #workspace: Workspace;
  #totals: Totals | undefined;
  #sums = NO_SUMS;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  add(_scope: Scope, numbers: Weighted<FixedVector>): Promise<void> {
    const exponents = exponentsOf(numbers.values.values);
    const bytes = 4 * BIN_WORDS * exponents.bins;
    this.#totals ??= new Totals(this.#workspace, bytes, (block) => this.#collect(block, exponents));
    return this.#totals.add(SUM, numberBatches(numbers, this.#workspace.batchBytes));
  }

  async finish(): Promise<ExactSums> {
    await this.#totals?.finish();
    return this.#sums;
  }

  async #collect(block: Block, { bins, bias, infinity }: ReturnType<typeof exponentsOf>): Promise<void> {
    const words = await this.#workspace.stream.read(block, 0, new Uint32Array(bins * BIN_WORDS));
    for (let bin = 0, start = 0; bin < bins; bin++, start += BIN_WORDS) {
      const count = words[start] + 2 ** 32 * words[start + 1];
      if (count === 0) continue;
      const [positive, negative, squares] = [1, 2, 3].map((part) =>
        words
          .subarray(start + part * WIDE_WORDS, start + (part + 1) * WIDE_WORDS)
          .reduceRight((wide, word) => (wide << 32n) | BigInt(word), 0n),
      );
      const infinite = bin === infinity;
      const sums = { exponent: Math.max(bin, 1) - bias, sum: positive - negative, squares };
      this.#sums = mergeSums(this.#sums, { ...(infinite || squares === 0n ? NO_SUMS : sums), count, infinite });
    }
  }
}
