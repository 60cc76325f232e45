// Rules out files and row groups by what their folders and footers say.
import { type Field, isInteger, loadAhead, MiB, parseValue, type Scope, sameType } from "@millrace/core";
import { chunkBounds, type Footer, readFooter } from "@millrace/formats";
import { createArena } from "@millrace/kernels";
import type { BoundsOf, ColumnBounds, Predicate, Verdict } from "@millrace/ops";
import { type ObjectStore, withReader } from "@millrace/storage";
import { fieldOf, footersAtOnce } from "./open-files.ts";
import { folderValue } from "./scanner.ts";
import type { FileRef, StoredFile, StoredTable } from "./stored-table.ts";

/** Address space, of which a few bounds at a time are touched. A footer, and so a bound, may have this many bytes. */
const ARENA_BYTES = 512 * MiB;

export const openPruningScope = (): Scope => createArena(ARENA_BYTES).open("pruning");

/** What a file's folders say of `columns`, which must be columns that no file holds. */
export const folderBounds =
  (file: Pick<FileRef, "partition">, columns: readonly Field[]): BoundsOf =>
  (name) => {
    const column = columns.find((field) => field.name === name);
    return column && { constant: folderValue(file, column) };
  };

function boundsIn(scope: Scope, footer: Footer, file: FileRef, group: number, column: Field): ColumnBounds | undefined {
  const field = fieldOf(footer, file, column);
  if (!field) return file.external?.column === column.name ? undefined : { constant: folderValue(file, column) };
  const { nullCount, range } = chunkBounds(scope, footer, field, group);
  if (nullCount === footer.groupRows[group]) return { constant: null };
  if (sameType(field.type, column.type)) return { range, hasNulls: nullCount !== 0 };
  // Other conversions may change the order of values, or make some missing.
  const keepsOrder = [field.type, column.type].every((type) => isInteger(type) && !("duration" in type));
  const [min, max] = (keepsOrder && range?.map((end) => parseValue(column.type, end))) || [];
  return min === undefined || max === undefined ? undefined : { range: [min, max], hasNulls: nullCount !== 0 };
}

/** For each row group of each file, of which of its rows the predicate is true. */
export async function judgeRowGroups(
  store: ObjectStore,
  { files }: StoredTable,
  schema: readonly Field[],
  predicate: Predicate,
): Promise<Verdict[][]> {
  using scope = openPruningScope();
  const columns = schema.filter(({ name }) => predicate.columns.includes(name));
  const verdicts: Verdict[][] = [];
  const load = async (file: StoredFile) =>
    [file, await withReader(store, file.ref, (reader) => readFooter(reader, file.ref.seal))] as const;
  for await (const [{ ref, groupRows }, footer] of loadAhead(files, footersAtOnce(schema.length), load)) {
    const judge = (group: number) => {
      const bounds = new Map(columns.map((column) => [column.name, boundsIn(scope, footer, ref, group, column)]));
      return predicate.judge(scope, (name) => bounds.get(name));
    };
    verdicts.push(groupRows.map((rows, group) => (rows === 0 ? "none" : judge(group))));
  }
  return verdicts;
}
