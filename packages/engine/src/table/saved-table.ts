import type { TableUse } from "@millrace/ops";
import type { TableLocations } from "../runtime/loaded-workflow.ts";
import type { Scanner } from "./scanner.ts";
import type { ScannedBatch } from "./slice-batches.ts";
import { type StoredFile, slicesOf } from "./stored-table.ts";

/** A saved table's key column, unless the use shares it, followed by the value columns of the use. */
export async function* readTable(
  scanner: Scanner,
  { table, values, hasSharedKeys }: TableUse,
  locations: TableLocations,
): AsyncGenerator<ScannedBatch> {
  const keys = hasSharedKeys ? [] : [table.fields[0]];
  const fields = [...keys, ...values.map((name) => table.fields.find((field) => field.name === name)!)];
  if (fields.length === 0) return;
  const files: StoredFile[] = [];
  for (const ref of table.parts.map(({ file }) => locations[file]))
    files.push({ ref, groupRows: (await scanner.open(ref)).footer.groupRows });
  yield* scanner.scan(fields, slicesOf({ files }));
}
