import type { DataType, Scope, Vector } from "@millrace/core";
import { take, validityOf } from "@millrace/kernels";
import type { LeafVector } from "./value-decoders.ts";

export interface LeafLevels {
  readonly repetitions: Int32Array;
  readonly definitions: Int32Array;
}

/** One leaf of some nested rows. `values` holds only those that are present. */
export interface ShreddedLeaf {
  readonly levels: LeafLevels;
  readonly values: LeafVector;
}

/** For each level so far, the row of the current vector that it has reached, or -1 if it ended higher up. */
interface Paths extends LeafLevels {
  readonly rows: Int32Array;
}

function enterOptional(scope: Scope, paths: Paths, valid: Uint8Array | null): Paths {
  const rows = scope.copy(Int32Array, paths.rows);
  const definitions = scope.copy(Int32Array, paths.definitions);
  for (let at = 0; at < rows.length; at++) {
    if (rows[at] >= 0 && valid?.[rows[at]] !== 0) definitions[at]++;
    else rows[at] = -1;
  }
  return { repetitions: paths.repetitions, definitions, rows };
}

function enterList(scope: Scope, paths: Paths, offsets: Int32Array, depth: number): Paths {
  const most = paths.rows.length + offsets[offsets.length - 1];
  const [repetitions, definitions, rows] = [0, 1, 2].map(() => scope.allocate(Int32Array, most));
  let count = 0;
  for (let at = 0; at < paths.rows.length; at++) {
    const row = paths.rows[at];
    const length = row < 0 ? 0 : offsets[row + 1] - offsets[row];
    for (let item = 0; item < Math.max(length, 1); item++, count++) {
      repetitions[count] = item === 0 ? paths.repetitions[at] : depth;
      definitions[count] = paths.definitions[at] + +(length > 0);
      rows[count] = length > 0 ? offsets[row] + item : -1;
    }
  }
  return {
    repetitions: repetitions.subarray(0, count),
    definitions: definitions.subarray(0, count),
    rows: rows.subarray(0, count),
  };
}

function shredInto(
  scope: Scope,
  type: DataType,
  vector: Vector,
  above: Paths,
  depth: number,
  required: boolean,
): ShreddedLeaf[] {
  const paths = required ? above : enterOptional(scope, above, validityOf(scope, vector));
  if (type.kind === "struct" && vector.layout === "struct") {
    // The only struct that is required is a map's entry, whose key is required too.
    return type.fields.flatMap((field, at) =>
      shredInto(scope, field.type, vector.fields[at], paths, depth, required && at === 0),
    );
  }
  if (type.kind === "list" && vector.layout === "list") {
    return shredInto(
      scope,
      type.element,
      vector.elements,
      enterList(scope, paths, vector.offsets, depth + 1),
      depth + 1,
      !!type.map,
    );
  }
  const present = scope.allocate(Int32Array, paths.rows.length);
  let count = 0;
  for (const row of paths.rows) if (row >= 0) present[count++] = row;
  return [{ levels: paths, values: take(scope, vector as LeafVector, present.subarray(0, count)) }];
}

/** Splits nested rows into leaves, with the levels of the schema that `layOutField` gives. */
export function shred(scope: Scope, type: DataType, vector: Vector): ShreddedLeaf[] {
  const zeros = scope.zeros(Int32Array, vector.length);
  const rows = scope.allocate(Int32Array, vector.length);
  for (let row = 0; row < rows.length; row++) rows[row] = row;
  return shredInto(scope, type, vector, { repetitions: zeros, definitions: zeros, rows }, 0, false);
}
