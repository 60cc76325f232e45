import type { FixedArray } from "@millrace/core";
import type { Block } from "../pool.ts";
import type { Resident, Workspace } from "../workspace.ts";
import type { Piece } from "./batch.ts";

/**
 * Fills `target` with a result for each row of consecutive pieces. As many pieces as one transfer holds the results of
 * are in flight together, and share one wait. `run` writes a piece's results into the block, from `firstRow`.
 */
export async function gatherAnswers(
  workspace: Workspace,
  user: Resident | undefined,
  pieces: readonly Piece[],
  target: FixedArray,
  run: (piece: Piece, results: Block, firstRow: number) => Promise<void>,
): Promise<void> {
  const mostRows = workspace.batchBytes / target.BYTES_PER_ELEMENT;
  for (let first = 0, next = 1; first < pieces.length; first = next++) {
    const { start } = pieces[first];
    while (next < pieces.length && pieces[next].end - start <= mostRows) next++;
    const part = target.subarray(start, pieces[next - 1].end);
    using results = await workspace.allocate(part.byteLength, user);
    for (const piece of pieces.slice(first, next)) await run(piece, results, piece.start - start);
    await workspace.stream.read(results, 0, part);
  }
}
