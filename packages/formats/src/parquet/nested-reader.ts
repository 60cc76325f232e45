import {
  type DataType,
  type FixedVector,
  fixedVector,
  INT32,
  listVector,
  type Scope,
  settled,
  structVector,
  type Vector,
} from "@millrace/core";
import { concat, countValid, kernelsOf, nonZeroRows, slice } from "@millrace/kernels";
import type { VectorStream } from "../batches.ts";
import { damaged } from "./damage.ts";
import { type ChunkSource, DataPages, decodersOf, type PageDecoders } from "./data-pages.ts";
import type { Leaf } from "./schema.ts";

/** Some consecutive levels of a leaf. `values` has a row for each level that reaches the innermost list. */
interface Levels {
  readonly repetitions: Int32Array;
  readonly definitions: Int32Array;
  readonly values: Vector;
}

/** The definition level from which the leaf has a slot, null or not. */
const slotLevel = (leaf: Leaf): number => (leaf.containers.findLast(({ kind }) => kind === "list")?.present ?? -1) + 1;

const countFrom = (scope: Scope, levels: Int32Array, least: number): number =>
  kernelsOf(scope).countLevelsFrom(levels.byteOffset, levels.length, least);

function decodeLevels(scope: Scope, leaf: Leaf, page: PageDecoders, count: number): Levels {
  const repetitions = page.repetitions?.read(scope, count, leaf.maxRepetition + 1) ?? scope.zeros(Int32Array, count);
  const definitions = page.definitions?.read(scope, count, leaf.maxDefinition + 1) ?? scope.zeros(Int32Array, count);
  const slots = countFrom(scope, definitions, slotLevel(leaf));
  const present = countFrom(scope, definitions, leaf.maxDefinition);
  const valid = present === slots ? null : scope.allocate(Uint8Array, slots);
  if (valid)
    kernelsOf(scope).leafValidity(definitions.byteOffset, count, slotLevel(leaf), leaf.maxDefinition, valid.byteOffset);
  return { repetitions, definitions, values: page.values(scope, present, valid) };
}

function sliceLevels(scope: Scope, leaf: Leaf, levels: Levels, start: number, end: number): Levels {
  const definitions = levels.definitions.subarray(start, end);
  const first = countFrom(scope, levels.definitions.subarray(0, start), slotLevel(leaf));
  const values = slice(scope, levels.values, first, first + countFrom(scope, definitions, slotLevel(leaf)));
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

/** A container's slots, with the offsets that a list there would have. */
interface Slots {
  readonly offsets: Int32Array;
  readonly valid: Uint8Array;
}

const contradiction = () => damaged("a nested column's levels contradict each other");

function findContainers(scope: Scope, levels: Levels, repetition: number, least: number, present: number): Slots {
  const { repetitions, definitions } = levels;
  const most = definitions.length - countFrom(scope, repetitions, repetition + 1);
  const valid = scope.allocate(Uint8Array, most);
  const offsets = scope.allocate(Int32Array, most + 1);
  const from = [repetitions.byteOffset, definitions.byteOffset, definitions.length] as const;
  const to = [valid.byteOffset, offsets.byteOffset] as const;
  const slots = kernelsOf(scope).findContainers(...from, repetition, least, present, ...to);
  return { offsets: offsets.subarray(0, slots + 1), valid: valid.subarray(0, slots) };
}

/** For the only list above a leaf. Only the levels that start a row are then looked at. */
function findLists(scope: Scope, { repetitions, definitions }: Levels, present: number): Slots {
  const kernels = kernelsOf(scope);
  const { length } = repetitions;
  // Repetitions are 0 or 1, so only those that start a row are left other than 0.
  const startsRow = scope.allocate(Int32Array, length + 1);
  kernels.shiftOffsets(repetitions.byteOffset, length, -1, startsRow.byteOffset);
  startsRow[length] = 1;
  const offsets = nonZeroRows(scope, startsRow);
  scope.free(startsRow);
  const valid = scope.allocate(Uint8Array, offsets.length - 1);
  if (!kernels.findLists(definitions.byteOffset, valid.length, present, valid.byteOffset, offsets.byteOffset))
    throw contradiction();
  return { offsets, valid };
}

/** Wraps whole rows of a leaf in its containers. Structs get this one field, and `mergeLeaves` sets the types. */
function assemble(scope: Scope, leaf: Leaf, levels: Levels, depth = 0, repetition = 0, least = 0): Vector {
  if (depth === leaf.containers.length) return levels.values;
  const { kind, present } = leaf.containers[depth];
  const isList = kind === "list";
  const { offsets, valid } =
    isList && leaf.maxRepetition === 1
      ? findLists(scope, levels, present)
      : findContainers(scope, levels, repetition, least, present);
  const slots = valid.length;
  const mask = countValid(scope, valid) < slots ? valid : null;
  const inner = assemble(
    scope,
    leaf,
    levels,
    depth + 1,
    isList ? repetition + 1 : repetition,
    isList ? present + 1 : least,
  );
  if (inner.length !== (isList ? offsets[slots] : slots) || (slots > 0 && offsets[0] !== 0)) throw contradiction();
  return isList ? listVector(leaf.type, offsets, inner, mask) : structVector(leaf.type, slots, [inner], mask);
}

/** One leaf of a nested column, in batches of whole rows. A row may span pages, so the last is held back. */
export async function* nestedLeafStream(source: ChunkSource): VectorStream {
  const { leaf } = source;
  using scope = source.scope.fork();
  using heldScope = source.scope.fork();
  let held: Levels[] = [];
  using pages = new DataPages(source);
  const nextPage = () => settled(() => pages.poll());
  for (let page = await nextPage(); page; page = await nextPage()) {
    const { count } = page.header;
    const decoders = decodersOf(source, page);
    for (let done = 0; done < count; done += decoders.step) {
      scope.reset();
      const levels = decodeLevels(scope, leaf, decoders, Math.min(decoders.step, count - done));
      const part = (start: number, end: number) => sliceLevels(scope, leaf, levels, start, end);
      const rowStart = (last: boolean) =>
        kernelsOf(scope).findRowStart(levels.repetitions.byteOffset, levels.repetitions.length, +last);
      const firstRow = rowStart(false);
      const lastRow = firstRow < 0 ? 0 : rowStart(true);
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

export const leafCount = (type: DataType): number =>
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
  if (type.kind === "list" && first.layout === "list") {
    const { offsets, valid } = first;
    for (let row = 0; type.size !== undefined && row < first.length; row++)
      if (offsets[row + 1] - offsets[row] !== type.size && valid?.[row] !== 0)
        throw damaged("a list is not of its column's fixed size");
    return { ...first, type, elements: mergeLeaves(type.element, inner) };
  }
  if (type.kind !== "struct" || first.layout !== "struct") return first;
  return {
    ...first,
    type,
    fields: type.fields.map((field) => mergeLeaves(field.type, inner.splice(0, leafCount(field.type)))),
  };
}
