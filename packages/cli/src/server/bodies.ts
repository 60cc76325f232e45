import {
  type Field,
  MillraceError,
  messageOf,
  type Scope,
  sameType,
  usageError,
  type Vector,
  valuesOf,
  vectorOf,
} from "@millrace/core";
import { parsePythonJson } from "@millrace/engine";
import { loadArrow, RecordBatchBuilder, readArrowBatches, readArrowFields } from "@millrace/formats";
import { concat } from "@millrace/kernels";
import { atRow, FieldError, fromPlainValue, toPlainValue } from "@millrace/ops";
import type { ObjectReader } from "@millrace/storage";

/** A body that is not in its format at all, as against one whose rows are wrong. */
export class MalformedBody extends Error {}

export function parseJson(body: Uint8Array): unknown {
  try {
    return parsePythonJson(body);
  } catch (error) {
    throw new MalformedBody(
      `The body is not JSON in UTF-8: ${messageOf(error)}. Send an object, or a list of objects.`,
    );
  }
}

/** JSON has no 64-bit integers, infinities or bytes. The first two become text, which is also accepted as input. */
export const toJson = (value: unknown): string =>
  JSON.stringify(value, (_key, item: unknown) => {
    if (typeof item === "bigint" || (typeof item === "number" && !Number.isFinite(item))) return String(item);
    return item instanceof Uint8Array ? [...item] : item;
  });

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

/** A column of another type is held to the same rules as the values of JSON. */
function asInput(scope: Scope, { name, type }: Field, vector: Vector): Vector {
  if (sameType(vector.type, type)) return vector;
  const values = valuesOf(vector).map((value, row) => {
    try {
      return fromPlainValue(name, type, toPlainValue(vector.type, value));
    } catch (error) {
      throw atRow(error, row);
    }
  });
  return vectorOf(scope, type, values);
}

/** The rows of an Arrow stream or file, as a vector for each input. */
export async function parseArrow(scope: Scope, inputs: readonly Field[], body: Uint8Array, mostRows: number) {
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
    rows > 0 ? asInput(scope, field, concat(scope, pieces[at])) : vectorOf(scope, field.type, []),
  );
  return { rows, columns };
}

export async function toArrowStream(scope: Scope, fields: readonly Field[], columns: readonly Vector[]) {
  const arrow = await loadArrow();
  const builder = new RecordBatchBuilder(arrow, fields);
  builder.append(columns.map((column) => concat(scope, [column])));
  return arrow.tableToIPC(new arrow.Table(builder.finish()), "stream") as Uint8Array<ArrayBuffer>;
}
