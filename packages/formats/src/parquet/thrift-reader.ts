import { damaged, LIMITS } from "./damage.ts";

export const THRIFT = {
  true: 1,
  false: 2,
  byte: 3,
  i16: 4,
  i32: 5,
  i64: 6,
  double: 7,
  binary: 8,
  list: 9,
  set: 10,
  map: 11,
  struct: 12,
} as const;

/** Of any of Parquet's structs. */
export const LAST_FIELD_ID = 19;

type ThriftValue = number | boolean | Uint8Array | ThriftStruct | ThriftValue[] | undefined;

/** The bytes ran out. */
export class EndOfBytes extends Error {}

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** In a list a boolean takes a byte, so every item takes at least one. */
const itemType = (header: number): number => ((header & 15) <= THRIFT.false ? THRIFT.byte : header & 15);

/** Fields by number. Each getter checks the type, since nothing in a file is trusted. */
export class ThriftStruct {
  readonly fields = new Array<ThriftValue>(LAST_FIELD_ID + 1);

  /** A count, size, offset or code. Absent and with no fallback, it is an error. */
  count(id: number, what: string, fallback?: number): number {
    const value = this.fields[id] ?? fallback;
    if (typeof value !== "number" || !Number.isSafeInteger(value) || value < 0) throw damaged(`${what} is not valid`);
    return value;
  }

  number(id: number): number | undefined {
    const value = this.fields[id];
    return typeof value === "number" ? value : undefined;
  }

  flag(id: number): boolean | undefined {
    const value = this.fields[id];
    return typeof value === "boolean" ? value : undefined;
  }

  bytes(id: number): Uint8Array | undefined {
    const value = this.fields[id];
    return value instanceof Uint8Array ? value : undefined;
  }

  text(id: number): string | undefined {
    return this.bytes(id) && decoder.decode(this.bytes(id));
  }

  struct(id: number): ThriftStruct | undefined {
    const value = this.fields[id];
    return value instanceof ThriftStruct ? value : undefined;
  }

  structs(id: number): ThriftStruct[] {
    const value = this.fields[id];
    return Array.isArray(value) ? value.filter((item) => item instanceof ThriftStruct) : [];
  }

  numbers(id: number): number[] {
    const value = this.fields[id];
    return Array.isArray(value) ? value.filter((item) => typeof item === "number") : [];
  }
}

/**
 * Thrift's compact protocol. Unlike the libraries' readers it can step over a value without building it, which
 * lets a footer of any size be indexed in little more than its own bytes.
 */
export class ThriftReader {
  position: number;
  readonly #bytes: Uint8Array;
  #depth = 0;

  constructor(bytes: Uint8Array, position = 0) {
    this.#bytes = bytes;
    this.position = position;
  }

  /** Calls `visit` at each field of a struct. It must read or skip the value. */
  eachField(visit: (id: number, type: number) => void): void {
    this.#enter();
    for (let id = 0, header = this.#byte(); header !== 0; header = this.#byte()) {
      id = header >> 4 ? id + (header >> 4) : this.integer();
      visit(id, header & 15);
    }
    this.#depth--;
  }

  /** Calls `visit` at each item of a list. It must read or skip the item. */
  eachItem(visit: (type: number) => void): void {
    const header = this.#enterList();
    for (let left = this.#listLength(header); left > 0; left--) visit(itemType(header));
    this.#depth--;
  }

  binary(): Uint8Array {
    return this.#bytes.subarray(this.#advance(this.#varint()), this.position);
  }

  /** Steps over a value, and gives its bytes. */
  stored(type: number): Uint8Array {
    const start = this.position;
    this.skip(type);
    return this.#bytes.subarray(start, this.position);
  }

  /** It steps over the fields after `lastId`, in the structs within it too. */
  struct(lastId = LAST_FIELD_ID): ThriftStruct {
    const struct = new ThriftStruct();
    this.#enter();
    for (let id = 0, header = this.#byte(); header !== 0; header = this.#byte()) {
      id = header >> 4 ? id + (header >> 4) : this.integer();
      if (id >= 0 && id <= lastId) struct.fields[id] = this.#value(header & 15, lastId);
      else this.skip(header & 15);
    }
    this.#depth--;
    return struct;
  }

  /** Exact up to 2^52. */
  integer(): number {
    const zigzag = this.#varint();
    return zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
  }

  /** Most of a footer is stepped over, by every thread. So this builds no values, nor a closure, which V8 would on each call. */
  skip(type: number): void {
    const bytes = this.#bytes;
    if (type >= THRIFT.i16 && type <= THRIFT.i64) {
      while (bytes[this.position++] >= 128);
      if (this.position > bytes.length) throw new EndOfBytes();
    } else if (type === THRIFT.struct) {
      this.#enter();
      for (let header = this.#byte(); header !== 0; header = this.#byte()) {
        if (header < 16) this.skip(THRIFT.i16);
        this.skip(header & 15);
      }
      this.#depth--;
    } else if (type === THRIFT.list || type === THRIFT.set) {
      const header = this.#enterList();
      for (let left = this.#listLength(header); left > 0; left--) this.skip(itemType(header));
      this.#depth--;
    } else if (type === THRIFT.binary) this.#advance(this.#varint());
    else this.#value(type);
  }

  #value(type: number, lastId = LAST_FIELD_ID): ThriftValue {
    switch (type) {
      case THRIFT.true:
      case THRIFT.false:
        return type === THRIFT.true;
      case THRIFT.byte:
        return this.#byte();
      case THRIFT.i16:
      case THRIFT.i32:
      case THRIFT.i64:
        return this.integer();
      case THRIFT.double:
        this.#advance(8);
        return undefined;
      case THRIFT.binary:
        return this.binary();
      case THRIFT.list:
      case THRIFT.set: {
        const items: ThriftValue[] = [];
        const header = this.#enterList();
        for (let left = this.#listLength(header); left > 0; left--) items.push(this.#value(itemType(header)));
        this.#depth--;
        return items;
      }
      case THRIFT.struct:
        return this.struct(lastId);
      default:
        throw damaged("its metadata has a value of no known type");
    }
  }

  #enter(): void {
    if (++this.#depth > LIMITS.nesting) throw damaged("its metadata is nested too deeply");
  }

  /** Returns the list's first byte. */
  #enterList(): number {
    this.#enter();
    return this.#byte();
  }

  #listLength(header: number): number {
    return header >> 4 === 15 ? this.#varint() : header >> 4;
  }

  /** Returns the position before. */
  #advance(length: number): number {
    if (length > this.#bytes.length - this.position) throw new EndOfBytes();
    this.position += length;
    return this.position - length;
  }

  #byte(): number {
    const byte = this.#bytes[this.position++];
    if (byte === undefined) throw new EndOfBytes();
    return byte;
  }

  #varint(): number {
    if (this.#bytes[this.position] < 128) return this.#bytes[this.position++];
    let value = 0;
    for (let scale = 1; scale < 2 ** 70; scale *= 128) {
      const byte = this.#byte();
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw damaged("its metadata has a number that never ends");
  }
}
