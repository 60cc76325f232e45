import {
  Dictionary,
  type DictionaryVector,
  dictionaryVector,
  type FlatVector,
  isFlat,
  listVector,
  MillraceError,
  type Scope,
  type Vector,
} from "@millrace/core";
import { withEntries } from "./packed-indices.ts";
import { flatten, sequence, take } from "./rows.ts";

/** Gives one or more results for each value, which depend on that value alone. */
export type ElementFunction = (scope: Scope, values: FlatVector) => readonly FlatVector[];

/** Undefined if an entry is refused: no row need use that entry, so the rows have to decide. */
function unlessRefused<Result>(mapEntries: () => Result): Result | undefined {
  try {
    return mapEntries();
  } catch (error) {
    if (error instanceof MillraceError && error.code === "data") return undefined;
    throw error;
  }
}

const mapEntries = ({ entries, scope }: Dictionary, apply: ElementFunction): Dictionary[] | undefined =>
  unlessRefused(() => apply(scope, entries).map((mapped) => new Dictionary(mapped, scope)));

/**
 * Applies a function to every scalar or list element. On a dictionary it runs once, on the entries, and the
 * indices pass through. That result is kept under the function's identity, so pass the same one for each batch.
 */
export function mapElements(scope: Scope, vector: Vector, apply: ElementFunction): readonly Vector[] {
  if (isFlat(vector)) return apply(scope, vector);
  if (vector.layout === "dictionary") {
    const mapped = vector.dictionary.derive(apply, () => mapEntries(vector.dictionary, apply));
    return mapped?.map((dictionary) => withEntries(vector, dictionary)) ?? apply(scope, flatten(scope, vector));
  }
  if (vector.layout === "struct" || vector.type.kind !== "list") throw new Error("A struct has no elements to map.");
  const { type, offsets, valid } = vector;
  return mapElements(scope, vector.elements, apply).map((elements) =>
    listVector({ ...type, element: elements.type }, offsets, elements, valid),
  );
}

/** Gives one or more results for each row of some scalar columns, which depend on that row alone. */
export type RowFunction = (scope: Scope, columns: readonly FlatVector[]) => readonly Vector[];

/** The results for a dictionary's entries, as a function from the indices of some rows to their results. */
function byIndex(scope: Scope, results: Vector): (scope: Scope, indices: Int32Array) => Vector {
  if (isFlat(results)) {
    const dictionary = new Dictionary(results, scope);
    return (_scope, indices) => dictionaryVector(indices, dictionary);
  }
  if (results.layout !== "list" || !isFlat(results.elements)) return (into, indices) => take(into, results, indices);
  const elements = dictionaryVector(sequence(scope, results.elements.length), new Dictionary(results.elements, scope));
  return (into, indices) => take(into, { ...results, elements }, indices);
}

/**
 * Applies a function to rows. If the columns are all dictionaries with the very same indices, it runs once,
 * on their entries. That result is kept under the function's identity, so pass the same one for each batch.
 */
export function mapScalarRows(scope: Scope, columns: readonly Vector[], apply: RowFunction): readonly Vector[] {
  const [first] = columns;
  const isAlike = (column: Vector): column is DictionaryVector =>
    first.layout === "dictionary" && column.layout === "dictionary" && column.indices === first.indices;
  const byRows = () =>
    apply(
      scope,
      columns.map((column) => flatten(scope, column) as FlatVector),
    );
  if (!columns.every(isAlike)) return byRows();
  const [{ dictionary, indices }] = columns;
  const results = dictionary.derive(apply, () => {
    const entries = columns.map((column) => column.dictionary.entries);
    return unlessRefused(() => apply(dictionary.scope, entries).map((result) => byIndex(dictionary.scope, result)));
  });
  return results?.map((rowsOf) => rowsOf(scope, indices)) ?? byRows();
}
