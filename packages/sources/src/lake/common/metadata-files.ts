// Reads a table's metadata a piece at a time, since one commit or manifest may be larger than the memory limit.
import { dataError, KiB, messageOf } from "@millrace/core";
import { type FileRef, type Scanner, slicesOf } from "@millrace/engine";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";
import * as z from "zod";
import { mapColumns } from "./map-columns.ts";
import type { LakeField } from "./snapshot.ts";

const PIECE_BYTES = 256 * KiB;
/** Most files are one piece, and a long log on object storage would otherwise be read a round trip at a time. */
export const FILES_AHEAD = 16;

export const damagedMetadata = (uri: string, problem: unknown) =>
  dataError(
    `${uri} is damaged: ${messageOf(problem).replace(/\.$/, "")}. Restore it, or read another version of the table.`,
  );

/** `what` says what the file is to the table, such as "a data file". */
export async function requireFile(store: ObjectStore, uri: string, what: string): Promise<ObjectInfo> {
  const info = await store.stat(uri);
  if (info) return info;
  throw dataError(
    `${uri}, ${what} of this version of the table, is missing. It was vacuumed or expired, or the table was copied in part. Read a later version, or restore the file.`,
  );
}

export function checkShape<Shape>(schema: z.ZodType<Shape>, value: unknown, uri: string): Shape {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [{ path, message }] = error.issues;
  throw damagedMetadata(uri, `${z.core.toDotPath(path) || "an entry"} is not as the format has it (${message})`);
}

export function parseDocument(text: string, uri: string, parse: (text: string) => unknown = JSON.parse): unknown {
  try {
    return parse(text);
  } catch (error) {
    throw damagedMetadata(uri, `it is not valid JSON (${messageOf(error).slice(0, 200)})`);
  }
}

export interface OpenedFile extends ObjectInfo {
  readonly pieces: AsyncIterable<Buffer>;
}

/** Fetches the first piece at once, and the others as they are asked for. */
export async function openPieces(store: ObjectStore, info: ObjectInfo): Promise<OpenedFile> {
  async function pieceAt(offset: number): Promise<Buffer> {
    const piece = Buffer.allocUnsafe(Math.min(PIECE_BYTES, info.size - offset));
    await withReader(store, info, (reader) => reader.read(piece, offset));
    return piece;
  }
  if (info.size === 0) throw damagedMetadata(info.uri, "it is empty");
  const first = await pieceAt(0);
  async function* pieces() {
    yield first;
    for (let offset = PIECE_BYTES; offset < info.size; offset += PIECE_BYTES) yield await pieceAt(offset);
  }
  return { ...info, pieces: pieces() };
}

/** Scans the columns of a whole Parquet file. Those that it lacks are null, unless they are `required`. */
export async function* scanFile(scanner: Scanner, file: FileRef, columns: readonly LakeField[], required = false) {
  const { footer } = await scanner.open(file);
  const mapping = mapColumns(columns, footer.fields);
  const lacking =
    required && columns.find(({ name }) => mapping?.[name] === null || !(mapping?.[name] ?? footer.field(name)));
  if (lacking) throw damagedMetadata(file.uri, `it lacks the column ${lacking.name}`);
  yield* scanner.scan(columns, slicesOf({ files: [{ ref: { ...file, mapping }, groupRows: footer.groupRows }] }));
}
