import { allocateFixed, type FixedVector, type Scope, vectorOf } from "@millrace/core";
import type { ExactKernel } from "@millrace/kernels";
import { type Pending, pendingAll } from "../link/pending.ts";
import { defineShader } from "../link/shader.ts";
import type { Workspace } from "../workspace.ts";
import { requestAnswers } from "./answers.ts";
import { batchOf, piecesOf, VECTOR_ARRAYS, VECTOR_CODE, widthOf } from "./batch.ts";
import { formatOf, NUMBER_CODE } from "./numbers.ts";

/** One kernel interprets every chain, so that a new one costs no compilation. */
const CHAIN = defineShader({
  name: "elementwise chain",
  arrays: [...VECTOR_ARRAYS, "fills", "constants"],
  parameters: ["width", "format", "steps", "firstRow"],
  blocks: { results: "u32" },
  rowsPerThread: 1,
  passes: [
    /* wgsl */ `${VECTOR_CODE} ${NUMBER_CODE}
    fn run(row: u32) {
      var bits = bitsAt(p.valuesAt, row);
      var valid = isValid(row);
      for (var at = 0u; at < p.steps; at++) {
        let first = bitsAt(p.constantsAt, 2 * at);
        let second = bitsAt(p.constantsAt, 2 * at + 1);
        if (batch[p.fillsAt + at] != 0) {
          bits = select(first, bits, valid);
          valid = true;
        } else if (!isNaN(bits)) {
          let rank = rankOf(bits);
          bits = select(select(bits, second, isLess(rankOf(second), rank)), first, isLess(rank, rankOf(first)));
        }
      }
      let word = (p.firstRow + row) * (p.width / 4);
      results[word] = bits.x;
      if (p.width == 8) { results[word + 1] = bits.y; }
    }`,
  ],
});

/** Starts several steps, as one pass over the values. */
export async function startChain(
  workspace: Workspace,
  scope: Scope,
  values: FixedVector,
  steps: readonly ExactKernel[],
): Promise<Pending<FixedVector>> {
  const fills = Uint32Array.from(steps, ({ kind }) => Number(kind === "fill"));
  const pairs = steps.flatMap((step) => (step.kind === "fill" ? [step.value, step.value] : [step.low, step.high]));
  const constants = vectorOf(scope, values.type, pairs) as FixedVector;
  const mapped = allocateFixed(scope, values.type, values.length, fills.includes(1) ? null : values.valid);
  const room = workspace.batchBytes - fills.byteLength - constants.values.byteLength;
  const shared = { width: widthOf(values), format: formatOf(values.values), steps: steps.length };
  const answers = await requestAnswers(
    workspace,
    undefined,
    [piecesOf(values, room)],
    mapped.values,
    (piece, results, firstRow) => {
      const batch = batchOf({ values, weights: null }, piece, { ...shared, firstRow });
      return workspace.stream.run(CHAIN, [results], { ...batch, arrays: [...batch.arrays, fills, constants.values] });
    },
  );
  return pendingAll(answers, () => mapped);
}
