import { type Arena, dataError, GiB, KiB, locate } from "@millrace/core";
import {
  compressionOf,
  encodingOf,
  openByteSource,
  TextFault,
  TextWindow,
  tableEncoding,
  WESTERN_ENCODING,
  type Wrapping,
} from "@millrace/formats";
import { createArena } from "@millrace/kernels";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";

const HEAD_BYTES = 256 * KiB;

/** A text file, and how its bytes become text. */
export interface WrappedFile {
  readonly ref: ObjectInfo;
  readonly wrapping: Wrapping;
  /** The length of its byte order mark. */
  readonly textOffset: number;
}

export interface ReadPosition {
  /** In the text. By default, its start. */
  readonly offset?: number;
  readonly windowBytes?: number;
  /** How far the window may grow for a long row. */
  readonly mostWindowBytes?: number;
  readonly onRead?: (bytes: number) => void;
}

/** For looking at files before there is a job. It is address space, enough for zstd's largest window: little is touched. */
export const sniffingArena = (): Arena => createArena(2.5 * GiB);

export const faultError = (uri: string, line: number, message: string) => dataError(`${uri}, line ${line}: ${message}`);

/** Finds a file's compression and, unless it is given, its encoding. */
export async function unwrap(
  store: ObjectStore,
  arena: Arena,
  ref: ObjectInfo,
  given: string | undefined,
): Promise<WrappedFile> {
  try {
    return await withReader(store, ref, async (reader) => {
      const buffer = Buffer.allocUnsafe(HEAD_BYTES);
      const readHead = async (wrapping: Wrapping) => {
        await using source = openByteSource(arena, reader, wrapping, 0);
        return buffer.subarray(0, await source.read(buffer));
      };
      let head = await readHead({});
      const compression = compressionOf(head);
      if (compression) head = await readHead({ compression });
      const isWhole = head.length < HEAD_BYTES;
      // The label "utf-16" stands for little-endian, but its users mean either.
      const named = given === "utf-16le" ? (encodingOf(head, isWhole, ["utf-16le", "utf-16be"]) ?? given) : given;
      const found = named ?? tableEncoding(head, isWhole);
      const encoding = found === "utf-8" ? undefined : found;
      const hasMark = !encoding && head.toString("hex", 0, 3) === "efbbbf";
      return {
        ref,
        wrapping: { compression, encoding, ...(!given && found === WESTERN_ENCODING && { isAssumed: true }) },
        textOffset: hasMark ? 3 : 0,
      };
    });
  } catch (error) {
    throw locate(error, ref.uri);
  }
}

/** Calls `read` with a filled window. A fault that it lets through is numbered from the start of the window. */
export async function readText<T>(
  store: ObjectStore,
  arena: Arena,
  { ref, wrapping, textOffset }: WrappedFile,
  { offset = textOffset, windowBytes = 256 * KiB, mostWindowBytes, onRead }: ReadPosition,
  read: (window: TextWindow) => Promise<T>,
): Promise<T> {
  try {
    return await withReader(store, ref, async (reader) => {
      const source = openByteSource(arena, reader, wrapping, offset, onRead);
      await using window = new TextWindow(arena, source, offset, windowBytes, mostWindowBytes);
      await window.fill();
      return await read(window);
    });
  } catch (error) {
    throw error instanceof TextFault
      ? faultError(ref.uri, error.linesBefore + 1, error.message)
      : locate(error, ref.uri);
  }
}
