import { dataError, formatCount, type Scope } from "@millrace/core";
import type { RowSpan } from "@millrace/engine";

/** A bit for each row of a data file, which is set until the row is found to be deleted. */
export class LiveRows {
  readonly #uri: string;
  readonly #rows: number;
  readonly #bits: Uint8Array;

  constructor(scope: Scope, uri: string, rows: number) {
    this.#uri = uri;
    this.#rows = rows;
    this.#bits = scope.allocate(Uint8Array, Math.ceil(rows / 8) + 1).fill(0xff);
  }

  delete(row: number): void {
    if (!(row >= 0 && row < this.#rows))
      throw dataError(`The table deletes row ${row} of ${this.#uri}, which has ${formatCount(this.#rows)} rows.`);
    this.#bits[Math.floor(row / 8)] &= ~(1 << (row % 8));
  }

  /** The bits of a span of the row group that starts at the file's row `first`. */
  of(scope: Scope, first: number, { start, rows }: RowSpan): { bits: Uint8Array; kept: number } {
    const source = this.#bits.subarray(Math.floor((first + start) / 8));
    const shift = (first + start) % 8;
    const bits = scope.allocate(Uint8Array, Math.ceil(rows / 8));
    let kept = 0;
    for (let at = 0; at < bits.length; at++) {
      bits[at] = ((source[at] | (source[at + 1] << 8)) >> shift) & ((1 << Math.min(8, rows - 8 * at)) - 1);
      for (let left = bits[at]; left !== 0; left &= left - 1) kept++;
    }
    return { bits, kept };
  }
}
