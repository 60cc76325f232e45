import { arrayTypeOf, type DataType, KiB, sumOf } from "@millrace/core";
import { type Footer, readFooter } from "@millrace/formats";
import { KeyTable } from "@millrace/kernels";
import { type KeyedRequest, sourcesBehind } from "@millrace/ops";
import { type ObjectStore, withReader } from "@millrace/storage";
import { type StoredTable, tableRows } from "../table/stored-table.ts";

/** Writers give up on a dictionary at about a mebibyte, so one this large may not hold all the values. */
const FULL_DICTIONARY_BYTES = 768 * KiB;
/** Of Zipf-like keys, ten times the rows bring about eight times as many. */
const GROWTH_EXPONENT = 0.9;
const USUAL_STRING_BYTES = 12;

export interface KeyEstimate {
  readonly keys: number;
  readonly keyBytes: number;
  /** The memory to count them in, and the scratch space if that is not to be had. */
  readonly countBytes: number;
  readonly runBytes: number;
}

/** Guesses numbers of distinct keys from the dictionary sizes of one row group. It reads no rows. */
export class KeyEstimator {
  readonly #table: StoredTable;
  readonly #footer: Footer | undefined;

  static async open(store: ObjectStore, table: StoredTable): Promise<KeyEstimator> {
    const sample = table.files.find(({ groupRows }) => groupRows.some((rows) => rows > 0));
    // Without a Parquet footer, every row is taken to have a key of its own.
    return new KeyEstimator(table, sample && (await withReader(store, sample.ref, readFooter).catch(() => undefined)));
  }

  private constructor(table: StoredTable, footer: Footer | undefined) {
    this.#table = table;
    this.#footer = footer;
  }

  estimate({ inputs, statistic }: KeyedRequest): KeyEstimate {
    const columns = sourcesBehind(statistic.measures.length > 0 ? inputs.slice(0, 1) : inputs).map(
      ({ name, outputs }) => this.#column(name, outputs[0].type),
    );
    const keys = Math.ceil(sumOf(columns, (column) => column.keys));
    const keyBytes = sumOf(columns, (column) => column.keys * column.width);
    const cellBytes = keys * 8 * (1 + sumOf(statistic.measures, ({ cells }) => cells.length));
    return {
      keys,
      keyBytes,
      countBytes: KeyTable.bytesFor(statistic.keyType, keys, keyBytes) + cellBytes,
      runBytes: keyBytes + 4 * keys + cellBytes,
    };
  }

  #column(name: string, type: DataType): { keys: number; width: number } {
    const rows = tableRows(this.#table);
    const width =
      arrayTypeOf(type)?.BYTES_PER_ELEMENT ?? Math.max(USUAL_STRING_BYTES, this.#table.rowBytes.get(name) ?? 0);
    const leaf = this.#footer?.field(name)?.leaves[0];
    if (!this.#footer || !leaf) return { keys: rows, width };
    const groupRows = this.#footer.groupRows.reduce((a, b) => Math.max(a, b));
    const { dictionarySize, valueCount } = this.#footer.chunk(this.#footer.groupRows.indexOf(groupRows), leaf.index);
    const seen = dictionarySize > 0 && dictionarySize < FULL_DICTIONARY_BYTES ? dictionarySize / width : valueCount;
    // A dictionary that is small beside its rows has nearly all the values already.
    return { keys: seen * (seen < valueCount / 20 ? 1.5 : (rows / groupRows) ** GROWTH_EXPONENT), width };
  }
}
