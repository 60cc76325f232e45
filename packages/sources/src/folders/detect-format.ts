import { usageError } from "@millrace/core";
import { BED_MAGIC } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, withoutQuery, withReader } from "@millrace/storage";

export type FormatFamily = "parquet" | "arrow" | "plink" | "text";

/** A file whose name says what it is must be that: a damaged Parquet file is never read as text. */
const BY_NAME: readonly (readonly [RegExp, FormatFamily])[] = [
  [/\.(parquet|parq|pq)$/i, "parquet"],
  [/\.(arrows?|feather|ipc)$/i, "arrow"],
  [/\.(bed|bim|fam)$/i, "plink"],
  [/\.(csv|tsv|tab|jsonl?|ndjson)(\.(gz|zst))?$/i, "text"],
];

const byName = ({ uri }: ObjectInfo) => BY_NAME.find(([pattern]) => pattern.test(withoutQuery(uri)))?.[1];

async function byContents(store: ObjectStore, file: ObjectInfo): Promise<FormatFamily> {
  const head = Buffer.alloc(Math.min(6, file.size));
  if (head.length > 0) await withReader(store, file, (reader) => reader.read(head, 0));
  const magic = head.toString("latin1");
  if (/^PAR[1E][^\t -~]/.test(magic)) return "parquet";
  if (/^(ARROW1|\xff{4})/.test(magic)) return "arrow";
  return head.subarray(0, 3).equals(BED_MAGIC) ? "plink" : "text";
}

/** The one format of some files. Of those whose names do not tell, only the first and the last are looked at. */
export async function detectFormat(store: ObjectStore, files: readonly ObjectInfo[]): Promise<FormatFamily> {
  const found = new Map<FormatFamily, string>();
  for (const file of files) if (byName(file)) found.set(byName(file)!, file.uri);
  // PLINK leaves logs and the like beside its three files.
  if (found.size === 1 && found.has("plink")) return "plink";
  const unnamed = files.filter((file) => !byName(file) && file.size > 0);
  for (const file of new Set(unnamed.length > 0 ? [unnamed[0], unnamed.at(-1)!] : []))
    found.set(await byContents(store, file), file.uri);
  const [first, second] = found;
  if (!second) return first?.[0] ?? "text";
  throw usageError(
    `The input mixes formats: ${first[1]} is ${first[0]}, but ${second[1]} is ${second[0]}. Choose the files of one with a glob, such as "folder/*.parquet".`,
  );
}
