import { createHash } from "node:crypto";
import {
  type DataType,
  type Field,
  INT64,
  KiB,
  MiB,
  type Scope,
  sumOf,
  type Vector,
  valueBytesIn,
} from "@millrace/core";
import { QUICK_SNAPPY } from "@millrace/formats";
import { concat, slice } from "@millrace/kernels";
import type { KeyedStatistic, SavedTable, TablePart } from "@millrace/ops";
import type { ObjectInfo } from "@millrace/storage";
import type { Batches } from "../../exchange/runs.ts";
import type { TableLocations } from "../../runtime/loaded-workflow.ts";
import type { Tuning } from "../../runtime/tuning.ts";
import { type ParquetSink, writeParquetFile } from "../../table/parquet-sink.ts";
import type { TaskContext } from "../context.ts";

const STEP_ROWS = 28 * KiB;
const STEP_KEY_BYTES = 512 * KiB;
const STEP_BYTES = 2 * MiB;
const GROUP_BYTES = 8 * MiB;

const CHECKSUM_DIGITS = 16;

/** Users read a vocabulary's files, so it is seldom cut. Rows with measures, and those of side tables, take far longer to write. */
const PART_ROWS = { narrow: 4 * MiB, wide: 256 * KiB, side: 512 * KiB };

/** Every part of a table but the last has exactly this many rows, so that tasks can write parts side by side. */
export const partRowsOf = ({ partRows }: Tuning, statistic?: KeyedStatistic): number =>
  partRows ?? (statistic?.measures.length ? PART_ROWS.wide : PART_ROWS.narrow);

export const sidePartRows = ({ partRows }: Tuning): number => partRows ?? PART_ROWS.side;

/** One table from those that several tasks wrote, in order. */
export const joinTables = (tables: readonly SavedTable[]): SavedTable => ({
  ...tables[0],
  parts: tables.flatMap(({ parts }) => parts),
  rows: sumOf(tables, ({ rows }) => rows),
  keyBytes: sumOf(tables, ({ keyBytes }) => keyBytes),
});

export interface WrittenTable {
  readonly table: SavedTable;
  readonly locations: TableLocations;
}

/** Where the step that begins at `start` ends, or undefined if that depends on rows still to come. */
function stepEnd(columns: readonly Vector[], start: number, mostRows: number): number | undefined {
  const isFull = (end: number) =>
    end - start >= Math.min(STEP_ROWS, mostRows) ||
    valueBytesIn(columns[0], start, end) >= STEP_KEY_BYTES ||
    sumOf(columns, (column) => valueBytesIn(column, start, end)) >= STEP_BYTES;
  let [low, high] = [start, columns[0].length];
  if (!isFull(high)) return undefined;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isFull(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Cuts rows at places that follow from the rows alone, so that a table's bytes never depend on how it was computed. */
async function* evenSteps(owner: Scope, batches: Batches, partRows: number): AsyncGenerator<readonly Vector[], void> {
  using first = owner.fork();
  using second = owner.fork();
  let [scope, spare] = [first, second];
  let left: readonly Vector[] = [];
  let written = 0;
  for await (const batch of batches) {
    [scope, spare] = [spare, scope];
    const columns = batch.columns.map((column, at) => concat(scope, left.length > 0 ? [left[at], column] : [column]));
    spare.reset();
    const part = (start: number, end: number) => columns.map((column) => slice(scope, column, start, end));
    let start = 0;
    const nextEnd = () => stepEnd(columns, start, partRows - (written % partRows));
    for (let end = nextEnd(); end !== undefined; end = nextEnd()) {
      yield part(start, end);
      written += end - start;
      start = end;
    }
    left = part(start, columns[0].length);
  }
  if (left.length > 0 && (left[0].length > 0 || written === 0)) yield left;
}

/** The first two fields of every table of counts. */
export const countFields = (keyType: DataType): Field[] => [
  { name: "value", type: keyType },
  { name: "count", type: INT64 },
];

/** Writes one part into the job's scratch. The name that it will be saved under ends in its checksum. */
async function writePart(
  context: TaskContext,
  name: string,
  [key, ...values]: readonly Field[],
  fill: (sink: ParquetSink) => Promise<number>,
): Promise<{ part: TablePart; object: ObjectInfo }> {
  const hash = createHash("sha256");
  const fields = [{ ...key, isDistinct: true }, ...values];
  let rows = 0;
  // Where row groups end must not follow from the arena, or the checksum would.
  const target = { uri: context.newUri("tables"), fields, groupBytes: GROUP_BYTES, sealing: "detached" } as const;
  const onBytes = (bytes: Uint8Array) => void hash.update(bytes);
  const { ref: object } = await writeParquetFile(context, { ...target, codec: QUICK_SNAPPY, onBytes }, async (sink) => {
    rows = await fill(sink);
  });
  const file = `${name.replace(/[^A-Za-z0-9_]/g, "_").slice(0, 48)}-${hash.digest("hex").slice(0, CHECKSUM_DIGITS)}.parquet`;
  return { object, part: { file, size: object.size, rows } };
}

/** Writes a table into the job's scratch, in parts of a size that any reader can take whole. */
export async function writeTable(
  context: TaskContext,
  name: string,
  fields: readonly Field[],
  batches: Batches,
  partRows = partRowsOf(context.tuning),
): Promise<WrittenTable> {
  using scope = context.arena.open("writing a table");
  const steps = evenSteps(scope, batches, partRows);
  const parts: TablePart[] = [];
  const locations: Record<string, ObjectInfo> = {};
  let keyBytes = 0;
  try {
    let step = await steps.next();
    do {
      const { part, object } = await writePart(context, name, fields, async (sink) => {
        let rows = 0;
        for (; !step.done && rows < partRows; step = await steps.next()) {
          const [keys] = step.value;
          await sink.append(step.value);
          rows += keys.length;
          keyBytes += valueBytesIn(keys, 0, keys.length);
        }
        return rows;
      });
      parts.push(part);
      locations[part.file] = object;
    } while (!step.done);
  } finally {
    await steps.return();
  }
  return { locations, table: { parts, rows: sumOf(parts, ({ rows }) => rows), keyBytes, fields } };
}
