import { crc32 } from "node:zlib";
import { type ObjectStore, withReader } from "@millrace/storage";
import roaring from "roaring-wasm";
import { damagedMetadata, requireFile } from "../common/metadata-files.ts";
import type { DeletionVector } from "../common/snapshot.ts";
import { decodeZ85 } from "../common/z85.ts";
import type { LiveRows } from "./live-rows.ts";

const MAGIC = 1681511377;
/** The magic number, the number of bitmaps, and the first one's key, which is the high half of its row numbers. */
const HEADER_BYTES = 16;

/** In a file, a vector lies between its size and its checksum, which are big-endian though it is not. */
async function readFramed(store: ObjectStore, uri: string, offset: number, size: number): Promise<Buffer> {
  const file = await requireFile(store, uri, "a deletion vector");
  if (offset + size + 8 > file.size) throw damagedMetadata(uri, "it is cut short");
  const frame = Buffer.allocUnsafe(size + 8);
  await withReader(store, file, (reader) => reader.read(frame, offset));
  const bytes = frame.subarray(4, -4);
  if (frame.readUInt32BE(0) !== size || frame.readUInt32BE(size + 4) !== crc32(bytes))
    throw damagedMetadata(uri, "a deletion vector does not match its checksum");
  return bytes;
}

/** `dataUri` is the file that the vector is of. */
export async function applyVector(store: ObjectStore, vector: DeletionVector, dataUri: string, live: LiveRows) {
  const { size, rows } = vector;
  const bytes =
    "inline" in vector
      ? decodeZ85(vector.inline).subarray(0, size)
      : await readFramed(store, vector.uri, vector.offset, size);
  const damaged = (problem: unknown) => damagedMetadata(`The deletion vector of ${dataUri}`, problem);
  if (bytes.length < 4 || bytes.readUInt32LE(0) !== MAGIC) throw damaged("it is not a portable bitmap");
  if (rows === 0) return;
  if (bytes.length < HEADER_BYTES || bytes.readBigUInt64LE(4) !== 1n || bytes.readUInt32LE(12) !== 0)
    throw damaged("it does not delete rows among the first 2^32");
  await roaring.roaringLibraryInitialize();
  const bitmap = new roaring.RoaringBitmap32();
  try {
    try {
      bitmap.deserialize(bytes.subarray(HEADER_BYTES), "portable");
    } catch (error) {
      throw damaged(error);
    }
    if (bitmap.size !== rows) throw damaged(`it deletes ${bitmap.size} rows, where the log says ${rows}`);
    for (const row of bitmap) live.delete(row);
  } finally {
    bitmap.dispose();
  }
}
