import { usageError } from "@millrace/core";
import type { TableSource } from "@millrace/engine";
import { batchesFromArrow, fieldsFromArrow } from "@millrace/formats";
import { memoryInput } from "@millrace/sources";
import type { RecordBatch, Table } from "apache-arrow";

/** Told by its shape, since the caller's copy of apache-arrow may not be ours. */
export function isArrow(given: unknown): given is Table | RecordBatch {
  const table = given as Partial<Table> | undefined;
  return typeof table?.getChildAt === "function" && Array.isArray(table.schema?.fields);
}

export function arrowInput(table: Table | RecordBatch): TableSource {
  if (!isArrow(table))
    throw usageError(
      "Dataset.fromArrow needs a Table or RecordBatch of apache-arrow. For bytes, call tableFromIPC first.",
    );
  const fields = fieldsFromArrow(table.schema);
  const batches = [table.data].flat();
  return memoryInput(fields, function* (scope) {
    for (const batch of batches) yield* batchesFromArrow(scope, fields, batch);
  });
}
