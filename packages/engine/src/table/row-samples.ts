// A workflow does not keep the condition that it was fitted under. To tell whether another choice of rows has some of
// the fit's, it keeps the places of a few of them in their files.
import { DamagedScratchError } from "@millrace/core";
import { type ObjectStore, withReader } from "@millrace/storage";
import { fingerprint } from "../runtime/version.ts";
import { bitmapBytes } from "./selection-reader.ts";
import {
  fileKey,
  type RowSample,
  type RowSpan,
  type StoredTable,
  sourceOf,
  storedRowsOf,
  tableRows,
} from "./stored-table.ts";
import type { TableSource } from "./table-source.ts";

const SAMPLED_ROWS = 512;

/** The spans that keep any row, in order, each with its key in a sample and the place of its first row under that key. */
function* placedSpans(source: TableSource, table: StoredTable) {
  const keys = new Map(source.files.map((file) => [file.uri, fileKey(file)]));
  const ends = new Map<string, number>();
  let wholeKey: string | undefined;
  for (const file of table.files) {
    let key = keys.get(sourceOf(file));
    if (key === undefined) {
      wholeKey ??= fingerprint((source.chosen?.whole ?? source).identity);
      key = wholeKey;
    }
    for (const [group, rows] of storedRowsOf(file).entries()) {
      const [first, kept] = [ends.get(key) ?? 0, file.groupRows[group]];
      ends.set(key, first + rows);
      const spans: readonly RowSpan[] = kept > 0 ? (file.selections?.[group] ?? [{ start: 0, rows, kept }]) : [];
      for (const span of spans) if (span.kept > 0) yield { key, first: first + span.start, span };
    }
  }
}

/** Tells whether the span keeps a row, counted from its start. */
async function readKept(store: ObjectStore, span: RowSpan): Promise<(row: number) => boolean> {
  if (!span.bitmap) return () => true;
  const { object, offset } = span.bitmap;
  const bits = new Uint8Array(bitmapBytes(span));
  await withReader(store, object, (reader) => reader.read(bits, offset));
  return (row) => (bits[row >> 3] & (1 << (row & 7))) !== 0;
}

/** A source's table, whose origin has evenly spaced rows, the first and last among them, if its rows are chosen. */
export async function withSample(store: ObjectStore, source: TableSource, table: StoredTable): Promise<StoredTable> {
  if (!source.chosen) return table;
  const rows = tableRows(table);
  const count = Math.min(SAMPLED_ROWS, rows);
  const rankOf = (at: number) => (at < count ? Math.round((at * (rows - 1)) / Math.max(1, count - 1)) : rows);
  const sample: RowSample = {};
  let [taken, before] = [0, 0];
  for (const { key, first, span } of placedSpans(source, table)) {
    const end = before + span.kept;
    if (rankOf(taken) < end) {
      const isKept = await readKept(store, span);
      sample[key] ??= [];
      for (let row = 0, rank = before, wanted = rankOf(taken); wanted < end; row++) {
        if (row >= span.rows) throw new DamagedScratchError(span.bitmap!.object.uri);
        if (!isKept(row) || rank++ < wanted) continue;
        sample[key].push(first + row);
        wanted = rankOf(++taken);
      }
    }
    before = end;
  }
  return { ...table, origins: table.origins?.map((origin) => ({ ...origin, sample })) };
}

/** Whether a source's table has any row of the samples. */
export async function holdsAny(
  store: ObjectStore,
  source: TableSource,
  table: StoredTable,
  samples: readonly RowSample[],
): Promise<boolean> {
  if (samples.length === 0) return false;
  for (const { key, first, span } of placedSpans(source, table)) {
    const rows = samples.flatMap(
      (sample) => sample[key]?.map((place) => place - first).filter((row) => row >= 0 && row < span.rows) ?? [],
    );
    if (rows.length > 0 && rows.some(await readKept(store, span))) return true;
  }
  return false;
}
