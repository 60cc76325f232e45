/** A table in a FlatBuffer, the encoding of Arrow's metadata. Reading outside the bytes throws a RangeError. */
export class FlatTable {
  readonly #bytes: Buffer;
  readonly #start: number;

  /** The table that the offset at `pointer` leads to. */
  constructor(bytes: Buffer, pointer = 0) {
    this.#bytes = bytes;
    this.#start = pointer + bytes.readUInt32LE(pointer);
  }

  integer(id: number, width: number, absent = 0): number {
    const at = this.#slot(id);
    return at === undefined ? absent : this.#bytes.readIntLE(at, width);
  }

  text(id: number): string | undefined {
    const at = this.#slot(id);
    if (at === undefined) return undefined;
    const start = at + this.#bytes.readUInt32LE(at) + 4;
    return this.#bytes.toString("utf8", start, start + this.#bytes.readUInt32LE(start - 4));
  }

  table(id: number): FlatTable | undefined {
    const at = this.#slot(id);
    return at === undefined ? undefined : new FlatTable(this.#bytes, at);
  }

  /** Where a vector's items start, and their number. */
  vector(id: number): readonly [start: number, length: number] {
    const at = this.#slot(id);
    if (at === undefined) return [0, 0];
    const start = at + this.#bytes.readUInt32LE(at) + 4;
    const length = this.#bytes.readUInt32LE(start - 4);
    if (4 * length > this.#bytes.length - start) throw new RangeError("a list is longer than its metadata");
    return [start, length];
  }

  tables(id: number): FlatTable[] {
    const [start, length] = this.vector(id);
    return Array.from({ length }, (_, item) => new FlatTable(this.#bytes, start + 4 * item));
  }

  #slot(id: number): number | undefined {
    const layout = this.#start - this.#bytes.readInt32LE(this.#start);
    const offset = 4 + 2 * id < this.#bytes.readInt16LE(layout) ? this.#bytes.readInt16LE(layout + 4 + 2 * id) : 0;
    return offset ? this.#start + offset : undefined;
  }
}

// The library loops for as long as a list in the metadata says, so these look at each list first. The numbers
// are those of the fields in Message.fbs, Schema.fbs and File.fbs.
function checkSchema(schema: FlatTable | undefined, size: number): void {
  schema?.vector(2);
  const fields = schema?.tables(1) ?? [];
  for (const field of fields) {
    field.vector(6);
    for (const child of field.tables(5)) fields.push(child);
    if (fields.length > size) throw new RangeError("its schema has more fields than bytes");
  }
}

export function checkMessage(bytes: Buffer): Buffer {
  const message = new FlatTable(bytes);
  const [kind, header] = [message.integer(1, 1), message.table(2)];
  message.vector(4);
  if (kind === 1) checkSchema(header, bytes.length);
  else for (const id of [1, 2, 4]) (kind === 2 ? header?.table(1) : header)?.vector(id);
  return bytes;
}

export function checkFooter(bytes: Buffer): Buffer {
  const footer = new FlatTable(bytes);
  checkSchema(footer.table(1), bytes.length);
  for (const id of [2, 3, 4]) footer.vector(id);
  return bytes;
}
