import type { IncomingMessage } from "node:http";
import {
  type DataType,
  type Field,
  isFloat,
  KiB,
  MillraceError,
  messageOf,
  type Scope,
  sumOf,
  usageError,
  type Value,
  type Vector,
  valuesOf,
  vectorBytes,
  vectorOf,
} from "@millrace/core";
import { loadArrow, RecordBatchBuilder, readArrowBatches, readArrowFields, standardJson } from "@millrace/formats";
import { concat, slice } from "@millrace/kernels";
import { FieldError, type PlainValue, plainJson, type RowTransformer, toPlainValue } from "@millrace/ops";
import type { ObjectReader } from "@millrace/storage";
import { parsedJsonBytes, plainValuesBytes } from "./heap-sizes.ts";
import { restoreDigits } from "./long-numbers.ts";
import { Busy, type Claim } from "./request-memory.ts";

/** An answer becomes objects, and then text, this much at a time. */
const ANSWER_STEP_BYTES = 32 * KiB;
/** The builder's parts, its batch, and the stream. */
const ARROW_COPIES = 3;

/** A body that is not in its format at all, as against one whose rows are wrong. */
export class MalformedBody extends Error {}

/** Reads a body into one array, or gives undefined if it has more than `mostBytes`. `onChunk` follows each piece. */
export async function readBody(incoming: IncomingMessage, mostBytes: number, onChunk: () => void) {
  const body = Buffer.allocUnsafe(mostBytes);
  let length = 0;
  try {
    for await (const chunk of incoming.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      if (length + chunk.length > mostBytes) return undefined;
      length += chunk.copy(body, length);
      onChunk();
    }
  } catch {
    throw new MalformedBody("The connection closed before the body ended.");
  }
  return body.subarray(0, length);
}

export function parseJson(transformer: RowTransformer, body: Uint8Array, claim: Claim): unknown {
  claim.grow(parsedJsonBytes(body));
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(body);
    return restoreDigits(transformer, text, JSON.parse(standardJson(text)), claim);
  } catch (error) {
    if (error instanceof MillraceError || error instanceof Busy) throw error;
    throw new MalformedBody(
      `The body is not JSON in UTF-8: ${messageOf(error)}. Send an object, or a list of objects.`,
    );
  }
}

/** The rows as a JSON list. */
export function toJsonRows(scope: Scope, transformer: RowTransformer, outputs: readonly Vector[], claim: Claim) {
  const { length } = outputs[0];
  const step = Math.max(1, Math.floor((ANSWER_STEP_BYTES * length) / Math.max(1, sumOf(outputs, vectorBytes))));
  const parts = [Buffer.from("[")];
  using own = scope.fork();
  for (let start = 0; start < length; start += step, own.reset()) {
    const rows = transformer.toRows(outputs.map((output) => slice(own, output, start, Math.min(length, start + step))));
    const part = Buffer.from((start > 0 ? "," : "") + plainJson(rows).slice(1, -1));
    claim.grow(2 * part.length);
    parts.push(part);
  }
  return Buffer.concat([...parts, Buffer.from("]")]);
}

function readerOf(body: Uint8Array): ObjectReader {
  return {
    info: { uri: "The body", size: body.length, version: "" },
    async read(target, offset) {
      if (offset + target.length > body.length) throw usageError("It ends early.");
      target.set(body.subarray(offset, offset + target.length));
    },
    async close() {},
  };
}

/** A column is held to the same rules as the values of JSON. */
function asInput(scope: Scope, transformer: RowTransformer, at: number, vector: Vector, claim: Claim): Vector {
  const { type } = transformer.inputs[at];
  if (transformer.takesAsItIs(at, vector.type)) return vector;
  claim.grow(plainValuesBytes(vector));
  return transformer.toColumn(
    scope,
    at,
    valuesOf(vector).map((value) => plainNumber(type, vector.type, value)),
  );
}

/** A decimal's plain form is text, which only a decimal or an integer takes. */
function plainNumber(wanted: DataType, type: DataType, value: Value): PlainValue {
  const plain = toPlainValue(type, value);
  const isText = type.kind === "decimal" && plain !== null && wanted.kind !== "decimal";
  if (!isText) return plain;
  return type.scale > 0 ? Number(plain) : isFloat(wanted) ? BigInt(plain as string) : plain;
}

/** The rows of an Arrow stream or file, as a vector for each input. */
export async function parseArrow(
  scope: Scope,
  transformer: RowTransformer,
  body: Uint8Array,
  mostRows: number,
  claim: Claim,
) {
  const { inputs } = transformer;
  const pieces = inputs.map((): Vector[] => []);
  let rows = 0;
  try {
    const names = (await readArrowFields(readerOf(body))).map(({ name }) => name);
    const absent = inputs.find(({ name }) => !names.includes(name));
    if (absent)
      throw new FieldError(absent.name, "is absent. Add a column of that name, of nulls if it has no values.");
    for await (const batch of readArrowBatches(scope.arena, readerOf(body))) {
      rows += batch.rows;
      // Compression lets a small body stand for any number of rows.
      if (rows > mostRows) throw new MillraceError("memory", `The body has over ${mostRows} rows.`);
      for (const [at, { name }] of inputs.entries())
        pieces[at].push(concat(scope, [batch.columns[names.indexOf(name)]]));
    }
  } catch (error) {
    if (error instanceof FieldError || (error instanceof MillraceError && error.code === "memory")) throw error;
    throw new MalformedBody(messageOf(error));
  }
  const columns = inputs.map((field, at) =>
    rows > 0 ? asInput(scope, transformer, at, concat(scope, pieces[at]), claim) : vectorOf(scope, field.type, []),
  );
  return { rows, columns };
}

export async function toArrowStream(scope: Scope, fields: readonly Field[], columns: readonly Vector[], claim: Claim) {
  const plain = columns.map((column) => concat(scope, [column]));
  claim.grow(ARROW_COPIES * sumOf(plain, vectorBytes));
  const arrow = await loadArrow();
  const builder = new RecordBatchBuilder(arrow, fields);
  builder.append(plain);
  return arrow.tableToIPC(new arrow.Table(builder.finish()), "stream") as Uint8Array<ArrayBuffer>;
}
