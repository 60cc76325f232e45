import type { Arena, Dictionary, FlatVector, Scope, Vector } from "@millrace/core";
import {
  concat,
  type Device,
  gather,
  type Histogram,
  keepIndicesPacked,
  nonZeroRows,
  packedIndicesOf,
  slice,
  take,
  type WeightedConsumer,
} from "@millrace/kernels";

/** Keeps a histogram's total, and so every weight, within 31 bits. */
const MOST_ROWS = 2 ** 30;
const FLUSH_ROWS = 32768;

export type { WeightedConsumer };

interface Open {
  readonly dictionary: Dictionary;
  /** A copy, since the reader frees the dictionary before the next one arrives. */
  readonly entries: FlatVector;
  readonly histogram: Histogram;
  rows: number;
}

/**
 * Passes a column's scalars or list elements on as weighted values. Rows of a dictionary are only counted, by
 * index. When it ends, each entry that was used is passed on once.
 */
export class ValueFeed implements Disposable {
  readonly #scope: Scope;
  readonly #device: Device;
  readonly #consume: WeightedConsumer;
  readonly #endsOnDevice: boolean;
  readonly #packing: Disposable;
  #open: Open | undefined;

  /** `endsOnDevice` says that `consume` is a folder or an accumulator of the device. */
  constructor(arena: Arena, device: Device, owner: string, consume: WeightedConsumer, endsOnDevice = false) {
    this.#endsOnDevice = endsOnDevice;
    this.#scope = arena.open(owner);
    this.#device = device;
    this.#consume = consume;
    this.#packing = keepIndicesPacked(arena);
  }

  async add(scope: Scope, vector: Vector): Promise<void> {
    if (vector.layout === "list") return this.add(scope, vector.elements);
    if (vector.layout !== "dictionary") return this.#consume(scope, { values: vector as FlatVector, weights: null });
    const { dictionary, length } = vector;
    if (this.#open && (this.#open.dictionary !== dictionary || this.#open.rows + length > MOST_ROWS))
      await this.flush();
    this.#open ??= {
      dictionary,
      entries: concat(this.#scope, [dictionary.entries]) as FlatVector,
      histogram: this.#device.histogram(this.#scope, dictionary.entries.length),
      rows: 0,
    };
    this.#open.rows += length;
    const { histogram } = this.#open;
    const packed = packedIndicesOf(vector);
    await (packed ? histogram.addPacked(packed) : histogram.add(vector.indices));
  }

  /** Call it after the last batch. */
  async flush(): Promise<void> {
    if (!this.#open) return;
    const { entries, histogram } = this.#open;
    if (!(this.#endsOnDevice && (await histogram.pour?.(entries, this.#consume))))
      await this.#passOn(entries, await histogram.finish());
    this.#open = undefined;
    this.#scope.reset();
  }

  async #passOn(entries: FlatVector, counts: Uint32Array): Promise<void> {
    const used = nonZeroRows(this.#scope, counts);
    using scope = this.#scope.fork();
    for (let start = 0; start < used.length; start += FLUSH_ROWS) {
      const rows = used.subarray(start, start + FLUSH_ROWS);
      const [first, end] = [rows[0], rows[rows.length - 1] + 1];
      // A writer seldom leaves an entry unused.
      await this.#consume(
        scope,
        end - first === rows.length
          ? { values: slice(scope, entries, first, end), weights: counts.subarray(first, end) }
          : { values: take(scope, entries, rows), weights: gather(scope, counts, rows) },
      );
      scope.reset();
    }
  }

  [Symbol.dispose](): void {
    this.#packing[Symbol.dispose]();
    this.#scope[Symbol.dispose]();
  }
}
