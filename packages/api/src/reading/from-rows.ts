import { isNested, usageError } from "@millrace/core";
import type { TableSource } from "@millrace/engine";
import { memoryInput } from "@millrace/sources";
import { Misfit, RowBuffer } from "./row-buffer.ts";
import { inferFields, type Row, sortOf } from "./row-types.ts";

const STEP_ROWS = 4096;
const NESTED_STEP_ROWS = 16;

/** The rows are copied, so later changes to them have no effect. */
export function rowsInput(rows: readonly object[]): TableSource {
  if (!Array.isArray(rows) || rows.length === 0 || rows.findIndex((row) => sortOf(row) !== "object") >= 0)
    throw usageError("Dataset.fromRows needs an array of one or more objects, such as [{ user: 1, item: 'a' }].");
  const fields = inferFields(rows);
  const buffer = new RowBuffer(fields);
  // The rows' identity, which saved workflows record, depends on where their batches end.
  const step = fields.some(({ type }) => isNested(type)) ? NESTED_STEP_ROWS : STEP_ROWS;
  const batches = rows.flatMap((row: Row, at) => {
    try {
      buffer.add(row);
    } catch (error) {
      if (!(error instanceof Misfit)) throw error;
      throw usageError(
        `Dataset.fromRows: at row ${at}, ${error.message}. Give it one type, with null where it is missing.`,
      );
    }
    return (at + 1) % step === 0 || at === rows.length - 1 ? buffer.take() : [];
  });
  return memoryInput(fields, function* (scope) {
    for (const batchIn of batches) {
      yield batchIn(scope);
      scope.reset();
    }
  });
}
