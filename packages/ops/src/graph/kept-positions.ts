import { allocateFixed, type FixedVector, FLOAT64, plainColumn, type Scope, type Vector } from "@millrace/core";
import { flatten } from "@millrace/kernels";
import { type Graph, ordinalsBeside } from "./graph.ts";
import type { Column, Slot, StepFunction } from "./nodes.ts";
import type { FrameAggregate } from "./window.ts";

/**
 * The positions of the input's rows, if the fit saw exactly those in which `kept` is present, from `fitStart` on. They
 * may lie anywhere among the others, so a window counts them. `count` is the aggregate of that name.
 */
export function positionsOfKept(graph: Graph, kept: Column, fitStart: number, count: FrameAggregate): Slot {
  const schema = plainColumn({ name: "position", type: FLOAT64 });
  const [earlier] = graph.window("positions", {
    partitionBy: [],
    orderBy: ordinalsBeside(kept.slot),
    frame: { start: { by: "rows", back: Number.POSITIVE_INFINITY }, end: { by: "rows", back: 1 } },
    fields: [{ source: kept, schema, aggregate: count }],
  });
  const fixed = (scope: Scope, vector: Vector) => flatten(scope, vector) as FixedVector<Float64Array>;
  const place: StepFunction = (scope, vectors, { rows, ordinal }) => {
    const [{ valid }, { values }] = vectors.map((vector) => fixed(scope, vector));
    const positions = allocateFixed<Float64Array>(scope, FLOAT64, rows);
    for (let row = 0; row < rows; row++)
      positions.values[row] = valid === null || valid[row] ? fitStart + values[row] : -1 - ordinal - row;
    return [positions];
  };
  return graph.mapRows([kept, graph.cast(earlier, FLOAT64)], [schema], place, { readsPlace: true })[0].slot;
}
