import type { FixedArray } from "@millrace/core";
import type { Pending } from "../link/pending.ts";
import type { Block } from "../pool.ts";
import type { Resident, Workspace } from "../workspace.ts";
import type { Piece } from "./batch.ts";

/**
 * Starts to fill `target` with a result for each row of some runs of consecutive pieces. As many pieces as one transfer
 * holds the results of come back together. `run` writes a piece's results into the block, from `firstRow`.
 */
export async function requestAnswers(
  workspace: Workspace,
  user: Resident | undefined,
  runs: readonly (readonly Piece[])[],
  target: FixedArray,
  run: (piece: Piece, results: Block, firstRow: number) => Promise<void>,
): Promise<Pending<unknown>[]> {
  const mostRows = workspace.batchBytes / target.BYTES_PER_ELEMENT;
  const answers: Pending<unknown>[] = [];
  try {
    for (const pieces of runs) {
      for (let first = 0, next = 1; first < pieces.length; first = next++) {
        const { start } = pieces[first];
        while (next < pieces.length && pieces[next].end - start <= mostRows) next++;
        const part = target.subarray(start, pieces[next - 1].end);
        using results = await workspace.allocate(part.byteLength, user);
        for (const piece of pieces.slice(first, next)) await run(piece, results, piece.start - start);
        answers.push(await workspace.stream.fetch(results, 0, part));
      }
    }
    return answers;
  } catch (error) {
    for (const answer of answers) answer[Symbol.dispose]();
    throw error;
  }
}
