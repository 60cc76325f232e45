import { allocateFixed, FLOAT64, fixedVector, INT32, KiB, type Scope } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { equalLists, type Matrix, sequence } from "@millrace/kernels";
import { COMPONENT_FIELDS, type SizedField } from "@millrace/ops";
import type { TaskContext } from "../context.ts";
import { type WrittenTable, writeTable } from "../statistics/table-writer.ts";

const STEP_VALUES = 32 * KiB;
/** Loadings that are equal but for rounding, as those of a two-valued one-hot are, must not flip a sign by chance. */
const TIE = 1 - 1e-9;

/** The sign of the largest entry of a column: of the first, on a tie. */
function signOf({ values, stride }: Matrix, column: number): number {
  let largest = 0;
  for (let at = column; at < values.length; at += stride) largest = Math.max(largest, Math.abs(values[at]));
  let at = column;
  while (Math.abs(values[at]) < TIE * largest) at += stride;
  return values[at] < 0 ? -1 : 1;
}

function loadingsOf(scope: Scope, { values, stride }: Matrix, signs: readonly number[], first: number, rows: number) {
  const loadings = allocateFixed<Float64Array>(scope, FLOAT64, rows * signs.length);
  for (let row = first, at = 0; row < first + rows; row++)
    for (let column = 0; column < signs.length; column++)
      loadings.values[at++] = signs[column] * values[row * stride + column];
  return loadings;
}

/** Writes each place's mean, and its loadings on the first `components` of the vectors. */
export async function writeComponents(
  context: TaskContext,
  name: string,
  mean: Float64Array,
  vectors: Matrix,
  components: number,
): Promise<WrittenTable> {
  using scope = context.arena.open("writing a table");
  const signs = Array.from({ length: components }, (_, column) => signOf(vectors, column));
  const type = { kind: "list", element: FLOAT64, size: components } as const;
  const width = mean.length;
  const fields: SizedField[] = [
    { name: "position", type: INT32 },
    { name: COMPONENT_FIELDS[0], type: FLOAT64 },
    { name: COMPONENT_FIELDS[1], type, bytes: width * (4 + 8 * components) },
  ];
  function* batches(): Generator<Batch> {
    const step = Math.ceil(STEP_VALUES / components);
    for (let first = 0; first < width; first += step) {
      const rows = Math.min(step, width - first);
      const columns = [
        fixedVector(INT32, sequence(scope, rows, first)),
        fixedVector(FLOAT64, mean.subarray(first, first + rows)),
        equalLists(scope, type, loadingsOf(scope, vectors, signs, first, rows), rows),
      ];
      yield { rows, columns };
      scope.reset();
    }
  }
  return await writeTable(context, name, fields, batches());
}
