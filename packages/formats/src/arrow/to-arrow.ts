import {
  type DataType,
  dataError,
  type Field,
  type FixedVector,
  isNumeric,
  type ListVector,
  type NumberArray,
  type PlainVector,
  typeName,
  type Vector,
} from "@millrace/core";
import { checkOffset } from "@millrace/kernels";
import type * as Arrow from "apache-arrow";
import { toHalf } from "../float16.ts";
import type { ArrowLibrary } from "./library.ts";
import { arrowDecimalBytes, schemaToArrow } from "./types.ts";

type HeapArray<Items> = new (source: number | Items) => Items;

/** A typed array on the heap that is appended to. Unwritten items are zero. */
class Growing<Items extends NumberArray | Uint8Array> {
  length = 0;
  readonly #type: HeapArray<Items>;
  readonly #expected: number;
  #items: Items | undefined;

  constructor(type: HeapArray<Items>, expected = 0) {
    this.#type = type;
    this.#expected = expected;
  }

  get items(): Items {
    this.#items ??= new this.#type(Math.max(this.#expected, this.length));
    return this.#items;
  }

  /** Makes room for more items, and returns the position of the first. */
  extend(more: number): number {
    const start = this.length;
    this.length += more;
    const old = this.items;
    if (this.length > old.length) {
      this.#items = new this.#type(Math.max(this.length, 2 * start));
      this.#items.set(old.subarray(0, start));
    }
    return start;
  }

  append(source: Items): void {
    // A copy is not cleared first, as a new array is.
    if (!this.#items && source.length >= this.#expected) {
      this.#items = new this.#type(source);
      this.length = source.length;
      return;
    }
    const at = this.extend(source.length);
    this.items.set(source, at);
  }

  get used(): Items {
    const { items, length } = this;
    return items.length === length ? items : (items.subarray(0, length) as Items);
  }
}

/** One bit a row. Only the zeros are recorded, so that a column with none costs nothing. */
class Bitmap {
  zeros = 0;
  readonly #inverted = new Growing<Uint8Array>(Uint8Array);

  mark(flags: ArrayLike<number>, start: number, end: number, row: number): void {
    const bits = this.#cover(row + end - start);
    let zeros = 0;
    for (let at = start; at < end; at++, row++) {
      const isZero = +(flags[at] === 0);
      bits[row >>> 3] |= isZero << (row & 7);
      zeros += isZero;
    }
    this.zeros += zeros;
  }

  finish(rows: number): Uint8Array {
    const bits = this.#cover(rows);
    for (let at = 0; at < bits.length; at++) bits[at] = ~bits[at];
    return this.#inverted.used;
  }

  #cover(rows: number): Uint8Array {
    this.#inverted.extend(Math.ceil(rows / 8) - this.#inverted.length);
    return this.#inverted.items;
  }
}

const KINDS_WITHOUT_VALUES = new Set(["list", "struct", "null", "bool"]);

/** Builds one Arrow array from ranges of vectors, copying each value once. */
class ArrayBuilder {
  #rows = 0;
  readonly #type: DataType;
  readonly #arrowType: Arrow.DataType;
  #valid: Bitmap | undefined;
  readonly #truths: Bitmap | undefined;
  readonly #values: Growing<NumberArray | Uint8Array>;
  /** The bytes of a decimal or fixed binary, the elements of a fixed-size list, or 1 for a number. Else 0. */
  readonly #width: number;
  readonly #offsets: Growing<Int32Array> | undefined;
  readonly #children: readonly ArrayBuilder[];

  constructor(type: DataType, arrowType: Arrow.DataType, expectedRows: number) {
    this.#type = type;
    this.#arrowType = arrowType;
    this.#truths = type.kind === "bool" ? new Bitmap() : undefined;
    const varies =
      type.kind === "string" || type.kind === "binary" || (type.kind === "list" && type.size === undefined);
    this.#width = varies
      ? 0
      : type.kind === "decimal"
        ? arrowDecimalBytes(type.precision)
        : "size" in type
          ? type.size!
          : 1;
    const hasValues = !KINDS_WITHOUT_VALUES.has(type.kind);
    const Items = hasValues && type.kind !== "decimal" ? arrowType.ArrayType : Uint8Array;
    this.#values = new Growing(Items, hasValues ? expectedRows * this.#width : 0);
    this.#offsets = varies ? new Growing<Int32Array>(Int32Array, expectedRows + 1) : undefined;
    this.#offsets?.extend(1);
    const inner = type.kind === "list" ? [type.element] : type.kind === "struct" ? type.fields.map((f) => f.type) : [];
    this.#children = inner.map(
      (child, at) => new ArrayBuilder(child, arrowType.children[at].type, expectedRows * this.#width),
    );
  }

  append(vector: PlainVector, start: number, end: number): void {
    if (vector.valid) {
      this.#valid ??= new Bitmap();
      this.#valid.mark(vector.valid, start, end, this.#rows);
    }
    if (vector.layout === "fixed") this.#appendFixed(vector, start, end);
    else if (vector.layout === "struct")
      for (const [at, child] of this.#children.entries()) child.append(vector.fields[at] as PlainVector, start, end);
    else if (this.#offsets) {
      this.#appendOffsets(this.#offsets, vector.offsets, start, end);
      this.#appendItems(vector, vector.offsets[start], vector.offsets[end]);
    } else if (vector.layout === "bytes" && this.#type.kind === "decimal") {
      for (let row = start; row < end; row++)
        this.#appendDecimal(vector.bytes.subarray(vector.offsets[row], vector.offsets[row + 1]));
    } else for (let row = start; row < end; row++) this.#appendSized(vector, row);
    this.#rows += end - start;
  }

  finish(arrow: ArrowLibrary): Arrow.Data {
    const length = this.#rows;
    const nullCount = this.#type.kind === "null" ? length : (this.#valid?.zeros ?? 0);
    // `makeData` comes to the same, but takes longer than copying a small batch does.
    // Even an empty bitmap is the batch's own, since a program may transfer every buffer.
    if (nullCount === 0 && isNumeric(this.#type))
      return new arrow.Data(this.#arrowType, 0, length, 0, [undefined, this.#values.used, new Uint8Array()]);
    const children = this.#children.map((child) => child.finish(arrow));
    return arrow.makeData({
      type: this.#arrowType,
      length,
      nullCount,
      nullBitmap: nullCount > 0 ? this.#valid?.finish(length) : undefined,
      valueOffsets: this.#offsets?.used,
      data: this.#truths?.finish(length) ?? this.#values.used,
      child: children[0],
      children,
    } as Parameters<ArrowLibrary["makeData"]>[0]);
  }

  #appendFixed(vector: FixedVector, start: number, end: number): void {
    const values = (vector.values as NumberArray).subarray(start, end);
    const { kind } = this.#type;
    if (kind === "null") return;
    if (this.#truths) this.#truths.mark(values, 0, values.length, this.#rows);
    else if (kind === "float16") this.#values.append(Int32Array.from(values, toHalf));
    else if (kind === "time" && this.#values.items.BYTES_PER_ELEMENT === 4)
      this.#values.append(Int32Array.from(values, Number));
    else this.#values.append(values);
  }

  #appendOffsets(target: Growing<Int32Array>, offsets: Int32Array, start: number, end: number): void {
    const at = target.extend(end - start);
    const out = target.items;
    const shift = out[at - 1] - offsets[start];
    checkOffset(offsets[end] + shift);
    for (let row = start; row < end; row++) out[at + row - start] = offsets[row + 1] + shift;
  }

  #appendItems(vector: ListVector | Extract<PlainVector, { layout: "bytes" }>, from: number, to: number): void {
    if (vector.layout === "list") this.#children[0].append(vector.elements as PlainVector, from, to);
    else this.#values.append(vector.bytes.subarray(from, to));
  }

  #appendDecimal(bigEndian: Uint8Array): void {
    const at = this.#values.extend(this.#width);
    const out = this.#values.items.fill(bigEndian[0] > 127 ? 255 : 0, at, at + this.#width);
    for (let byte = 0; byte < bigEndian.length; byte++) out[at + byte] = bigEndian[bigEndian.length - 1 - byte];
  }

  #appendSized(vector: ListVector | Extract<PlainVector, { layout: "bytes" }>, row: number): void {
    const [from, to] = [vector.offsets[row], vector.offsets[row + 1]];
    if (vector.valid?.[row] === 0) this.#padContents(1);
    else if (to - from === this.#width) this.#appendItems(vector, from, to);
    else throw dataError(`A value of ${typeName(this.#type)} has a length of ${to - from}.`);
  }

  /** In Arrow, the contents of a missing value of a fixed size still take up room. */
  #padContents(rows: number): void {
    if (this.#offsets) {
      const at = this.#offsets.extend(rows);
      this.#offsets.items.fill(this.#offsets.items[at - 1], at, at + rows);
    } else if (this.#children.length === 0) this.#values.extend(rows * this.#width);
    else {
      for (const child of this.#children) {
        child.#padContents(rows * this.#width);
        child.#rows += rows * this.#width;
      }
    }
  }
}

/** Gathers rows into Arrow record batches, which own their memory. */
export class RecordBatchBuilder {
  rows = 0;
  readonly schema: Arrow.Schema;
  readonly #arrow: ArrowLibrary;
  readonly #fields: readonly Field[];
  readonly #noFields: Arrow.Schema;
  #columns: ArrayBuilder[] | undefined;

  constructor(arrow: ArrowLibrary, fields: readonly Field[], metadata?: Map<string, string>) {
    this.#arrow = arrow;
    this.#fields = fields;
    this.#noFields = new arrow.Schema();
    this.schema = schemaToArrow(arrow, fields, metadata);
  }

  /** The vectors must hold no dictionaries: `concat` spells them out. `expectedRows` sizes a new batch. */
  append(columns: readonly Vector[], start = 0, end = columns[0].length, expectedRows = end - start): void {
    this.#columns ??= this.#start(expectedRows);
    for (let at = 0; at < columns.length; at++) this.#columns[at].append(columns[at] as PlainVector, start, end);
    this.rows += end - start;
  }

  /** The rows so far. The builder then starts another batch. */
  finish(): Arrow.RecordBatch {
    const arrow = this.#arrow;
    const children = (this.#columns ?? this.#start(0)).map((column) => column.finish(arrow));
    const data = arrow.makeData({ type: new arrow.Struct(this.schema.fields), length: this.rows, children });
    this.#columns = undefined;
    this.rows = 0;
    const schema = new arrow.Schema([...this.schema.fields], new Map(this.schema.metadata), new Map());
    // Given the data, the constructor would match it to the schema again, in time that is quadratic in the columns.
    return Object.assign(new arrow.RecordBatch(this.#noFields, undefined), { schema, data });
  }

  #start(rows: number): ArrayBuilder[] {
    return this.#fields.map(({ type }, at) => new ArrayBuilder(type, this.schema.fields[at].type, rows));
  }
}
