import { dataError, quote, suggest, usageError } from "@millrace/core";
import { ARROW, fromHalf } from "@millrace/formats";
import type { Data, RecordBatch } from "apache-arrow";

export type TensorValues =
  | Int32Array
  | Float32Array
  | Float64Array
  | Uint8Array
  | BigInt64Array
  | BigUint64Array
  | Int8Array
  | Int16Array
  | Uint16Array
  | Uint32Array;

/** One column of a batch, as a framework takes it. */
export interface Tensor {
  /** Contiguous and row-major. A missing float is NaN, and any other missing value is 0. */
  readonly values: TensorValues;
  /** `[rows]`, or `[rows, size]` for lists of a fixed size. For other lists, the first number counts their elements. */
  readonly shape: readonly number[];
  /** For lists that vary in length: row `i` has elements `offsets[i]` up to `offsets[i + 1]`. */
  readonly offsets?: Int32Array;
  /** Present if any of `values` is missing: 0 for those, and 1 for the others. */
  readonly valid?: Uint8Array;
}

export interface TensorOptions {
  /** By default, all of them. */
  readonly columns?: readonly string[];
  /** Gives 64-bit integers as int32 and float64 as float32, as TensorFlow.js needs. An integer that does not fit is an error. */
  readonly narrow?: boolean;
}

const NUMBER_TYPES: readonly number[] = [
  ARROW.int,
  ARROW.float,
  ARROW.date,
  ARROW.time,
  ARROW.timestamp,
  ARROW.duration,
];

function flagsOf(bits: Uint8Array, { offset, length }: Data): Uint8Array {
  const flags = new Uint8Array(length);
  for (let row = 0; row < length; row++) flags[row] = (bits[(offset + row) >>> 3] >> ((offset + row) & 7)) & 1;
  return flags;
}

function narrowed(values: TensorValues, name: string): TensorValues {
  if (values instanceof Float64Array) return new Float32Array(values);
  if (values.BYTES_PER_ELEMENT < 8) return values;
  const halves = new Int32Array(values.buffer, values.byteOffset, 2 * values.length);
  const isUnsigned = values instanceof BigUint64Array;
  const narrow = new Int32Array(values.length);
  for (let at = 0; at < narrow.length; at++) {
    narrow[at] = halves[2 * at];
    if (halves[2 * at + 1] !== narrow[at] >> 31 || (isUnsigned && narrow[at] < 0))
      throw dataError(
        `Column ${quote(name)} has the value ${values[at]}, which does not fit int32. Take it without narrow.`,
      );
  }
  return narrow;
}

/** `above` is the validity of the fixed-size lists that the values are in, spread over them. */
function tensorOf(data: Data, name: string, narrow: boolean, above?: Uint8Array): Tensor {
  const id: number = data.typeId;
  const { length } = data;
  const own = data.nullCount > 0 && id !== ARROW.null ? flagsOf(data.nullBitmap, data) : undefined;
  const valid = own && above ? own.map((flag, at) => flag & above[at]) : (own ?? above);
  if (id === ARROW.fixedList) {
    const { stride } = data;
    const spread = valid && new Uint8Array(length * stride);
    for (let row = 0; spread && row < length; row++) spread.fill(valid[row], row * stride, (row + 1) * stride);
    const inner = tensorOf(data.children[0].slice(0, length * stride), name, narrow, spread);
    if (!inner.offsets) return { ...inner, shape: [length, stride, ...inner.shape.slice(1)] };
  } else if (id === ARROW.list) {
    const given: Int32Array = data.valueOffsets.subarray(0, length + 1);
    const [first = 0] = given;
    const inner = tensorOf(data.children[0].slice(first, (given[length] ?? 0) - first), name, narrow);
    if (!inner.offsets) return { ...inner, offsets: first === 0 ? given : given.map((offset) => offset - first) };
  } else if (id === ARROW.bool || NUMBER_TYPES.includes(id)) {
    let values: TensorValues = id === ARROW.bool ? flagsOf(data.values, data) : data.values.subarray(0, length);
    if (id === ARROW.float && values instanceof Uint16Array) values = Float32Array.from(values, fromHalf);
    if (valid) {
      const filler = id === ARROW.float ? Number.NaN : typeof values[0] === "bigint" ? 0n : 0;
      values = values.slice();
      for (let at = 0; at < length; at++) if (valid[at] === 0) values[at] = filler;
    }
    return { values: narrow ? narrowed(values, name) : values, shape: [length], ...(valid && { valid }) };
  }
  throw usageError(
    `Column ${quote(name)} holds ${data.type}, which makes no tensor. Encode it, as with Categorify, or leave it out with the columns option.`,
  );
}

/**
 * The columns of a record batch as contiguous typed arrays. They share the batch's memory where they can.
 *
 * @example
 * const { age } = toTensors(batch, { narrow: true });
 * tf.tensor(age.values, age.shape);
 */
export function toTensors(batch: RecordBatch, { columns, narrow = false }: TensorOptions = {}): Record<string, Tensor> {
  const names = batch.schema.fields.map(({ name }) => name);
  const positions = new Map(names.map((name, at) => [name, at]));
  return Object.fromEntries(
    (columns ?? names).map((name, at) => {
      const data = batch.data.children[columns ? (positions.get(name) ?? -1) : at];
      if (!data) throw usageError(`The batch has no column ${quote(name)}. ${suggest(name, names)}`);
      return [name, tensorOf(data, name, narrow)];
    }),
  );
}
