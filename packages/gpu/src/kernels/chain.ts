import { allocateFixed, type FixedVector, type Scope, vectorOf } from "@millrace/core";
import type { ExactKernel } from "@millrace/kernels";
import { defineShader } from "../shader.ts";
import type { Workspace } from "../workspace.ts";
import { BATCH_CODE, BATCH_PARAMETERS, piecesOf, uploadArrays, uploadBatch } from "./batch.ts";
import { formatOf, NUMBER_CODE } from "./numbers.ts";

/** One kernel interprets every chain, so that a new one costs no compilation. */
const CHAIN = defineShader({
  name: "elementwise chain",
  parameters: [...BATCH_PARAMETERS, "format", "steps", "fillsAt", "constantsAt"],
  blocks: { batch: "u32", program: "u32", results: "u32" },
  code: /* wgsl */ `${BATCH_CODE} ${NUMBER_CODE}
    fn constant(number: u32) -> vec2u {
      if (p.width == 4) { return vec2u(program[p.constantsAt + number], 0); }
      return vec2u(program[p.constantsAt + 2 * number], program[p.constantsAt + 2 * number + 1]);
    }

    fn run(row: u32) {
      var bits = bitsOf(row);
      var valid = isValid(row);
      for (var at = 0u; at < p.steps; at++) {
        let first = constant(2 * at);
        let second = constant(2 * at + 1);
        if (program[p.fillsAt + at] != 0) {
          bits = select(first, bits, valid);
          valid = true;
        } else if (!isNaN(bits)) {
          let rank = rankOf(bits);
          bits = select(select(bits, second, isLess(rankOf(second), rank)), first, isLess(rank, rankOf(first)));
        }
      }
      results[row * p.width / 4] = bits.x;
      if (p.width == 8) { results[2 * row + 1] = bits.y; }
    }`,
});

/** Runs several steps in one pass over the values. */
export async function runChain(
  workspace: Workspace,
  scope: Scope,
  values: FixedVector,
  steps: readonly ExactKernel[],
): Promise<FixedVector> {
  const fills = Uint32Array.from(steps, ({ kind }) => Number(kind === "fill"));
  const pairs = steps.flatMap((step) => (step.kind === "fill" ? [step.value, step.value] : [step.low, step.high]));
  const constants = vectorOf(scope, values.type, pairs) as FixedVector;
  const mapped = allocateFixed(scope, values.type, values.length, fills.includes(1) ? null : values.valid);
  using program = await uploadArrays(workspace, [fills, constants.values]);
  const [fillsAt, constantsAt] = program.starts;
  const chain = { format: formatOf(values.values), steps: steps.length, fillsAt, constantsAt };
  for (const piece of piecesOf(values, workspace.batchBytes)) {
    const target = mapped.values.subarray(piece.start, piece.end);
    using batch = await uploadBatch(workspace, { values, weights: null }, piece);
    using results = await workspace.allocate(target.byteLength);
    const blocks = [batch.block, program.block, results];
    await workspace.stream.dispatch(CHAIN, target.length, blocks, { ...batch.parameters, ...chain });
    await workspace.stream.read(results, 0, target);
  }
  return mapped;
}
