import { type DataType, dataError, isNested, type ListVector, type Scope, type Vector } from "@millrace/core";
import { address, kernelsOf, sequence, take, validityOf } from "@millrace/kernels";
import type { LeafVector } from "./value-decoders.ts";

export interface LeafLevels {
  readonly repetitions: Uint8Array;
  readonly definitions: Uint8Array;
}

/** One leaf of some nested rows. `values` has those that are present, and perhaps missing ones among them. */
export interface ShreddedLeaf {
  readonly levels: LeafLevels;
  readonly values: LeafVector;
}

/** For each level so far, the row of the current vector that it has reached, or -1 if it ended higher up. */
interface Paths extends LeafLevels {
  readonly rows: Int32Array;
}

/** A map's entries and their keys are the only things that are written as required. */
type Role = "optional" | "entry" | "key";

function enterOptional(scope: Scope, paths: Paths, valid: Uint8Array | null): Paths {
  const { length } = paths.rows;
  const [definitions, rows] = [scope.allocate(Uint8Array, length), scope.allocate(Int32Array, length)];
  const from = [paths.definitions.byteOffset, paths.rows.byteOffset, length] as const;
  kernelsOf(scope).enterOptional(...from, address(scope, valid), definitions.byteOffset, rows.byteOffset);
  return { repetitions: paths.repetitions, definitions, rows };
}

function enterList(scope: Scope, paths: Paths, offsets: Int32Array, depth: number): Paths {
  const most = paths.rows.length + offsets[offsets.length - 1];
  const [repetitions, definitions] = [scope.allocate(Uint8Array, most), scope.allocate(Uint8Array, most)];
  const rows = scope.allocate(Int32Array, most);
  const from = [
    paths.repetitions.byteOffset,
    paths.definitions.byteOffset,
    paths.rows.byteOffset,
    paths.rows.length,
  ] as const;
  const to = [repetitions.byteOffset, definitions.byteOffset, rows.byteOffset] as const;
  const count = kernelsOf(scope).enterList(...from, address(scope, offsets), depth, ...to);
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
  role: Role,
): ShreddedLeaf[] {
  const paths = role === "optional" ? enterOptional(scope, above, validityOf(scope, vector)) : above;
  if (type.kind === "struct" && vector.layout === "struct") {
    return type.fields.flatMap((field, at) =>
      shredInto(scope, field.type, vector.fields[at], paths, depth, role === "entry" && at === 0 ? "key" : "optional"),
    );
  }
  if (type.kind === "list" && vector.layout === "list") {
    const inner = enterList(scope, paths, vector.offsets, depth + 1);
    return shredInto(scope, type.element, vector.elements, inner, depth + 1, type.map ? "entry" : "optional");
  }
  if (role === "key" && validityOf(scope, vector)?.includes(0))
    throw dataError("A map has a missing key, which Parquet cannot store.");
  const present = scope.allocate(Int32Array, paths.rows.length);
  const count = kernelsOf(scope).reachedRows(paths.rows.byteOffset, paths.rows.length, present.byteOffset);
  const leaf = vector as LeafVector;
  return [{ levels: paths, values: count === leaf.length ? leaf : take(scope, leaf, present.subarray(0, count)) }];
}

/** Lists of scalars, whose levels follow from their offsets with no paths to trace. */
function shredLists(scope: Scope, { offsets, valid, length, elements }: ListVector): ShreddedLeaf {
  const most = length + elements.length;
  const [repetitions, definitions] = [scope.allocate(Uint8Array, most), scope.allocate(Uint8Array, most)];
  const count = kernelsOf(scope).levelsOfLists(
    address(scope, offsets),
    address(scope, valid),
    length,
    address(scope, validityOf(scope, elements)),
    repetitions.byteOffset,
    definitions.byteOffset,
  );
  const levels = { repetitions: repetitions.subarray(0, count), definitions: definitions.subarray(0, count) };
  return { levels, values: elements as LeafVector };
}

/** Splits nested rows into leaves, with the levels of the schema that `layOutField` gives. */
export function shred(scope: Scope, type: DataType, vector: Vector): ShreddedLeaf[] {
  if (type.kind === "list" && !isNested(type.element)) return [shredLists(scope, vector as ListVector)];
  const zeros = scope.zeros(Uint8Array, vector.length);
  const paths = { repetitions: zeros, definitions: zeros, rows: sequence(scope, vector.length) };
  return shredInto(scope, type, vector, paths, 0, "optional");
}
