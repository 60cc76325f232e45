// One lane of a stream's columns, as it waits in scratch. Each block is one record: a list of values for each column,
// then packed indices and their number. If there are any indices, the values are a dictionary's entries. That is a
// third of the bytes, and writing and reading them back is most of what a stream costs.
import {
  BINARY,
  type BytesVector,
  bytesVector,
  type DataType,
  type DictionaryVector,
  type FixedVector,
  fixedVector,
  INT32,
  KiB,
  type ListVector,
  listVector,
  type Scope,
  structVector,
  type Vector,
  vectorOf,
} from "@millrace/core";
import type { VectorStream } from "@millrace/formats";
import { address, countValid, kernelsOf, slice, take } from "@millrace/kernels";
import { type Run, readRun, rowsPerBytes, type SpillContext, type SpillWriter } from "../../exchange/runs.ts";

/** Indices are spelt out this many at a time. */
const STEP_ROWS = 64 * KiB;

const widthFor = ({ length }: Vector): number => 32 - Math.clz32(length);
const listOf = (element: DataType) => ({ kind: "list", element }) as const;
const spanOf = (scope: Scope, length: number) => scope.copy(Int32Array, Int32Array.of(0, length));

function record(scope: Scope, columns: readonly Vector[], indices: Int32Array): Vector[] {
  const width = widthFor(columns[0]);
  const packed = scope.allocate(Uint8Array, Math.ceil(indices.length / 8) * width);
  kernelsOf(scope).pack(address(scope, indices), indices.length, width, packed.byteOffset);
  return [
    ...columns.map((column) => listVector(listOf(column.type), spanOf(scope, column.length), column)),
    bytesVector(BINARY, spanOf(scope, packed.length), packed),
    vectorOf(scope, INT32, [indices.length]),
  ];
}

/** Entries that vary in size are left out, since the reader could not tell how many of them it has room to spell out. */
const isWorthPacking = (column: Vector, rows: number): column is DictionaryVector =>
  column.layout === "dictionary" &&
  column.dictionary.entries.layout === "fixed" &&
  2 * column.dictionary.entries.length <= rows;

/** Appends rows to a lane's run, in blocks of up to about `blockBytes`. */
export async function appendLane(
  owner: Scope,
  writer: SpillWriter,
  lane: number,
  columns: readonly Vector[],
  blockBytes: number,
): Promise<void> {
  using scope = owner.fork();
  const rows = columns[0].length;
  const step = Math.ceil(rows / Math.ceil(rows / rowsPerBytes(columns, blockBytes)));
  for (let start = 0; start < rows; start += step) {
    const part = columns.map((column) => slice(scope, column, start, Math.min(rows, start + step)));
    const [first] = part;
    await writer.appendBlock(
      lane,
      part.length === 1 && isWorthPacking(first, first.length)
        ? record(scope, [first.dictionary.entries], first.indices)
        : record(scope, part, scope.allocate(Int32Array, 0)),
    );
    scope.reset();
  }
}

function spell(scope: Scope, entries: FixedVector, packed: Uint8Array, start: number, rows: number): Vector {
  const indices = scope.allocate(Int32Array, rows);
  kernelsOf(scope).unpack(packed.byteOffset, start, rows, widthFor(entries), indices.byteOffset);
  const { type, values, valid } = take(scope, entries, indices);
  // A dictionary has an entry for missing rows even where there are none.
  return fixedVector(type, values, valid && countValid(scope, valid) < rows ? valid : null);
}

/** A lane's rows, with its columns as the fields of one vector, so that they can be lined up with other lanes'. */
export async function* readLane(context: SpillContext, run: Run, types: readonly DataType[]): VectorStream {
  using scope = context.arena.open("reading a stream");
  const type = { kind: "struct", fields: types.map((field) => ({ name: "", type: field })) } as const;
  for await (const { columns } of readRun(context, run, [...types.map(listOf), BINARY, INT32])) {
    const values = columns.slice(0, -2).map((list) => (list as ListVector).elements);
    const { bytes } = columns.at(-2) as BytesVector;
    const [rows] = (columns.at(-1) as FixedVector<Int32Array>).values;
    if (rows === 0) yield structVector(type, values[0].length, values);
    for (let start = 0; start < rows; start += STEP_ROWS) {
      const column = spell(scope, values[0] as FixedVector, bytes, start, Math.min(STEP_ROWS, rows - start));
      yield structVector(type, column.length, [column]);
      scope.reset();
    }
  }
}
