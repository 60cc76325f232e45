// A matrix in scratch is a run with one column: its values, in the order that they have in memory.
import { type FixedVector, FLOAT64, fixedVector } from "@millrace/core";
import { type Run, readRun, writeRun } from "../../exchange/runs.ts";
import type { TaskContext } from "../context.ts";

export async function storeMatrix(context: TaskContext, values: Float64Array): Promise<Run> {
  const batch = { rows: values.length, columns: [fixedVector(FLOAT64, values)] };
  const run = await writeRun(context, [batch]);
  context.keep(run.object);
  return run;
}

async function eachPiece(context: TaskContext, run: Run, visit: (piece: Float64Array, start: number) => void) {
  let start = 0;
  for await (const { rows, columns } of readRun(context, run, [FLOAT64])) {
    visit((columns[0] as FixedVector<Float64Array>).values, start);
    start += rows;
  }
}

export const loadMatrix = (context: TaskContext, run: Run, into: Float64Array): Promise<void> =>
  eachPiece(context, run, (piece, start) => into.set(piece, start));

export const addStoredMatrix = (context: TaskContext, run: Run, into: Float64Array): Promise<void> =>
  eachPiece(context, run, (piece, start) => {
    for (let at = 0; at < piece.length; at++) into[start + at] += piece[at];
  });
