// No value is read to tell a copy of the fit's rows from other data: only sizes, numbers of rows and names are known.

import { groupBy, sumOf } from "@millrace/core";
import type { ObjectStore } from "@millrace/storage";
import { holdsAny } from "../table/row-samples.ts";
import {
  fileKey,
  fileRows,
  type Origin,
  type StoredTable,
  sourceOf,
  storedRowsOf,
  tableRows,
} from "../table/stored-table.ts";
import { type TableSource, wholeOrigin } from "../table/table-source.ts";

/** `among` has the files that rows were chosen from, each by its `fileKey` and with all its rows. */
export type FitOrigin = Origin & { readonly among?: { key: string; size: number; rows: number }[] };

export const originsOf = ({ origins, files }: StoredTable): readonly Origin[] =>
  origins ??
  files.map((file) => ({ uri: file.ref.uri, size: file.ref.size, version: file.ref.version, rows: fileRows(file) }));

/** The files of a source's table as they are before any rows are left out, and how many each `kept`. */
export function wholeFiles({ chosen, files }: TableSource, table: StoredTable): (Origin & { kept: number })[] {
  if (!chosen) return originsOf(table).map((origin) => ({ ...origin, kept: origin.rows }));
  const [byUri, whole] = [new Map(files.map((file) => [file.uri, file])), wholeOrigin(chosen.whole)];
  return [...groupBy(table.files, (file) => byUri.get(sourceOf(file)) ?? whole)].map(([file, stored]) => ({
    ...file,
    rows: sumOf(stored.flatMap(storedRowsOf), Number),
    kept: sumOf(stored, fileRows),
  }));
}

const shapeOf = ({ size, rows }: Pick<Origin, "size" | "rows">): string => `${size} ${rows}`;

const keysOf = (origin: Origin): string[] => [fileKey(origin), ...(origin.chosenFrom ?? [])];

/** The files of one write differ only in numbers and in the values of partitions. */
const seriesOf = ({ uri }: Origin): string => uri.replace(/=[^/]*(?=\/)|\d+/g, "");

/**
 * The names of the files that seem to hold rows of the fit's without being its own. `changed` are the fit's own under
 * another version. With `keepsSome`, rows that the fit chose may be there only to be looked back at.
 */
export async function findCopies(
  store: ObjectStore,
  fitted: readonly FitOrigin[],
  source: TableSource,
  table: StoredTable,
  { changed, keepsSome }: { readonly changed: readonly string[]; readonly keepsSome: boolean },
): Promise<string[]> {
  const given = wholeFiles(source, table);
  const [own, renewed] = [new Set(fitted.flatMap(keysOf)), new Set(changed)];
  const others = given.filter((file) => file.uri && file.kept > 0 && !own.has(fileKey(file)) && !renewed.has(file.uri));
  const shapes = new Set(fitted.filter(({ uri }) => uri).map(shapeOf));
  const copies = others.filter((file) => shapes.has(shapeOf(file)));
  if (copies.length > 0) return copies.map(({ uri }) => uri);

  // A copy has its rows in the same places, so the fit's sample tells whether the two choices meet.
  const chosenFrom = fitted.flatMap(({ among = [], sample }) =>
    among.map((file) => ({ ...file, places: sample?.[file.key] ?? [] })),
  );
  const byShape = groupBy(chosenFrom, shapeOf);
  const alike = others.filter((file) => byShape.has(shapeOf(file)));
  if (alike.length > 0) {
    const placesIn = (file: Origin) => byShape.get(shapeOf(file))!.flatMap(({ places }) => places);
    const sample = Object.fromEntries(alike.map((file) => [fileKey(file), placesIn(file)]));
    return !keepsSome && (await holdsAny(store, source, table, [sample])) ? alike.map(({ uri }) => uri) : [];
  }

  // The same rows in another format, or cut into other files, have only their number in common with the fit's.
  if (changed.length > 0 || [...given, ...originsOf(table)].flatMap(keysOf).some((key) => own.has(key))) return [];
  const rowsIn = (files: readonly { readonly rows: number }[]) => sumOf(files, ({ rows }) => rows);
  const totals = [rowsIn(fitted)];
  // Two choices from such copies may well have no row in common.
  if (!source.chosen && !keepsSome) totals.push(sumOf(fitted, ({ among, rows }) => (among ? rowsIn(among) : rows)));
  const isCopy = (files: typeof given) => files.some(({ kept }) => kept > 0) && totals.includes(rowsIn(files));
  const copy = [given, ...groupBy(given, seriesOf).values()].find(isCopy);
  if (copy) return [copy[0].uri || "The data"];
  return totals[0] > 0 && tableRows(table) === totals[0] ? ["The data"] : [];
}
