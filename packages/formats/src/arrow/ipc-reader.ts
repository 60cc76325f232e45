// The library decodes the metadata and lays out the arrays. The bytes are read here, into the arena: its own
// readers allocate whatever a file claims, outside the memory budget.
import {
  type Arena,
  dataError,
  dataViewOf,
  type Field,
  locate,
  MiB,
  MillraceError,
  messageOf,
  type Scope,
  sumOf,
} from "@millrace/core";
import type { ObjectReader } from "@millrace/storage";
import type * as Arrow from "apache-arrow";
import type { RecordBatch as BatchHeader, DictionaryBatch } from "apache-arrow/ipc/metadata/message";
import type { Batch } from "../batches.ts";
import { decompressLz4Frame } from "../codecs/lz4.ts";
import { decompressZstd } from "../codecs/zstd-decoder.ts";
import { checkFooter, checkMessage } from "./flat-table.ts";
import { batchesFromArrow } from "./from-arrow.ts";
import { ARROW, type ArrowLibrary, loadArrow } from "./library.ts";
import { invalidArrow } from "./stored-rows.ts";
import { fieldsFromArrow } from "./types.ts";

const MAGIC = "ARROW1";
const MOST_METADATA_BYTES = 64 * MiB;
const CONTINUATION = -1;

interface Located {
  readonly message: Arrow.Message;
  readonly bodyOffset: number;
}

/** One of `count` consecutive shares of a file's record batches. */
export interface ArrowShare {
  readonly number: number;
  readonly count: number;
}

const WHOLE: ArrowShare = { number: 0, count: 1 };

/** Negative, zero or positive as the place `at` out of `total` lies before a share, in it or after it. */
const compareToShare = (at: number, total: number, { number, count }: ArrowShare): number =>
  Math.floor((at * count) / total) - number;

async function readRange(reader: ObjectReader, offset: number, length: number): Promise<Buffer> {
  if (!(offset >= 0 && length >= 0 && length <= MOST_METADATA_BYTES && offset + length <= reader.info.size))
    throw invalidArrow("it ends early");
  const bytes = Buffer.alloc(length);
  await reader.read(bytes, offset);
  return bytes;
}

/** Undefined at the end of a stream. */
async function messageAt(arrow: ArrowLibrary, reader: ObjectReader, offset: number): Promise<Located | undefined> {
  if (offset === reader.info.size) return undefined;
  const word = async (at: number) => (await readRange(reader, at, 4)).readInt32LE();
  const start = offset + ((await word(offset)) === CONTINUATION ? 8 : 4);
  const length = await word(start - 4);
  if (length === 0) return undefined;
  const message = arrow.Message.decode(checkMessage(await readRange(reader, start, length)));
  if (!(message.bodyLength >= 0 && start + length + message.bodyLength <= reader.info.size))
    throw invalidArrow("it ends early");
  return { message, bodyOffset: start + length };
}

/**
 * The schema of a file, or of a stream that was saved as one. The messages are a share's record batches, and any
 * dictionaries that they may use.
 */
async function openMessages(arrow: ArrowLibrary, reader: ObjectReader, share = WHOLE) {
  const { size } = reader.info;
  if ((await readRange(reader, 0, MAGIC.length)).toString("latin1") !== MAGIC) {
    const first = await messageAt(arrow, reader, 0);
    if (!first?.message.isSchema()) throw dataError("It is neither an Arrow IPC file nor a stream.");
    async function* following(last: Located | undefined): AsyncGenerator<Located> {
      while (last) {
        const offset = last.bodyOffset + last.message.bodyLength;
        const order = compareToShare(offset, size, share);
        last = order > 0 ? undefined : await messageAt(arrow, reader, offset);
        if (last && (order === 0 || !last.message.isRecordBatch())) yield last;
      }
    }
    return { schema: first.message.header() as Arrow.Schema, messages: following(first) };
  }
  const tail = await readRange(reader, size - 10, 10);
  if (tail.toString("latin1", 4) !== MAGIC) throw invalidArrow("it ends early");
  const { Footer } = await import("apache-arrow/ipc/metadata/file");
  const footer = Footer.decode(
    checkFooter(await readRange(reader, size - 10 - tail.readInt32LE(), tail.readInt32LE())),
  );
  async function* listed(): AsyncGenerator<Located> {
    const batches = [...footer.recordBatches()].filter((_, at, { length }) => compareToShare(at, length, share) === 0);
    for (const { offset } of [...footer.dictionaryBatches(), ...batches]) {
      const found = await messageAt(arrow, reader, offset);
      if (!found) throw invalidArrow("its footer lists a batch that is not there");
      yield found;
    }
  }
  return { schema: footer.schema, messages: listed() };
}

async function readBuffers(scope: Scope, reader: ObjectReader, { message, bodyOffset }: Located, header: BatchHeader) {
  const body = scope.allocate(Uint8Array, message.bodyLength);
  await reader.read(body, bodyOffset);
  const decompress = header.compression?.type ? decompressZstd : decompressLz4Frame;
  return header.buffers.map(({ offset, length }) => {
    if (!(offset >= 0 && length >= 0 && offset + length <= body.length)) throw invalidArrow("a buffer is out of place");
    const stored = body.subarray(offset, offset + length);
    if (!header.compression || length === 0) return stored;
    const size = Number(dataViewOf(stored).getBigInt64(0, true));
    const packed = stored.subarray(8);
    if (size === -1) return packed;
    // Neither codec shrinks anything by more than this.
    if (!(size >= 0 && size <= 2 ** 16 * length)) throw invalidArrow("a buffer claims an impossible size");
    const out = scope.allocate(Uint8Array, size);
    if (size > 0 && !decompress(scope, packed, out)) throw invalidArrow("a buffer does not decompress");
    return out;
  });
}

/** The library reports damage with plain errors. */
const described = (error: unknown, { info }: ObjectReader) =>
  locate(error instanceof MillraceError ? error : invalidArrow(messageOf(error).replace(/\.$/, "")), info.uri);

export async function readArrowFields(reader: ObjectReader): Promise<Field[]> {
  const arrow = await loadArrow();
  try {
    return fieldsFromArrow((await openMessages(arrow, reader)).schema);
  } catch (error) {
    throw described(error, reader);
  }
}

/** A record batch lists a node for each array, depth first. A dictionary's own arrays are in its batch. */
const nodeCount = ({ type }: Arrow.Field): number =>
  1 + (type.typeId === ARROW.dictionary ? 0 : sumOf(type.children ?? [], nodeCount));

/** The names of the columns in which every row is missing. It reads the batches' headers for as long as there are any. */
export async function blankArrowColumns(reader: ObjectReader): Promise<Set<string>> {
  const arrow = await loadArrow();
  try {
    const { schema, messages } = await openMessages(arrow, reader);
    const blank = new Set(schema.fields.map(({ name }) => name));
    for await (const { message } of messages) {
      if (!message.isRecordBatch()) continue;
      const { nodes } = message.header() as BatchHeader;
      let node = 0;
      for (const field of schema.fields) {
        if (nodes[node]?.nullCount !== nodes[node]?.length) blank.delete(field.name);
        node += nodeCount(field);
      }
      if (blank.size === 0) break;
    }
    return blank;
  } catch (error) {
    throw described(error, reader);
  }
}

/** The rows of an IPC file or stream. One record batch at a time is in memory, with the dictionaries. */
export async function* readArrowBatches(
  arena: Arena,
  reader: ObjectReader,
  share = WHOLE,
  mostStepBytes?: number,
): AsyncGenerator<Batch> {
  const arrow = await loadArrow();
  const { CompressedVectorLoader } = await import("apache-arrow/visitor/vectorloader");
  using scope = arena.open("an Arrow record batch");
  const dictionaries = new Map<number, Arrow.Vector>();
  const dictionaryScopes = new Map<number, Scope>();
  try {
    const { schema, messages } = await openMessages(arrow, reader, share);
    const fields = fieldsFromArrow(schema);
    const load = async (owner: Scope, at: Located, header: BatchHeader, types: Arrow.DataType[]) => {
      const { nodes, buffers, variadicBufferCounts: counts } = header;
      if (counts?.some((count) => count > buffers.length)) throw invalidArrow("a view has more buffers than its batch");
      const bytes = await readBuffers(owner, reader, at, header);
      const loader = new CompressedVectorLoader(bytes, nodes, buffers, dictionaries, schema.metadataVersion, counts);
      return loader.visitMany(types);
    };
    for await (const at of messages) {
      if (at.message.isDictionaryBatch()) {
        const { id, isDelta, data } = at.message.header() as DictionaryBatch;
        const owner = dictionaryScopes.get(id) ?? arena.open("Arrow dictionaries");
        dictionaryScopes.set(id, owner);
        if (!isDelta) owner.reset();
        const earlier = (isDelta && dictionaries.get(id)?.data) || [];
        dictionaries.set(
          id,
          new arrow.Vector([...earlier, ...(await load(owner, at, data, [schema.dictionaries.get(id)!]))]),
        );
      } else if (at.message.isRecordBatch()) {
        const header = at.message.header() as BatchHeader;
        const children = await load(
          scope,
          at,
          header,
          schema.fields.map(({ type }) => type),
        );
        yield* batchesFromArrow(scope, fields, { length: header.length, children }, mostStepBytes);
        scope.reset();
      } else throw invalidArrow("it has a second schema");
    }
  } catch (error) {
    throw described(error, reader);
  } finally {
    for (const owner of dictionaryScopes.values()) owner[Symbol.dispose]();
  }
}
