// Every step has a cost for each batch, and Spark and streaming writers leave row groups of a few thousand rows. So the
// batches of small slices are copied together.
import {
  type Arena,
  Dictionary,
  type DictionaryVector,
  dictionaryVector,
  type FlatVector,
  KiB,
  type Polled,
  PullStream,
  type Scope,
  sumOf,
  type Vector,
  vectorBytes,
} from "@millrace/core";
import { concat, flatten, shiftFound, usedEntries } from "@millrace/kernels";
import type { ScannedBatch } from "./slice-batches.ts";
import type { Slice } from "./stored-table.ts";

/** Copying a larger slice would take longer than its batch does. */
const MOST_SMALL_ROWS = 32 * KiB;
export const JOINED_ROWS = 128 * KiB;

/** Consecutive rows that are either one slice, or small slices to be joined. */
interface Stretch {
  rows: number;
  isJoined: boolean;
}

export const isSmall = ({ rows }: Slice): boolean => rows <= MOST_SMALL_ROWS;

/** No stretch spans two groups. */
export function stretchesOf(groups: readonly (readonly Slice[])[]): Stretch[] {
  const stretches: Stretch[] = [];
  for (const group of groups) {
    let last: Slice | undefined;
    for (const slice of group.filter(({ rows }) => rows > 0)) {
      const follows = last && isSmall(last) && isSmall(slice) && last.ordinal + last.rows === slice.ordinal;
      const open = follows && stretches.at(-1)!.rows + slice.rows <= JOINED_ROWS ? stretches.pop() : undefined;
      stretches.push({ rows: (open?.rows ?? 0) + slice.rows, isJoined: open !== undefined });
      last = slice;
    }
  }
  return stretches;
}

/** A copy that outlasts its reader. A dictionary stays one if its entries repeat. */
function copyOf(scope: Scope, vector: Vector): Vector {
  if (vector.layout !== "dictionary") return concat(scope, [vector]);
  if (2 * vector.dictionary.entries.length > vector.length) return flatten(scope, vector);
  const entries = concat(scope, [usedEntries(scope, vector)]) as FlatVector;
  return dictionaryVector(scope.copy(Int32Array, vector.indices), new Dictionary(entries, scope));
}

/** Dictionaries are put end to end, so an entry may then occur more than once. */
function join(scope: Scope, pieces: readonly Vector[], rows: number): Vector {
  if (!pieces.every((piece): piece is DictionaryVector => piece.layout === "dictionary")) return concat(scope, pieces);
  const entries = pieces.map(({ dictionary }) => dictionary.entries);
  const indices = scope.allocate(Int32Array, rows);
  let [row, firstEntry] = [0, 0];
  for (const [at, piece] of pieces.entries()) {
    const shifted = shiftFound(scope, piece.indices, firstEntry, 0);
    indices.set(shifted, row);
    scope.free(shifted);
    row += piece.length;
    firstEntry += entries[at].length;
  }
  return dictionaryVector(indices, new Dictionary(concat(scope, entries) as FlatVector, scope));
}

/** Passes on a scan's batches, with those of each joined stretch as one, or as several of up to `mostBytes`. */
export class JoinedBatches extends PullStream<ScannedBatch> {
  readonly #arena: Arena;
  readonly #batches: PullStream<ScannedBatch>;
  readonly #stretches: readonly Stretch[];
  readonly #mostBytes: number;
  #scopes: { readonly copies: Scope; readonly joined: Scope } | undefined;
  #copies: ScannedBatch[] = [];
  #copiedBytes = 0;
  /** A batch that waits while the copies before it are passed on. */
  #waiting: ScannedBatch | undefined;
  #stretchAt = 0;
  #stretchRowsDone = 0;

  constructor(arena: Arena, batches: PullStream<ScannedBatch>, stretches: readonly Stretch[], mostBytes: number) {
    super();
    this.#arena = arena;
    this.#batches = batches;
    this.#stretches = stretches;
    this.#mostBytes = mostBytes;
  }

  protected pull(): Polled<ScannedBatch> {
    this.#scopes ??= { copies: this.#arena.open("the scan"), joined: this.#arena.open("the scan") };
    const { copies, joined } = this.#scopes;
    joined.reset();
    for (;;) {
      const batch = this.#waiting ?? this.#batches.poll();
      if (!batch || batch instanceof Promise) return batch;
      const { isJoined } = this.#stretches[this.#stretchAt];
      const bytes = isJoined ? sumOf(batch.columns, vectorBytes) : 0;
      const isFirst = this.#copies.length === 0;
      this.#waiting = !isFirst && this.#copiedBytes + bytes > this.#mostBytes ? batch : undefined;
      if (this.#waiting) return this.#join(copies, joined);
      const isLast = this.#pass(batch.rows);
      if (!isJoined || (isFirst && (isLast || 2 * bytes > this.#mostBytes))) return batch;
      this.#copies.push({ ...batch, columns: batch.columns.map((column) => copyOf(copies, column)) });
      this.#copiedBytes += bytes;
      if (isLast) return this.#join(copies, joined);
    }
  }

  protected async close(): Promise<void> {
    await this.#batches.end();
    for (const scope of Object.values(this.#scopes ?? {})) scope[Symbol.dispose]();
  }

  /** Whether these rows end their stretch. */
  #pass(rows: number): boolean {
    this.#stretchRowsDone += rows;
    if (this.#stretchRowsDone < this.#stretches[this.#stretchAt].rows) return false;
    this.#stretchAt++;
    this.#stretchRowsDone = 0;
    return true;
  }

  #join(copies: Scope, joined: Scope): ScannedBatch {
    const batches = this.#copies;
    const rows = sumOf(batches, (batch) => batch.rows);
    const piecesOf = (column: number) => batches.map(({ columns }) => columns[column]);
    const columns = batches[0].columns.map((_, column) => join(joined, piecesOf(column), rows));
    copies.reset();
    [this.#copies, this.#copiedBytes] = [[], 0];
    return { rows, ordinal: batches[0].ordinal, columns };
  }
}
