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
  vectorBytes,
  vectorOf,
  withScalars,
} from "@millrace/core";
import { concat, KeyTable, kernelsOf, shiftFound, slice, take } from "@millrace/kernels";

/** Later steps work on the entries once for each batch, so there must be far fewer of them than a batch has rows. */
const MOST_ENTRIES = 4 * KiB;
/** With fewer rows for each entry, a dictionary saves little. */
const LEAST_REPEATS = 4;
/** Batches are sized as if every row had a dictionary's longest entry. */
const MOST_ENTRY_BYTES = 256;
/** Strings are numbered this many at a time, and into this much memory, so that giving up costs little. */
const STEP_ROWS = KiB;
const MOST_TEXT_BYTES = 256 * KiB;

/** Each string's number, or -1 if it is missing. Undefined once the table proves to need more than `most` entries. */
function numbered(owner: Scope, table: KeyTable, strings: FlatVector, most: number): Int32Array | undefined {
  const codes = owner.allocate(Int32Array, strings.length);
  using scope = owner.fork();
  for (let start = 0; start < strings.length; start += STEP_ROWS) {
    const some = slice(scope, strings, start, Math.min(strings.length, start + STEP_ROWS));
    if (table.keyBytes + vectorBytes(some) > MOST_TEXT_BYTES) return undefined;
    codes.set(table.intern(scope, some), start);
    if (table.size > most) return undefined;
    scope.reset();
  }
  return codes;
}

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
      const codes = numbered(temporary, table, scalarsOf(piece) as FlatVector, most);
      if (!codes) return undefined;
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
