import {
  Dictionary,
  dictionaryVector,
  type FlatVector,
  isFlat,
  listVector,
  MillraceError,
  type Scope,
  type Vector,
} from "@millrace/core";
import { flatten } from "./rows.ts";

/** Gives one or more results for each value, which depend on that value alone. */
export type ElementFunction = (scope: Scope, values: FlatVector) => readonly FlatVector[];

/** Undefined if an entry is refused: no row need use that entry, so the rows have to decide. */
function mapEntries({ entries, scope }: Dictionary, apply: ElementFunction): Dictionary[] | undefined {
  try {
    return apply(scope, entries).map((mapped) => new Dictionary(mapped, scope));
  } catch (error) {
    if (error instanceof MillraceError && error.code === "data") return undefined;
    throw error;
  }
}

/**
 * Applies a function to every scalar or list element. On a dictionary it runs once, on the entries, and the
 * indices pass through. That result is kept under the function's identity, so pass the same one for each batch.
 */
export function mapElements(scope: Scope, vector: Vector, apply: ElementFunction): readonly Vector[] {
  if (isFlat(vector)) return apply(scope, vector);
  if (vector.layout === "dictionary") {
    const mapped = vector.dictionary.derive(apply, () => mapEntries(vector.dictionary, apply));
    return (
      mapped?.map((dictionary) => dictionaryVector(vector.indices, dictionary)) ?? apply(scope, flatten(scope, vector))
    );
  }
  if (vector.layout === "struct" || vector.type.kind !== "list") throw new Error("A struct has no elements to map.");
  const { type, offsets, valid } = vector;
  return mapElements(scope, vector.elements, apply).map((elements) =>
    listVector({ ...type, element: elements.type }, offsets, elements, valid),
  );
}
