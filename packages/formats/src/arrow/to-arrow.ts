import {
  type DataType,
  dataError,
  type Field,
  type FixedVector,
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

/** A typed array on the heap that is appended to. Unwritten items are zero. */
class Growing<Items extends NumberArray | Uint8Array> {
  items: Items;
  length = 0;

  constructor(items: Items) {
    this.items = items;
  }

  /** Makes room for more items, and returns the position of the first. */
  extend(more: number): number {
    const start = this.length;
    this.length += more;
    if (this.length > this.items.length) {
      const old = this.items;
      this.items = new (old.constructor as new (length: number) => Items)(Math.max(this.length, 2 * start));
      this.items.set(old.subarray(0, start));
    }
    return start;
  }

  get used(): Items {
    return this.items.subarray(0, this.length) as Items;
  }
}

/** One bit a row. Only the zeros are recorded, so that a column with none costs nothing. */
class Bitmap {
  zeros = 0;
  readonly #inverted = new Growing(new Uint8Array());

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

/** Builds one Arrow array from stretches of vectors, copying each value once. */
class ArrayBuilder {
  #rows = 0;
  readonly #type: DataType;
  readonly #arrowType: Arrow.DataType;
  readonly #valid = new Bitmap();
  readonly #truths = new Bitmap();
  readonly #values: Growing<NumberArray | Uint8Array>;
  /** The bytes of a decimal or fixed binary, the elements of a fixed-size list, or 1 for a number. Else 0. */
  readonly #width: number;
  readonly #offsets: Growing<Int32Array> | undefined;
  readonly #children: readonly ArrayBuilder[];

  constructor(type: DataType, arrowType: Arrow.DataType, expectedRows: number) {
    this.#type = type;
    this.#arrowType = arrowType;
    const varies = ["string", "binary"].includes(type.kind) || (type.kind === "list" && type.size === undefined);
    this.#width = varies
      ? 0
      : type.kind === "decimal"
        ? arrowDecimalBytes(type.precision)
        : "size" in type
          ? type.size!
          : 1;
    const hasValues = !["list", "struct", "null", "bool"].includes(type.kind);
    const Items = hasValues && type.kind !== "decimal" ? arrowType.ArrayType : Uint8Array;
    this.#values = new Growing(new Items(hasValues ? expectedRows * this.#width : 0));
    this.#offsets = varies ? new Growing(new Int32Array(expectedRows + 1)) : undefined;
    this.#offsets?.extend(1);
    const inner = type.kind === "list" ? [type.element] : type.kind === "struct" ? type.fields.map((f) => f.type) : [];
    this.#children = inner.map(
      (child, at) => new ArrayBuilder(child, arrowType.children[at].type, expectedRows * this.#width),
    );
  }

  append(vector: PlainVector, start: number, end: number): void {
    if (vector.valid) this.#valid.mark(vector.valid, start, end, this.#rows);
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
    const nullCount = this.#type.kind === "null" ? length : this.#valid.zeros;
    const children = this.#children.map((child) => child.finish(arrow));
    return arrow.makeData({
      type: this.#arrowType,
      length,
      nullCount,
      nullBitmap: nullCount > 0 ? this.#valid.finish(length) : undefined,
      valueOffsets: this.#offsets?.used,
      data: this.#type.kind === "bool" ? this.#truths.finish(length) : this.#values.used,
      child: children[0],
      children,
    } as Parameters<ArrowLibrary["makeData"]>[0]);
  }

  #appendFixed(vector: FixedVector, start: number, end: number): void {
    const values = (vector.values as NumberArray).subarray(start, end);
    const { kind } = this.#type;
    if (kind === "null") return;
    if (kind === "bool") {
      this.#truths.mark(values, 0, values.length, this.#rows);
      return;
    }
    const at = this.#values.extend(values.length);
    const out = this.#values.items;
    if (kind === "float16") for (let row = 0; row < values.length; row++) out[at + row] = toHalf(values[row]);
    else if (kind === "time" && out.BYTES_PER_ELEMENT === 4)
      for (let row = 0; row < values.length; row++) out[at + row] = Number(values[row]);
    else out.set(values, at);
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
    else {
      const at = this.#values.extend(to - from);
      this.#values.items.set(vector.bytes.subarray(from, to), at);
    }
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
  #columns: ArrayBuilder[] | undefined;

  constructor(arrow: ArrowLibrary, fields: readonly Field[], metadata?: Map<string, string>) {
    this.#arrow = arrow;
    this.#fields = fields;
    this.schema = schemaToArrow(arrow, fields, metadata);
  }

  /** The vectors must hold no dictionaries: `concat` spells them out. `expectedRows` sizes a new batch. */
  append(columns: readonly Vector[], start = 0, end = columns[0].length, expectedRows = end - start): void {
    this.#columns ??= this.#start(expectedRows);
    for (const [at, column] of this.#columns.entries()) column.append(columns[at] as PlainVector, start, end);
    this.rows += end - start;
  }

  /** The rows so far. The builder then starts another batch. */
  finish(): Arrow.RecordBatch {
    const arrow = this.#arrow;
    const children = (this.#columns ?? this.#start(0)).map((column) => column.finish(arrow));
    const data = arrow.makeData({ type: new arrow.Struct(this.schema.fields), length: this.rows, children });
    this.#columns = undefined;
    this.rows = 0;
    return new arrow.RecordBatch(this.schema, data);
  }

  #start(rows: number): ArrayBuilder[] {
    return this.#fields.map(({ type }, at) => new ArrayBuilder(type, this.schema.fields[at].type, rows));
  }
}
