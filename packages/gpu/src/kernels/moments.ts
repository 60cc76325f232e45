import type { FixedVector, Scope } from "@millrace/core";
import { type ExactSums, mergeSums, NO_SUMS, type Weighted } from "@millrace/kernels";
import { defineShader } from "../shader.ts";
import type { Workspace } from "../workspace.ts";
import { BATCH_CODE, BATCH_PARAMETERS, piecesOf, uploadBatch } from "./batch.ts";
import { formatOf, NUMBER_CODE } from "./numbers.ts";

const ROWS_PER_THREAD = 32;
/** A square has 128 bits, and the weights total less than 2^31. */
const WIDE_WORDS = 5;
/** Each exponent has a bin of three wide numbers: the positive values, the negative values, and the squares. */
const BIN_WORDS = 3 * WIDE_WORDS;
/** The total weight, and the exponents that were seen as the greatest and as the complement of the least. */
const HEADER_WORDS = 3;

const SUM = defineShader({
  name: "moments",
  parameters: [...BATCH_PARAMETERS, "format"],
  blocks: { batch: "u32", sums: "atomic<u32>" },
  code: /* wgsl */ `${BATCH_CODE} ${NUMBER_CODE}
    alias Wide = array<u32, ${WIDE_WORDS}>;
    struct Parts { magnitude: vec2u, exponent: u32, negative: bool }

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
    fn addTo(start: u32, amount: Wide) {
      var words = amount;
      var carry = 0u;
      for (var at = 0u; at < ${WIDE_WORDS}; at++) {
        let word = words[at] + carry;
        carry = u32(word < carry);
        if (word != 0) { carry += u32(atomicAdd(&sums[start + at], word) > ~word); }
      }
    }

    fn addBin(exponent: u32, positive: Wide, negative: Wide, squares: Wide) {
      let bin = ${HEADER_WORDS} + exponent * ${BIN_WORDS};
      addTo(bin, positive);
      addTo(bin + ${WIDE_WORDS}, negative);
      addTo(bin + ${2 * WIDE_WORDS}, squares);
      atomicMax(&sums[1], exponent);
      atomicMax(&sums[2], ~exponent);
    }

    fn run(id: u32) {
      var positive = Wide();
      var negative = Wide();
      var squares = Wide();
      var exponent = 0u;
      var count = 0u;
      for (var row = id * ${ROWS_PER_THREAD}; row < min((id + 1) * ${ROWS_PER_THREAD}, p.rows); row++) {
        if (!isValid(row)) { continue; }
        let parts = partsOf(bitsOf(row));
        if (parts.exponent != exponent && count > 0) {
          addBin(exponent, positive, negative, squares);
          positive = Wide();
          negative = Wide();
          squares = Wide();
        }
        exponent = parts.exponent;
        count += weightOf(row);
        let weighted = plusProduct(Wide(), Wide(parts.magnitude.x, parts.magnitude.y, 0, 0, 0), weightOf(row), 0);
        if (parts.negative) { negative = plusProduct(negative, weighted, 1, 0); }
        else { positive = plusProduct(positive, weighted, 1, 0); }
        squares = plusProduct(squares, weighted, parts.magnitude.x, 0);
        if (parts.magnitude.y != 0) { squares = plusProduct(squares, weighted, parts.magnitude.y, 1); }
      }
      if (count > 0) {
        addBin(exponent, positive, negative, squares);
        atomicAdd(&sums[0], count);
      }
    }`,
});

function exponentsOf({ values }: FixedVector) {
  if (values instanceof Float32Array) return { bins: 256, bias: 150, infinity: 255 };
  if (values instanceof Float64Array) return { bins: 2048, bias: 1075, infinity: 2047 };
  return { bins: 1, bias: 1, infinity: -1 };
}

/** Sums in integer limbs, so that they equal the CPU's to the last bit. */
export async function sumExactly(
  workspace: Workspace,
  scope: Scope,
  numbers: Weighted<FixedVector>,
): Promise<ExactSums> {
  const { stream } = workspace;
  const { bins, bias, infinity } = exponentsOf(numbers.values);
  using totals = await workspace.allocate(4 * (HEADER_WORDS + bins * BIN_WORDS));
  stream.clear(totals);
  for (const piece of piecesOf(numbers.values, workspace.batchBytes)) {
    using batch = await uploadBatch(workspace, numbers, piece);
    const parameters = { ...batch.parameters, format: formatOf(numbers.values.values) };
    await stream.dispatch(SUM, Math.ceil(parameters.rows / ROWS_PER_THREAD), [batch.block, totals], parameters);
  }

  using temporary = scope.fork();
  const words = await stream.read(totals, 0, temporary.allocate(Uint32Array, HEADER_WORDS + bins * BIN_WORDS));
  const [count, last, complement] = words;
  let sums: ExactSums = { ...NO_SUMS, count, infinite: last === infinity };
  for (let bin = ~complement >>> 0; bin <= last && bin !== infinity; bin++) {
    const [positive, negative, squares] = [0, 1, 2].map((part) => {
      const start = HEADER_WORDS + bin * BIN_WORDS + part * WIDE_WORDS;
      return words.subarray(start, start + WIDE_WORDS).reduceRight((wide, word) => (wide << 32n) | BigInt(word), 0n);
    });
    const exponent = Math.max(bin, 1) - bias;
    if (squares > 0n) sums = mergeSums(sums, { ...NO_SUMS, exponent, sum: positive - negative, squares });
  }
  return sums;
}
