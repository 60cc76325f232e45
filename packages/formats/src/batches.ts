import type { Scope, Vector } from "@millrace/core";
import { slice } from "@millrace/kernels";

/** The same rows of several columns. The vectors last until the next batch is asked for. */
export interface Batch {
  readonly rows: number;
  readonly columns: readonly Vector[];
}

/** One column's rows, in pieces of whatever size suits it. A piece lasts until the next is asked for. */
export type VectorStream = AsyncGenerator<Vector, void, undefined>;

/** Lines streams up into batches by slicing, and so without copying. Stops when any of them ends. */
export async function* zipStreams(
  scope: Scope,
  streams: readonly VectorStream[],
): AsyncGenerator<Batch, void, undefined> {
  using slices = scope.fork();
  const cursors = streams.map((stream) => ({ stream, vector: undefined as Vector | undefined, used: 0 }));
  try {
    for (;;) {
      let rows = Number.POSITIVE_INFINITY;
      for (const cursor of cursors) {
        while (cursor.used === (cursor.vector?.length ?? 0)) {
          const next = await cursor.stream.next();
          if (next.done) return;
          cursor.vector = next.value;
          cursor.used = 0;
        }
        rows = Math.min(rows, cursor.vector!.length - cursor.used);
      }
      slices.reset();
      yield { rows, columns: cursors.map(({ vector, used }) => slice(slices, vector!, used, used + rows)) };
      for (const cursor of cursors) cursor.used += rows;
    }
  } finally {
    for (const stream of streams) await stream.return();
  }
}
