import { KiB, type Scope } from "@millrace/core";
import { checksumOf } from "@millrace/kernels";
import type { ObjectWriter } from "@millrace/storage";
import type { TaskResources } from "../runtime/task.ts";
import type { Tuning } from "../runtime/tuning.ts";
import type { RowSpan } from "./stored-table.ts";

/** A task holds the number of each row of a span, and that must be a small part of the smallest arena. */
export const SPAN_ROWS = 256 * KiB;

export function wholeSpans(groupRows: number, { taskRows: most = SPAN_ROWS }: Tuning): RowSpan[] {
  return Array.from({ length: Math.ceil(groupRows / most) }, (_, at) => {
    const rows = Math.min(most, groupRows - at * most);
    return { start: at * most, rows, kept: rows };
  });
}

/** Writes the bitmaps of a task's spans into one file in scratch. */
export class SelectionWriter implements AsyncDisposable {
  readonly #resources: TaskResources;
  readonly #writer: ObjectWriter;
  readonly #spans: (RowSpan & { readonly place?: { offset: number; checksum: number } })[] = [];
  #offset = 0;

  static async open(resources: TaskResources, area?: "tables"): Promise<SelectionWriter> {
    return new SelectionWriter(resources, await resources.store.create(resources.newUri(area)));
  }

  private constructor(resources: TaskResources, writer: ObjectWriter) {
    this.#resources = resources;
    this.#writer = writer;
  }

  async add(scope: Scope, { start, rows }: RowSpan, { bits, kept }: { bits: Uint8Array; kept: number }): Promise<void> {
    const place = kept > 0 && kept < rows ? { offset: this.#offset, checksum: checksumOf(scope, [bits]) } : undefined;
    this.#spans.push({ start, rows, kept, place });
    if (!place) return;
    await this.#writer.write([bits]);
    this.#offset += bits.length;
  }

  /** The spans in the order that they were added. */
  async finish(): Promise<RowSpan[]> {
    const object = this.#offset > 0 ? await this.#writer.commit() : undefined;
    if (object) this.#resources.keep(object);
    this.#resources.addSpilled(this.#offset);
    return this.#spans.map(({ place, ...span }) =>
      object && place ? { ...span, bitmap: { object, ...place } } : span,
    );
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#writer.abort().catch(() => {});
  }
}
