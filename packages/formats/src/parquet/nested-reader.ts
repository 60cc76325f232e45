import {
  type DataType,
  type FixedVector,
  fixedVector,
  INT32,
  listVector,
  type Scope,
  structVector,
  type Vector,
} from "@millrace/core";
import { concat, slice } from "@millrace/kernels";
import type { VectorStream } from "../batches.ts";
import { damaged } from "./damage.ts";
import { type ChunkSource, type DataPage, dataPages } from "./data-pages.ts";
import type { Leaf } from "./schema.ts";

/** A stretch of a leaf's levels. `values` has a row for each level that reaches the innermost list. */
interface Levels {
  readonly repetitions: Int32Array;
  readonly definitions: Int32Array;
  readonly values: Vector;
}

/** The definition level from which the leaf has a slot, null or not. */
const slotLevel = (leaf: Leaf): number => (leaf.containers.findLast(({ kind }) => kind === "list")?.present ?? -1) + 1;

function countFrom(levels: Int32Array, least: number): number {
  let count = 0;
  for (let at = 0; at < levels.length; at++) count += +(levels[at] >= least);
  return count;
}

function decodeLevels(scope: Scope, leaf: Leaf, page: DataPage, count: number): Levels {
  const repetitions = page.repetitions?.read(scope, count, leaf.maxRepetition + 1) ?? scope.zeros(Int32Array, count);
  const definitions = page.definitions?.read(scope, count, leaf.maxDefinition + 1) ?? scope.zeros(Int32Array, count);
  const valid = scope.allocate(Uint8Array, count);
  let slots = 0;
  let present = 0;
  for (let at = 0, least = slotLevel(leaf); at < count; at++) {
    valid[slots] = +(definitions[at] === leaf.maxDefinition);
    present += valid[slots];
    slots += +(definitions[at] >= least);
  }
  return {
    repetitions,
    definitions,
    values: page.values(scope, present, present === slots ? null : valid.subarray(0, slots)),
  };
}

function sliceLevels(scope: Scope, leaf: Leaf, levels: Levels, start: number, end: number): Levels {
  const definitions = levels.definitions.subarray(start, end);
  const first = countFrom(levels.definitions.subarray(0, start), slotLevel(leaf));
  const values = slice(scope, levels.values, first, first + countFrom(definitions, slotLevel(leaf)));
  return { repetitions: levels.repetitions.subarray(start, end), definitions, values };
}

function concatLevels(scope: Scope, parts: readonly Levels[]): Levels {
  const join = (arrays: Int32Array[]) =>
    (
      concat(
        scope,
        arrays.map((array) => fixedVector(INT32, array)),
      ) as FixedVector<Int32Array>
    ).values;
  return {
    repetitions: join(parts.map((part) => part.repetitions)),
    definitions: join(parts.map((part) => part.definitions)),
    values: concat(
      scope,
      parts.map((part) => part.values),
    ),
  };
}

/** Wraps whole rows of a leaf in its containers. Structs get this one field, and `mergeLeaves` sets the types. */
function assemble(scope: Scope, leaf: Leaf, levels: Levels, depth = 0, repetition = 0, least = 0): Vector {
  if (depth === leaf.containers.length) return levels.values;
  const { repetitions, definitions } = levels;
  const { kind, present } = leaf.containers[depth];
  const valid = scope.allocate(Uint8Array, definitions.length);
  const offsets = scope.allocate(Int32Array, definitions.length + 1);
  let slots = 0;
  let missing = 0;
  let elements = 0;
  for (let at = 0; at < definitions.length; at++) {
    if (repetitions[at] <= repetition && definitions[at] >= least) {
      offsets[slots] = elements;
      valid[slots] = +(definitions[at] >= present);
      missing += 1 - valid[slots++];
    }
    if (repetitions[at] <= repetition + 1 && definitions[at] > present) elements++;
  }
  offsets[slots] = elements;
  const mask = missing > 0 ? valid.subarray(0, slots) : null;
  const isList = kind === "list";
  const inner = assemble(
    scope,
    leaf,
    levels,
    depth + 1,
    isList ? repetition + 1 : repetition,
    isList ? present + 1 : least,
  );
  if (inner.length !== (isList ? elements : slots) || (slots > 0 && offsets[0] !== 0))
    throw damaged("a nested column's levels contradict each other");
  return isList
    ? listVector(leaf.type, offsets.subarray(0, slots + 1), inner, mask)
    : structVector(leaf.type, slots, [inner], mask);
}

/** One leaf of a nested column, in batches of whole rows. A row may span pages, so the last is held back. */
export async function* nestedLeafStream(source: ChunkSource): VectorStream {
  const { leaf } = source;
  using scope = source.scope.fork();
  using heldScope = source.scope.fork();
  let held: Levels[] = [];
  for await (const page of dataPages(source)) {
    for (let done = 0; done < page.count; done += page.step) {
      scope.reset();
      const levels = decodeLevels(scope, leaf, page, Math.min(page.step, page.count - done));
      const part = (start: number, end: number) => sliceLevels(scope, leaf, levels, start, end);
      const firstRow = levels.repetitions.indexOf(0);
      const lastRow = Math.max(0, levels.repetitions.lastIndexOf(0));
      if (firstRow !== 0 && held.length === 0) throw damaged("a nested column starts in the middle of a row");
      if (firstRow >= 0) {
        if (held.length > 0) yield assemble(scope, leaf, concatLevels(scope, [...held, part(0, firstRow)]));
        heldScope.reset();
        held = [];
        if (lastRow > firstRow) yield assemble(scope, leaf, part(firstRow, lastRow));
      }
      held.push(concatLevels(heldScope, [part(lastRow, levels.repetitions.length)]));
    }
  }
  if (held.length > 0) yield assemble(scope, leaf, concatLevels(scope, held));
}

const leafCount = (type: DataType): number =>
  type.kind === "list"
    ? leafCount(type.element)
    : type.kind === "struct"
      ? type.fields.reduce((sum, field) => sum + leafCount(field.type), 0)
      : 1;

/** Joins the same rows of a column's leaves into one vector of its type. */
export function mergeLeaves(type: DataType, leaves: readonly Vector[]): Vector {
  const [first] = leaves;
  if (leaves.some((leaf) => leaf.length !== first.length)) throw damaged("the parts of a nested column disagree");
  const inner = leaves.map((leaf) =>
    leaf.layout === "list" ? leaf.elements : leaf.layout === "struct" ? leaf.fields[0] : leaf,
  );
  if (type.kind === "list" && first.layout === "list")
    return { ...first, type, elements: mergeLeaves(type.element, inner) };
  if (type.kind !== "struct" || first.layout !== "struct") return first;
  return {
    ...first,
    type,
    fields: type.fields.map((field) => mergeLeaves(field.type, inner.splice(0, leafCount(field.type)))),
  };
}
