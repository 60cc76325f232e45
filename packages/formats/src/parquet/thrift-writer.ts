import { LAST_FIELD_ID, THRIFT } from "./thrift-reader.ts";

/** A value with its wire type. A plain number is an i32, and `Uint8Array` and strings are binary. */
export type ThriftOut =
  | number
  | boolean
  | string
  | Uint8Array
  | { readonly i64: number }
  | { readonly byte: number }
  | { readonly encodedStruct: Uint8Array }
  | readonly ThriftOut[]
  | ThriftFields;

export interface ThriftFields {
  readonly [id: number]: ThriftOut | undefined;
}

const encoder = new TextEncoder();

function wireType(value: ThriftOut): number {
  if (typeof value === "number") return THRIFT.i32;
  if (typeof value === "boolean") return value ? THRIFT.true : THRIFT.false;
  if (typeof value === "string" || value instanceof Uint8Array) return THRIFT.binary;
  if (Array.isArray(value)) return THRIFT.list;
  return "i64" in value ? THRIFT.i64 : "byte" in value ? THRIFT.byte : THRIFT.struct;
}

class ThriftWriter {
  bytes = new Uint8Array(64);
  length = 0;

  value(value: ThriftOut): void {
    if (typeof value === "boolean") return;
    if (typeof value === "number") this.#integer(value);
    else if (typeof value === "string") this.value(encoder.encode(value));
    else if (value instanceof Uint8Array) {
      this.#varint(value.length);
      this.#raw(value);
    } else if (Array.isArray(value)) this.#list(value);
    else if ("i64" in value) this.#integer(value.i64);
    else if ("byte" in value) this.#byte(value.byte);
    else if ("encodedStruct" in value) this.#raw(value.encodedStruct);
    else this.#struct(value);
  }

  #list(items: readonly ThriftOut[]): void {
    this.#byte((Math.min(items.length, 15) << 4) | (items.length > 0 ? wireType(items[0]) : THRIFT.struct));
    if (items.length >= 15) this.#varint(items.length);
    for (const item of items) this.value(item);
  }

  #struct(fields: ThriftFields): void {
    let previous = 0;
    for (let id = 1; id <= LAST_FIELD_ID; id++) {
      const value = fields[id];
      if (value === undefined) continue;
      this.#byte((id - previous <= 15 ? (id - previous) << 4 : 0) | wireType(value));
      if (id - previous > 15) this.#integer(id);
      this.value(value);
      previous = id;
    }
    this.#byte(0);
  }

  #integer(value: number): void {
    this.#varint(value < 0 ? -2 * value - 1 : 2 * value);
  }

  #varint(value: number): void {
    for (; value >= 128; value = Math.floor(value / 128)) this.#byte((value % 128) | 128);
    this.#byte(value);
  }

  #reserve(more: number): void {
    if (this.length + more <= this.bytes.length) return;
    const grown = new Uint8Array(2 * (this.length + more));
    grown.set(this.bytes);
    this.bytes = grown;
  }

  #byte(value: number): void {
    if (this.length === this.bytes.length) this.#reserve(1);
    this.bytes[this.length++] = value;
  }

  #raw(bytes: Uint8Array): void {
    this.#reserve(bytes.length);
    this.bytes.set(bytes, this.length);
    this.length += bytes.length;
  }
}

export function encodeThrift(struct: ThriftFields): Uint8Array {
  const writer = new ThriftWriter();
  writer.value(struct);
  return writer.bytes.slice(0, writer.length);
}
