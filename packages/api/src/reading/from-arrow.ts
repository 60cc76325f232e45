import { usageError } from "@millrace/core";
import type { TableSource } from "@millrace/engine";
import { batchesFromArrow, fieldsFromArrow } from "@millrace/formats";
import { memoryInput } from "@millrace/sources";
import type { RecordBatch, Table } from "apache-arrow";

/** Told by its shape, since the caller's copy of apache-arrow may not be ours. */
export function arrowInput(table: Table | RecordBatch): TableSource {
  if (!Array.isArray(table?.schema?.fields) || !table.data)
    throw usageError(
      "Dataset.fromArrow needs a Table or RecordBatch of apache-arrow. For bytes, call tableFromIPC first.",
    );
  const fields = fieldsFromArrow(table.schema);
  const batches = [table.data].flat();
  return memoryInput(fields, function* (scope) {
    for (const batch of batches) yield* batchesFromArrow(scope, fields, batch);
  });
}
