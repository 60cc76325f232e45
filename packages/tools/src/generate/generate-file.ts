import { KiB } from "@millrace/core";
import { type TaskCode, writeParquetFile } from "@millrace/engine";
import { criteoColumns, type KeyKind } from "./criteo-columns.ts";

export const GROUP_ROWS = 500_000;
const BATCH_ROWS = 16 * KiB;

export interface GenerateInput {
  readonly rows: number;
  readonly keys: KeyKind;
  readonly seed: number;
  readonly uri: string;
  readonly firstRow: number;
}

export const generateFile: TaskCode<GenerateInput, null> = async ({ uri, firstRow, rows, keys, seed }, context) => {
  const columns = criteoColumns(keys);
  using scope = context.arena.open("generating rows");
  await writeParquetFile(context, { uri, fields: columns }, async (sink) => {
    for (let start = 0; start < rows; start += GROUP_ROWS) {
      const end = Math.min(rows, start + GROUP_ROWS);
      for (const [at, column] of columns.entries()) {
        using writer = sink.columns([at]);
        for (let row = start; row < end; row += BATCH_ROWS) {
          await writer.append([column.generate(scope, seed, firstRow + row, Math.min(BATCH_ROWS, end - row))]);
          scope.reset();
        }
        await writer.finish();
        context.advance((end - start) / columns.length);
      }
      sink.file.endGroup(end - start);
    }
  });
  return null;
};
