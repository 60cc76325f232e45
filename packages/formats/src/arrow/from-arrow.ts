// Arrow data may come from a file, so every length and offset is checked before a kernel sees it.
import {
  allocateFixed,
  type BigArray,
  bytesOf,
  bytesVector,
  clamp,
  type DataType,
  decimalWidth,
  type Field,
  isTooLarge,
  KiB,
  listVector,
  located,
  MILLISECONDS_PER_DAY,
  MiB,
  type NumberArray,
  type PlainVector,
  quote,
  type Scope,
  structVector,
  vectorOf,
} from "@millrace/core";
import { address, checkOffset, concat, evenOffsets, kernelsOf, repeat, take } from "@millrace/kernels";
import type * as Arrow from "apache-arrow";
import type { Batch } from "../batches.ts";
import { fromHalf } from "../float16.ts";
import { ARROW } from "./library.ts";
import { check, type Rows } from "./stored-rows.ts";
import { viewValues } from "./views.ts";

/** The address of the rows' bits, and the position of the first in its byte. */
function bitsOf(scope: Scope, bits: Uint8Array, { data, start, length }: Rows) {
  const first = data.offset + start;
  check(first + length <= 8 * bits.length);
  return [address(scope, bits.subarray(first >>> 3, Math.ceil((first + length) / 8))), first & 7, length] as const;
}

function validityOf(scope: Scope, rows: Rows): Uint8Array | null {
  if (!(rows.data.nullBitmap?.length > 0)) return null;
  const valid = scope.allocate(Uint8Array, rows.length);
  kernelsOf(scope).flagBits(...bitsOf(scope, rows.data.nullBitmap, rows), 1, valid.byteOffset);
  return valid;
}

function fixedValues(scope: Scope, type: DataType, rows: Rows, valid: Uint8Array | null): PlainVector {
  const { data, start, length } = rows;
  const vector = allocateFixed(scope, type, length, valid);
  const out = vector.values as NumberArray;
  if (type.kind === "bool") {
    kernelsOf(scope).unpack(...bitsOf(scope, data.values, rows), 1, out.byteOffset);
    return vector;
  }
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

/** Offsets from 0, and where the first row starts. `stride` is for values of one size, which have none. */
function offsetsOf(scope: Scope, { data, start, length }: Rows, stride: number, limit: number) {
  if (length === 0) return { offsets: scope.zeros(Int32Array, 1), first: 0 };
  const given: Int32Array | BigInt64Array | undefined = data.valueOffsets;
  const [first, end] = [start, start + length].map((row) => (given ? Number(given[row]) : row * stride));
  check(first >= 0 && end <= limit, "its offsets point outside their values");
  checkOffset(end - first);
  if (!given) return { offsets: evenOffsets(scope, length, stride), first };
  const offsets = scope.allocate(Int32Array, length + 1);
  const stored = [address(scope, given.subarray(start, start + length + 1)), given.BYTES_PER_ELEMENT] as const;
  check(kernelsOf(scope).rebaseOffsets(...stored, length, offsets.byteOffset) !== 0, "its offsets go backwards");
  return { offsets, first };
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
    const valid = validityOf(scope, rows);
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

/** Rows in memory are known by a digest of their batches, so saved workflows depend on these. */
const STEP = { storedBytes: MiB, rows: 32 * KiB };

/** Undefined if the work would allocate more than this. */
function within<Result>({ arena }: Scope, mostBytes: number, work: () => Result): Result | undefined {
  using _limit = arena.limitGrowth(mostBytes);
  try {
    return work();
  } catch (error) {
    if (isTooLarge(error)) return undefined;
    throw error;
  }
}

/**
 * The rows of a record batch's `data`, in steps. `fields` are those of `fieldsFromArrow`. Given `mostBytes`, no step
 * takes more. Only trying tells, since dictionaries and views may be spelt out to any size. So steps aim at half of it,
 * double while there is room to spare, and shrink quickly after a failure.
 */
export function* batchesFromArrow(
  owner: Scope,
  fields: readonly Field[],
  { length: total, children }: Pick<Arrow.Data, "length" | "children">,
  mostBytes?: number,
): Generator<Batch> {
  using dictionaryScope = owner.fork();
  using scope = owner.fork();
  const converter = new Converter(dictionaryScope);
  const bytes = children.reduce((sum, data) => sum + data.byteLength, 1);
  let step = clamp(Math.floor(((mostBytes ? mostBytes / 2 : STEP.storedBytes) * total) / bytes), 1, STEP.rows);
  const convert = (start: number, length: number) =>
    fields.map(({ name, type }, at) =>
      located(`column ${quote(name)}`, () => converter.convert(scope, type, { data: children[at], start, length })),
    );
  // A step of no rows converts the dictionaries, which must not count towards a step's limit.
  if (mostBytes && total > 1) convert(0, 0);
  for (let start = 0; start < total; scope.reset()) {
    const length = Math.min(step, total - start);
    const attempt = () => convert(start, length);
    const columns = mostBytes && length > 1 ? within(scope, mostBytes, attempt) : attempt();
    if (!columns) step = Math.ceil(length / 4);
    else {
      if (mostBytes && scope.bytes < mostBytes / 3) step = Math.min(2 * step, STEP.rows);
      yield { rows: length, columns };
      start += length;
    }
  }
}
