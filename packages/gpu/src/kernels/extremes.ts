import type { FixedVector, FlatVector, Scope } from "@millrace/core";
import { extremes, take } from "@millrace/kernels";
import { defineShader } from "../shader.ts";
import type { Workspace } from "../workspace.ts";
import { BATCH_CODE, BATCH_PARAMETERS, piecesOf, uploadBatch } from "./batch.ts";
import { formatOf, NUMBER_CODE } from "./numbers.ts";

const ROWS_PER_THREAD = 256;

/** Each thread names the rows of its least and greatest value, or its first row if it has no value. */
const NOMINATE = defineShader({
  name: "extremes",
  parameters: [...BATCH_PARAMETERS, "format", "firstRow"],
  blocks: { batch: "u32", nominees: "u32" },
  code: /* wgsl */ `${BATCH_CODE} ${NUMBER_CODE}
    fn run(id: u32) {
      let first = id * ${ROWS_PER_THREAD};
      var rows = vec2u(first);
      var least = vec2u();
      var greatest = vec2u();
      var found = false;
      for (var row = first; row < min(first + ${ROWS_PER_THREAD}, p.rows); row++) {
        if (!isValid(row) || isNaN(bitsOf(row))) { continue; }
        let rank = rankOf(bitsOf(row));
        if (!found || isLess(rank, least)) { least = rank; rows.x = row; }
        if (!found || isLess(greatest, rank)) { greatest = rank; rows.y = row; }
        found = true;
      }
      nominees[2 * id] = p.firstRow + rows.x;
      nominees[2 * id + 1] = p.firstRow + rows.y;
    }`,
});

export async function findExtremes(
  workspace: Workspace,
  scope: Scope,
  values: FixedVector,
): Promise<FlatVector | undefined> {
  const pieces = [...piecesOf(values, workspace.batchBytes)];
  const rows = scope.allocate(Int32Array, 2 * (Math.ceil(values.length / ROWS_PER_THREAD) + pieces.length));
  let named = 0;
  for (const piece of pieces) {
    using batch = await uploadBatch(workspace, { values, weights: null }, piece);
    const threads = Math.ceil(batch.parameters.rows / ROWS_PER_THREAD);
    using nominees = await workspace.allocate(8 * threads);
    const parameters = { ...batch.parameters, format: formatOf(values.values), firstRow: piece.start };
    await workspace.stream.dispatch(NOMINATE, threads, [batch.block, nominees], parameters);
    await workspace.stream.read(nominees, 0, rows.subarray(named, named + 2 * threads));
    named += 2 * threads;
  }
  return extremes(scope, take(scope, values, rows.subarray(0, named)));
}
