import { type TableUse, valuesByWidth } from "@millrace/ops";
import type { TableLocations } from "../runtime/loaded-workflow.ts";
import type { Scanner } from "./scanner.ts";
import type { ScannedBatch } from "./slice-batches.ts";
import { type StoredFile, slicesOf } from "./stored-table.ts";

/** A saved table's key column, followed by the value columns of the use. Those that are shared are left out. */
export async function* readTable(
  scanner: Scanner,
  use: TableUse,
  locations: TableLocations,
): AsyncGenerator<ScannedBatch> {
  const { table, isShared } = use;
  const [keys, values] = isShared ? [[], valuesByWidth(use).varying] : [[table.fields[0]], use.values];
  const fields = [...keys, ...values.map((name) => table.fields.find((field) => field.name === name)!)];
  if (fields.length === 0) return;
  const files: StoredFile[] = [];
  for (const ref of table.parts.map(({ file }) => locations[file]))
    files.push({ ref, groupRows: (await scanner.open(ref)).footer.groupRows });
  yield* scanner.scan(fields, slicesOf({ files }));
}
