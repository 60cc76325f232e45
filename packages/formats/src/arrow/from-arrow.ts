// Arrow data may come from a file, so every length and offset is checked before a kernel sees it.
import {
  allocateFixed,
  type BigArray,
  bytesOf,
  bytesVector,
  clamp,
  type DataType,
  dataError,
  decimalWidth,
  type Field,
  KiB,
  listVector,
  locate,
  MILLISECONDS_PER_DAY,
  MiB,
  type NumberArray,
  type PlainVector,
  quote,
  type Scope,
  structVector,
  vectorOf,
} from "@millrace/core";
import { checkOffset, concat, repeat, take } from "@millrace/kernels";
import type * as Arrow from "apache-arrow";
import type { Batch } from "../batches.ts";
import { fromHalf } from "../float16.ts";
import { ARROW } from "./library.ts";

const VIEW_BYTES = 16;
const LONGEST_INLINE_VIEW = 12;

export const invalidArrow = (finding: string) => dataError(`The Arrow data is corrupt: ${finding}. Write it again.`);

function check(holds: boolean, finding = "a buffer is shorter than its rows need"): void {
  if (!holds) throw invalidArrow(finding);
}

/** Some rows of an Arrow array. */
interface Rows {
  readonly data: Arrow.Data;
  readonly start: number;
  readonly length: number;
}

function unpackBits<Out extends Uint8Array | NumberArray>(bits: Uint8Array, { data, start }: Rows, out: Out): Out {
  const first = data.offset + start;
  check(first + out.length <= 8 * bits.length);
  for (let row = 0; row < out.length; row++) out[row] = (bits[(first + row) >>> 3] >> ((first + row) & 7)) & 1;
  return out;
}

function fixedValues(scope: Scope, type: DataType, rows: Rows, valid: Uint8Array | null): PlainVector {
  const { data, start, length } = rows;
  const vector = allocateFixed(scope, type, length, valid);
  const out = vector.values as NumberArray;
  if (type.kind === "bool") return { ...vector, values: unpackBits(data.values, rows, out) };
  const values = (data.values as NumberArray).subarray(start, start + length);
  check(values.length === length);
  if (type.kind === "float16") for (let row = 0; row < length; row++) out[row] = fromHalf(values[row]);
  else if (type.kind === "date" && values.BYTES_PER_ELEMENT === 8)
    for (let row = 0; row < length; row++) out[row] = Math.floor(Number(values[row]) / MILLISECONDS_PER_DAY);
  else if ("unit" in type) {
    const scale = (data.type as Arrow.Timestamp).unit === 0 ? 1000n : 1n;
    if (scale === 1n && values.BYTES_PER_ELEMENT === 8) out.set(values);
    else for (let row = 0; row < length; row++) (vector.values as BigArray)[row] = BigInt(values[row]) * scale;
  } else out.set(values);
  return vector;
}

/** Offsets from 0, and where the first row starts. */
function offsetsOf(scope: Scope, { data, start, length }: Rows, stride: number, limit: number) {
  const given: ArrayLike<number | bigint> | undefined = data.valueOffsets;
  const offsets = scope.zeros(Int32Array, length + 1);
  if (length === 0) return { offsets, first: 0 };
  const at = (row: number) => (given ? Number(given[start + row]) : (start + row) * stride);
  const first = at(0);
  check(first >= 0 && at(length) <= limit, "its offsets point outside their values");
  for (let row = 1; row <= length; row++) {
    const offset = at(row) - first;
    check(offset >= offsets[row - 1], "its offsets go backwards");
    offsets[row] = checkOffset(offset);
  }
  return { offsets, first };
}

function viewValues(scope: Scope, type: DataType, { data, start, length }: Rows, valid: Uint8Array | null) {
  const views = bytesOf(data.values).subarray(VIEW_BYTES * start);
  check(views.length >= VIEW_BYTES * length);
  const words = new DataView(views.buffer, views.byteOffset, views.length);
  const values = Array.from({ length }, (_, row) => {
    if (valid?.[row] === 0) return null;
    const word = (at: number) => words.getUint32(VIEW_BYTES * row + at, true);
    const inline = word(0) <= LONGEST_INLINE_VIEW;
    const from = inline ? VIEW_BYTES * row + 4 : word(12);
    const bytes = (inline ? views : data.variadicBuffers[word(8)])?.subarray(from, from + word(0));
    check(bytes?.length === word(0), "a view points outside its values");
    return bytes;
  });
  return vectorOf(scope, type, values) as PlainVector;
}

function byteValues(scope: Scope, type: DataType, rows: Rows, valid: Uint8Array | null): PlainVector {
  const { data, start, length } = rows;
  const source = bytesOf(data.values ?? new Uint8Array());
  if (type.kind !== "decimal") {
    const { offsets, first } = offsetsOf(scope, rows, "size" in type ? (type.size ?? 0) : 0, source.length);
    return bytesVector(type, offsets, scope.copy(Uint8Array, source.subarray(first, first + offsets[length])), valid);
  }
  const [stored, width] = [(data.type as Arrow.Decimal).bitWidth / 8, decimalWidth(type.precision)];
  check(width > 0 && width <= stored && source.length >= (start + length) * stored);
  const bytes = scope.allocate(Uint8Array, length * width);
  for (let row = 0; row < length; row++)
    for (let at = 0; at < width; at++) bytes[(row + 1) * width - 1 - at] = source[(start + row) * stored + at];
  return bytesVector(type, offsetsOf(scope, { ...rows, start: 0 }, width, bytes.length).offsets, bytes, valid);
}

/** Converts the arrays of one record batch, and each of its dictionaries only once. */
class Converter {
  readonly #dictionaryScope: Scope;
  readonly #dictionaries = new Map<Arrow.Vector, PlainVector>();

  constructor(dictionaryScope: Scope) {
    this.#dictionaryScope = dictionaryScope;
  }

  convert(scope: Scope, type: DataType, rows: Rows): PlainVector {
    const { data, start, length } = rows;
    check(start + length <= data.length, "an array is shorter than its rows need");
    if (type.kind === "null") return repeat(scope, type, null, length);
    const hasNulls = data.nullBitmap?.length > 0;
    const valid = hasNulls ? unpackBits(data.nullBitmap, rows, scope.allocate(Uint8Array, length)) : null;
    const id: number = data.typeId;
    if (id === ARROW.dictionary) return this.#spellOut(scope, type, rows, valid);
    if (id === ARROW.utf8View || id === ARROW.binaryView) return viewValues(scope, type, rows, valid);
    if (type.kind === "list") return this.#list(scope, type.element, type, rows, valid);
    if (type.kind === "struct") {
      const fields = type.fields.map((field, at) =>
        this.convert(scope, field.type, { ...rows, data: data.children[at] }),
      );
      return structVector(type, length, fields, valid);
    }
    const isBytes = ["string", "binary", "fixedBinary", "decimal"].includes(type.kind);
    return (isBytes ? byteValues : fixedValues)(scope, type, rows, valid);
  }

  #list(scope: Scope, element: DataType, type: DataType, rows: Rows, valid: Uint8Array | null): PlainVector {
    const [child] = rows.data.children;
    const { offsets, first } = offsetsOf(scope, rows, rows.data.stride, child.length);
    const elements = this.convert(scope, element, { data: child, start: first, length: offsets[rows.length] });
    if (!valid) return listVector(type, offsets, elements);
    // In Arrow a missing list may have elements, and one of a fixed size always does.
    const kept = scope.allocate(Int32Array, elements.length);
    const closed = scope.zeros(Int32Array, rows.length + 1);
    for (let row = 0, count = 0; row < rows.length; closed[++row] = count)
      for (let at = offsets[row]; valid[row] && at < offsets[row + 1]; at++) kept[count++] = at;
    return listVector(type, closed, take(scope, elements, kept.subarray(0, closed[rows.length])), valid);
  }

  #spellOut(scope: Scope, type: DataType, { data, start, length }: Rows, valid: Uint8Array | null): PlainVector {
    const entries = this.#entries(type, data.dictionary!);
    const missing = entries.length - 1;
    const indices = scope.allocate(Int32Array, length).fill(missing);
    for (let row = 0; row < length; row++) {
      if (valid?.[row] === 0) continue;
      const index = Number(data.values[start + row]);
      check(index >= 0 && index < missing, "a dictionary index is out of range");
      indices[row] = index;
    }
    return take(scope, entries, indices);
  }

  /** With a missing entry at the end. */
  #entries(type: DataType, dictionary: Arrow.Vector): PlainVector {
    if (!this.#dictionaries.has(dictionary)) {
      using scope = this.#dictionaryScope.fork();
      const parts = dictionary.data.map((data) => this.convert(scope, type, { data, start: 0, length: data.length }));
      this.#dictionaries.set(dictionary, concat(this.#dictionaryScope, [...parts, vectorOf(scope, type, [null])]));
    }
    return this.#dictionaries.get(dictionary)!;
  }
}

/** The rows of a record batch's `data`, a few megabytes at a time. `fields` are those of `fieldsFromArrow`. */
export function* batchesFromArrow(
  owner: Scope,
  fields: readonly Field[],
  { length: total, children }: Pick<Arrow.Data, "length" | "children">,
): Generator<Batch> {
  using dictionaryScope = owner.fork();
  using scope = owner.fork();
  const converter = new Converter(dictionaryScope);
  const bytes = children.reduce((sum, data) => sum + data.byteLength, 1);
  const step = clamp(Math.floor((MiB * total) / bytes), 1, 32 * KiB);
  for (let start = 0; start < total; start += step) {
    const length = Math.min(step, total - start);
    const columns = fields.map(({ name, type }, at) => {
      try {
        return converter.convert(scope, type, { data: children[at], start, length });
      } catch (error) {
        throw locate(error, `column ${quote(name)}`);
      }
    });
    yield { rows: length, columns };
    scope.reset();
  }
}
