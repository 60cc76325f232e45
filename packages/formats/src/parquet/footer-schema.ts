import { KiB } from "@millrace/core";
import { type ParquetField, readSchema } from "./schema.ts";
import { ThriftReader, type ThriftStruct } from "./thrift-reader.ts";
import { typeNotesIn, withNotedTypes } from "./type-notes.ts";

/** The files of a table mostly share a schema, which takes longer to read than the rest of a small footer. */
let latest: FooterSchema | undefined;
/** A larger one is not kept, since nothing reserves its memory. */
const MOST_KEPT_BYTES = 32 * KiB;

/** A file's fields. */
export class FooterSchema {
  readonly fields: readonly ParquetField[];
  readonly byName: ReadonlyMap<string, ParquetField>;
  /** All that the fields were read from. */
  readonly #source: readonly unknown[];

  /** `list` is the footer's list of schema elements, as it is stored. */
  static read(list: Uint8Array, metadata: ReadonlyMap<string, string>): FooterSchema {
    // Spark's timestamps have microseconds, and it writes years that nanoseconds cannot reach, such as 9999.
    const int96Unit = [...metadata.keys()].some((key) => key.startsWith("org.apache.spark")) ? "us" : "ns";
    const notes = typeNotesIn(metadata);
    const source = [Buffer.from(list).toString("latin1"), int96Unit, notes.sizes, notes.arrow];
    if (latest && source.every((part, at) => part === latest!.#source[at])) return latest;
    const thrift = new ThriftReader(list);
    const elements: ThriftStruct[] = [];
    if (list.length > 0) thrift.eachItem(() => elements.push(thrift.struct()));
    const schema = new FooterSchema(withNotedTypes(readSchema(elements, int96Unit), notes), source);
    latest = list.length <= MOST_KEPT_BYTES ? schema : undefined;
    return schema;
  }

  private constructor(fields: readonly ParquetField[], source: readonly unknown[]) {
    this.fields = fields;
    this.byName = new Map(fields.map((field) => [field.name, field]));
    this.#source = source;
  }
}
