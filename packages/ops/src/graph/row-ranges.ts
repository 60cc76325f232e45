import { BOOL, type FixedVector, fixedVector, plainColumn } from "@millrace/core";
import { flatten } from "@millrace/kernels";
import type { Graph } from "./graph.ts";
import type { Column } from "./nodes.ts";

/** Consecutive rows of the dataset at hand. */
export interface RowRange {
  readonly start: number;
  readonly rows: number;
}

/** A condition that is true of the input's rows within the ranges, if `test` is too. */
export function withinRanges(graph: Graph, ranges: readonly RowRange[], name: string, test?: Column): Column {
  return graph.mapRows(
    test ? [test] : [],
    [plainColumn({ name, type: BOOL })],
    (scope, [tested], { rows, ordinal }) => {
      const given = tested && (flatten(scope, tested) as FixedVector<Int32Array>);
      const flags = scope.zeros(Int32Array, rows);
      for (const range of ranges) {
        const [start, end] = [Math.max(0, range.start - ordinal), Math.min(rows, range.start + range.rows - ordinal)];
        if (start >= end) continue;
        if (given) flags.set(given.values.subarray(start, end), start);
        else flags.fill(1, start, end);
      }
      return [fixedVector(BOOL, flags, given?.valid)];
    },
    { readsPlace: true },
  )[0];
}
