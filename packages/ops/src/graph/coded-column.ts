import {
  type BytesVector,
  Dictionary,
  dictionaryVector,
  elementType,
  type FixedVector,
  type FlatVector,
  fixedVector,
  INT32,
  KiB,
  type Scope,
  STRING,
  scalarsOf,
  sumOf,
  type Vector,
  vectorOf,
  withScalars,
} from "@millrace/core";
import { concat, KeyTable, kernelsOf, numberFew, shiftFound, take } from "@millrace/kernels";

/** Later steps work on the entries once for each batch, so there must be far fewer of them than a batch has rows. */
const MOST_ENTRIES = 4 * KiB;
/** With fewer rows for each entry, a dictionary saves little. */
const LEAST_REPEATS = 4;
/** Batches are sized as if every row had a dictionary's longest entry. */
const MOST_ENTRY_BYTES = 256;

/**
 * A table's column of strings, or lists of them, that has few distinct ones. Its rows hold their numbers, so a match
 * copies no text, and later steps see a dictionary.
 */
export class CodedColumn {
  /** The column with numbers for its strings, and a last row that is missing. */
  readonly #codes: Vector;
  readonly #entries: FlatVector;

  /** Joins one or more pieces, which have no dictionaries. Undefined for any other kind of column. */
  static of(scope: Scope, pieces: readonly Vector[]): CodedColumn | undefined {
    if (elementType(pieces[0].type).kind !== "string") return undefined;
    const most = Math.min(MOST_ENTRIES, sumOf(pieces, (piece) => scalarsOf(piece).length) / LEAST_REPEATS);
    using temporary = scope.fork();
    using table = new KeyTable(scope.arena, scope.owner, STRING);
    const coded: Vector[] = [];
    for (const piece of [...pieces, vectorOf(temporary, pieces[0].type, [null])]) {
      const strings = scalarsOf(piece) as FlatVector;
      const codes = temporary.allocate(Int32Array, strings.length);
      if (!numberFew(temporary, table, strings, () => most, codes)) return undefined;
      coded.push(withScalars(piece, fixedVector(INT32, codes)));
    }
    const distinct = table.keys() as BytesVector;
    if (kernelsOf(scope).longestByteArray(distinct.offsets.byteOffset, distinct.length) > MOST_ENTRY_BYTES)
      return undefined;
    const entries = concat(scope, [distinct, vectorOf(temporary, STRING, [null])]) as FlatVector;
    return new CodedColumn(concat(scope, coded), entries);
  }

  private constructor(codes: Vector, entries: FlatVector) {
    this.#codes = codes;
    this.#entries = entries;
  }

  /** As `takeOrMissing`. The dictionary is the scope's own, so that what is derived from it does not stay with the table. */
  take(scope: Scope, rows: Int32Array): Vector {
    const entries = this.#entries;
    const taken = take(scope, this.#codes, shiftFound(scope, rows, 0, this.#codes.length - 1));
    const indices = shiftFound(scope, (scalarsOf(taken) as FixedVector<Int32Array>).values, 0, entries.length - 1);
    const isLarge = indices.length >= LEAST_REPEATS * entries.length;
    return withScalars(
      taken,
      isLarge ? dictionaryVector(indices, new Dictionary(entries, scope)) : take(scope, entries, indices),
    );
  }
}
