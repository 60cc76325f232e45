// A counting sort of buffered rows by the number of their partition. Fixed-width values are scattered to their places,
// which reads each cache line once. Gathering them would read it once for each partition that has a value in it.
import { allocateFixed, type FixedVector, fixedVector, INT32, type Scope, type Vector } from "@millrace/core";
import { concat, kernelsOf, sequence, slice, take } from "@millrace/kernels";
import type { RowBuffer } from "./row-buffer.ts";

function scattered(scope: Scope, pieces: readonly FixedVector[], places: Int32Array): FixedVector {
  const kernels = kernelsOf(scope);
  const valid = pieces.some((piece) => piece.valid) ? scope.allocate(Uint8Array, places.length).fill(1) : null;
  const column = allocateFixed(scope, pieces[0].type, places.length, valid);
  let next = places.byteOffset;
  for (const { values, valid: own, length } of pieces) {
    kernels.scatterValues(values.byteOffset, values.BYTES_PER_ELEMENT, next, length, column.values.byteOffset);
    if (own) kernels.scatterValues(own.byteOffset, 1, next, length, valid!.byteOffset);
    next += 4 * length;
  }
  return column;
}

/** Turns each row's number, which is below `count`, into its place. Gives where each number's rows start and the last end. */
export function placeByNumber(scope: Scope, numbers: Int32Array, count: number): Int32Array {
  const kernels = kernelsOf(scope);
  const starts = scope.zeros(Int32Array, count + 1);
  kernels.histogram(numbers.byteOffset, numbers.length, starts.byteOffset + 4, starts.length - 1);
  for (let number = 1; number < starts.length; number++) starts[number] += starts[number - 1];
  kernels.placeRows(numbers.byteOffset, numbers.length, scope.copy(Int32Array, starts).byteOffset);
  return starts;
}

/**
 * Drains a buffer whose first column is an int32 below `count`. `between` gives the other columns for some of the
 * sorted rows, of which each number has those from `starts[number]` on. `columns` are for measuring them.
 */
export function groupByNumber(scope: Scope, buffer: RowBuffer, count: number) {
  const [numbers, ...others] = buffer.pieces;
  const { values: places } = concat(scope, numbers) as FixedVector<Int32Array>;
  const starts = placeByNumber(scope, places, count);
  const columns = others.map((pieces) =>
    pieces[0].layout === "fixed" ? scattered(scope, pieces as FixedVector[], places) : concat(scope, pieces),
  );
  buffer.clear();
  const rows = () => [fixedVector(INT32, sequence(scope, places.length))];
  const order = columns.some(({ layout }) => layout !== "fixed") ? scattered(scope, rows(), places).values : undefined;
  const between = (block: Scope, start: number, end: number): Vector[] =>
    columns.map((column) =>
      column.layout === "fixed"
        ? slice(block, column, start, end)
        : take(block, column, order!.subarray(start, end) as Int32Array),
    );
  return { starts, columns, between };
}
