// The one rule by which later data meets a fitted workflow, in batch and live. A column is read in a type that holds
// all of its values, and each value that the fitted type can hold gives what it would have given in that type.

import {
  commonType,
  type DataType,
  durationUnit,
  elementType,
  type Field,
  hasLeaf,
  isFloat,
  isInteger,
  isNested,
  isNumber,
  isUnread,
  nullNumbers,
  quote,
  sameType,
  suggest,
  typeName,
  UNREAD,
  usageError,
} from "@millrace/core";
import { type Binding, type InputColumn, nullSpellings } from "./binding/input-column.ts";
import { type FieldPath, onlyFields, pathsRead } from "./graph/fields.ts";
import { isSingle } from "./graph/fitted-type.ts";
import { allNodesBehind, type Node, type Request, type Slot, sourcesBehind } from "./graph/nodes.ts";
import type { Definition, Program } from "./program.ts";
import { outputSlots } from "./program.ts";

interface FittedProgram {
  readonly definition: Definition;
  readonly program: Program;
}

/** The nodes that the slots' values come from. Those that only order their rows are left out. */
function valuesBehind(slots: readonly Slot[]): Set<Node> {
  const nodes = new Set(slots.map(({ node }) => node));
  for (const node of nodes)
    for (const input of (node.kind === "source" && node.made?.inputs) || node.inputs) nodes.add(input.node);
  return nodes;
}

const inputsOf = (slots: readonly Slot[]): Set<string> => {
  const nodes = valuesBehind(slots);
  return new Set(sourcesBehind(slots).flatMap((source) => (nodes.has(source) ? source.name : [])));
};

/** The inputs that some operator computes on, as against those that only pass through. */
export function computedInputs({ outputs, requests }: Program): Set<string> {
  const statistics = [...requests.values()];
  const steps = allNodesBehind([...outputs.map(({ slot }) => slot), ...statistics.flatMap(({ inputs }) => inputs)])
    .filter((node) => node.kind === "step")
    // A step that drops rows only carries its values along.
    .filter(({ inputs, outputs }) => inputs[0]?.rows === outputs[0].rows);
  return inputsOf([...steps, ...statistics].flatMap(({ inputs }) => inputs));
}

function structType(fitted: readonly Field[], given: readonly Field[], isComputed: boolean): DataType | undefined {
  const others = new Map(given.map(({ name, type }) => [name, type]));
  const fields: Field[] = [];
  for (const { name, type: before } of fitted) {
    const type = others.has(name) ? readingType(before, others.get(name)!, isComputed) : isUnread(before) && before;
    if (!type) return undefined;
    fields.push({ name, type });
  }
  return { kind: "struct", fields };
}

/** The type to read a column in, or undefined if the two are of different kinds. */
export function readingType(fitted: DataType, given: DataType, isComputed: boolean): DataType | undefined {
  if (fitted.kind === "null") return isUnread(fitted) ? fitted : given;
  if (given.kind === "null") return fitted;
  if (fitted.kind === "list" && given.kind === "list") {
    const { size, ...list } = fitted;
    const element = fitted.map === given.map ? readingType(fitted.element, given.element, isComputed) : undefined;
    return element && { ...list, element, ...(size !== undefined && size === given.size && { size }) };
  }
  if (fitted.kind === "struct" && given.kind === "struct") return structType(fitted.fields, given.fields, isComputed);
  const common = commonType(fitted, given) ?? (isNumber(fitted) && isNumber(given) ? given : undefined);
  // Ticks are what hashes, keys, statistics and differences are made of, so those need the fitted unit.
  if (common?.kind === "timestamp") return isComputed ? fitted : { ...(given as typeof common), unit: common.unit };
  if (durationUnit(fitted) && isInteger(given)) return isComputed || !durationUnit(given) ? fitted : common;
  if (fitted.kind === "time" && given.kind === "time") return fitted;
  return durationUnit(given) && !isComputed ? given : common;
}

function someLeaf(fitted: DataType, type: DataType, test: (fitted: DataType, type: DataType) => boolean): boolean {
  if (fitted.kind === "list" && type.kind === "list") return someLeaf(fitted.element, type.element, test);
  if (fitted.kind === "struct" && type.kind === "struct")
    return fitted.fields.some((field, at) => someLeaf(field.type, type.fields[at].type, test));
  return test(fitted, type);
}

const widensFloat = (fitted: DataType, type: DataType) => isSingle(fitted) && type.kind === "float64";
const changesNumber = (fitted: DataType, type: DataType) =>
  isNumber(fitted) && !sameType(fitted, type) && !(isInteger(fitted) && isInteger(type));

function checkVariants(place: string, { name, variants: fitted }: InputColumn, { variants }: InputColumn): void {
  if (!fitted || !variants || (fitted.ids === variants.ids && fitted.alleles === variants.alleles)) return;
  const [finding, remedy] =
    fitted.ids === variants.ids
      ? ["gives some variants other alleles, or the same in the other order", "--a1-allele"]
      : ["lists other variants, or the same in another order", "--extract"];
  throw usageError(
    `${place}: its .bim ${finding}, so ${quote(name)} would not mean what it did at the fit. Write it again with plink ${remedy} and the fit's .bim, or fit again.`,
  );
}

/** Data that a fitted workflow is to be applied to. */
export interface LaterData {
  readonly schema: readonly InputColumn[];
  /** Names it in messages. */
  readonly place: string;
  /** For text: the cell that keeps a column from having this type, and where it is. */
  counterexample?(column: string, type: DataType): string | undefined;
}

/** Refuses a column whose files disagree on its type, unless they do so only in fields that are not among `paths`. */
export function refuseConflict({ conflict, type }: InputColumn, paths: readonly FieldPath[] = []): void {
  if (conflict && (!hasLeaf(type, isUnread) || hasLeaf(onlyFields(type, paths, { kind: "null" }), isUnread)))
    throw usageError(conflict);
}

function counterpart(fitted: InputColumn, given: ReadonlyMap<string, InputColumn>, place: string): InputColumn {
  const found = given.get(fitted.name);
  if (found) return found;
  const hint = suggest(fitted.name, [...given.keys()]);
  throw usageError(
    `${place} has no column ${quote(fitted.name)}, which the workflow needs. ${hint.startsWith("Did") ? `${hint} ` : ""}Add it, or leave it out with --without.`,
  );
}

function misfit({ name, type }: InputColumn, found: InputColumn, { place, counterexample }: LaterData): Error {
  const cell = counterexample?.(name, type);
  const remedy = cell ? `See ${cell}. Mend it, name it with --null, or fit again.` : "Convert it, or fit again.";
  // Text shows its blanks, and these are the columns that --type can always convert.
  const mayBeBlank =
    !counterexample && !isNested(type) && !isNested(found.type) && (isFloat(found.type) || type.kind === "string");
  const ifBlank = mayBeBlank
    ? ` If it is blank but not marked so (all NaN, or all null without statistics), pass --type ${quote(`${name}=${typeName(type)}`)}.`
    : "";
  return usageError(
    `${place}: column ${quote(name)} is ${typeName(found.type)}, but the workflow was fitted on ${typeName(type)}. ${remedy}${ifBlank}`,
  );
}

/** Whether a value of the type could be one of these spellings of a missing value. */
export const maySpellNull = (type: DataType, nulls: readonly string[]): boolean =>
  hasLeaf(type, (leaf) =>
    leaf.kind === "string" ? nulls.length > 0 : isNumber(leaf) && nullNumbers(nulls).length > 0,
  );

function pendingNulls(fitted: InputColumn, found: InputColumn, type: DataType): string[] | undefined {
  const taken = nullSpellings(found);
  const nulls = nullSpellings(fitted).filter((text) => !taken.includes(text));
  return maySpellNull(type, nulls) ? nulls : undefined;
}

/** The inputs that the statistics make keys of. */
const keyInputs = (requests: readonly Request[]): Set<string> =>
  inputsOf(
    requests.flatMap((request) => {
      if (request.kind !== "keyed") return [];
      return request.statistic.measures.length > 0 ? request.inputs.slice(0, 1) : request.inputs;
    }),
  );

const tableKeysOf = ({ requests }: Program): Set<string> =>
  keyInputs([...requests.values()].filter((each) => each.kind === "keyed" && each.statistic.result.kind !== "fold"));

/** The fitted columns, for a source that has no types of its own to read its values as. */
export function fittedColumns({ definition, program }: FittedProgram): InputColumn[] {
  const keys = tableKeysOf(program);
  return definition.input.map((column) => (keys.has(column.name) ? { ...column, isKey: true } : column));
}

/** The parts of each input that the workflow reads, by its place. Without a struct, every input is read whole. */
function fieldsRead({ definition, program }: FittedProgram): Map<number, FieldPath[]> {
  if (!definition.input.some(({ type }) => elementType(type).kind === "struct")) return new Map();
  const read = pathsRead([...outputSlots(program), ...[...program.requests.values()].flatMap(({ inputs }) => inputs)]);
  return new Map([...read].map(([node, paths]) => [node.id, paths]));
}

const losesDigits = (fitted: DataType, given: DataType) => isNumber(fitted) && !isFloat(fitted) && isSingle(given);
const hasFractionDigits = (type: DataType) => type.kind === "decimal" && type.scale > 0;

/** Format 1 saved durations as plain integers. */
function unitWarning({ name, type: fitted }: InputColumn, { type }: InputColumn): string | undefined {
  const unit = durationUnit(elementType(type));
  if (!unit || !isInteger(elementType(fitted)) || durationUnit(elementType(fitted))) return undefined;
  return `Column ${quote(name)} is a duration in ${unit}, but the workflow records no unit for it. If it was fitted on another unit, fit again.`;
}

/**
 * A workflow's input columns as they are to be read from `data`, which is refused if it lacks one or has one of an
 * unsuitable type. They are bound for the outputs or, in an update, for the statistics that are `updated`.
 */
export function bindColumns(
  { definition, program }: FittedProgram,
  data: LaterData,
  updated?: readonly Request[],
): readonly InputColumn[] {
  const given = new Map(data.schema.map((column) => [column.name, column]));
  const slots = updated?.flatMap(({ inputs }) => inputs) ?? outputSlots(program);
  const needed = new Set(sourcesBehind(slots).map(({ name }) => name));
  const [computed, keys] = [computedInputs(program), keyInputs(updated ?? [])];
  const tableKeys = tableKeysOf(program);
  const pathsOf = fieldsRead({ definition, program });
  return definition.input.map((column, id) => {
    if (!needed.has(column.name)) return column;
    const { name, isBlank } = column;
    const found = counterpart(column, given, data.place);
    const paths = pathsOf.get(id) ?? [[]];
    refuseConflict(found, paths);
    checkVariants(data.place, column, found);
    // Only the fields that the workflow reads have to fit.
    const fitsWhole = !found.conflict && readingType(column.type, found.type, false);
    const [fitted, later] = [column.type, found.type].map((each) =>
      fitsWhole ? each : onlyFields(each, paths, UNREAD),
    );
    const reading = readingType(fitted, later, computed.has(name));
    // A column with no values agrees with any type, on either side.
    const type = reading ?? (found.isBlank ? fitted : isBlank ? found.type : undefined);
    if (!type) throw misfit(column, found, data);
    const changes = reading !== undefined && someLeaf(fitted, type, changesNumber);
    // An update keeps wider integers, since they hash and match as the narrower did.
    const isKept = !reading || sameType(fitted, type) || (updated && !changes);
    const mayRound = tableKeys.has(name) && isFloat(elementType(fitted)) && hasFractionDigits(elementType(found.type));
    const binding: Binding = {
      floatType: mayRound ? reading : undefined,
      fittedType: isKept && !mayRound ? undefined : fitted,
      snaps: changes && computed.has(name) && someLeaf(fitted, type, widensFloat),
      narrows: changes && keys.has(name),
      hasSingleKeys: losesDigits(elementType(fitted), elementType(found.type)) && tableKeys.has(name),
      warning: computed.has(name) ? unitWarning(column, found) : undefined,
      nulls: pendingNulls(column, found, type),
    };
    const isBound = Object.values(binding).some(Boolean);
    if (!isBound && JSON.stringify(type) === JSON.stringify(column.type) && !(updated && isBlank)) return column;
    const stored = binding.floatType ? found.type : type;
    return { ...column, type: stored, isBlank: isBlank && found.isBlank, binding: isBound ? binding : undefined };
  });
}
