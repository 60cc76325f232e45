import { DamagedScratchError, type Scope } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { checksumOf, kernelsOf, take } from "@millrace/kernels";
import { type ObjectStore, withReader } from "@millrace/storage";
import type { RowSelection, RowSpan } from "./stored-table.ts";

export const bitmapBytes = ({ rows }: Pick<RowSpan, "rows">): number => Math.ceil(rows / 8);

/** Finds the stored rows that a selection keeps. It holds one span's bitmap at a time. */
export class SelectionReader implements Disposable {
  readonly #store: ObjectStore;
  readonly #scope: Scope;
  readonly #spans: RowSelection;
  #loaded: { readonly span: RowSpan; readonly bits: Uint8Array } | undefined;

  constructor(store: ObjectStore, scope: Scope, selection: RowSelection) {
    this.#store = store;
    this.#scope = scope.fork();
    this.#spans = selection;
  }

  /** The stored rows from the kept row `start` to the last of `rows` kept ones. */
  async storedRange({ start, rows }: { start: number; rows: number }): Promise<{ start: number; rows: number }> {
    const last = await this.#storedRow(start + rows - 1);
    const first = await this.#storedRow(start);
    return { start: first, rows: last + 1 - first };
  }

  /** Of `rows` stored rows from `start` on, those that are kept, counted from `start`. */
  async keptRows(scope: Scope, start: number, rows: number): Promise<Int32Array> {
    const kernels = kernelsOf(scope);
    const kept = scope.allocate(Int32Array, rows);
    let count = 0;
    for (const span of this.#spans) {
      const [first, end] = [Math.max(0, start - span.start), Math.min(span.rows, start + rows - span.start)];
      if (first >= end || span.kept === 0) continue;
      const [shift, out] = [span.start - start, kept.byteOffset + 4 * count];
      if (span.bitmap) count += kernels.listSetBits(await this.#bitsOf(span), first, end, shift, out);
      else {
        kernels.sequence(first + shift, end - first, out);
        count += end - first;
      }
    }
    return kept.subarray(0, count);
  }

  /** The kept rows of batches of stored rows, which begin at `start`. */
  async *keep(batches: AsyncIterable<Batch>, start: number): AsyncGenerator<Batch, void, undefined> {
    using scope = this.#scope.fork();
    let next = start;
    for await (const batch of batches) {
      scope.reset();
      const kept = await this.keptRows(scope, next, batch.rows);
      next += batch.rows;
      if (kept.length === batch.rows) yield batch;
      else if (kept.length > 0)
        yield { rows: kept.length, columns: batch.columns.map((column) => take(scope, column, kept)) };
    }
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }

  async #storedRow(keptRow: number): Promise<number> {
    let [at, rank] = [0, keptRow];
    for (; rank >= this.#spans[at].kept; at++) rank -= this.#spans[at].kept;
    const span = this.#spans[at];
    return span.start + (span.bitmap ? kernelsOf(this.#scope).findSetBit(await this.#bitsOf(span), rank) : rank);
  }

  /** The bitmap's address. */
  async #bitsOf(span: RowSpan): Promise<number> {
    if (this.#loaded?.span !== span) {
      const { object, offset, checksum } = span.bitmap!;
      this.#scope.reset();
      const bits = this.#scope.allocate(Uint8Array, bitmapBytes(span));
      await withReader(this.#store, object, (reader) => reader.read(bits, offset));
      if (checksumOf(this.#scope, [bits]) !== checksum) throw new DamagedScratchError(object.uri);
      this.#loaded = { span, bits };
    }
    return this.#loaded.bits.byteOffset;
  }
}
