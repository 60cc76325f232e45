import { dataError, type FlatVector, quote, suggest, usageError, type Value, valueAt } from "@millrace/core";
import { type PlainValue, plainInteger, toPlainValue } from "../binding/plain-values.ts";
import type { Column, Slot } from "../graph/nodes.ts";
import { type IdOrigin, type Origin, originOf } from "../graph/origin.ts";
import type { SavedTable } from "../graph/statistic.ts";
import type { Program } from "../program.ts";

export function outputNamed({ outputs }: Program, name: string): Column {
  const column = outputs.find((output) => output.name === name);
  const names = () => outputs.map((output) => output.name);
  if (!column) throw usageError(`The workflow has no output ${quote(name)}. ${suggest(String(name), names())}`);
  return column;
}

/** A tuple, whose parts come without their types. */
const untypedValue = (value: Value): PlainValue =>
  Array.isArray(value)
    ? value.map(untypedValue)
    : typeof value === "bigint"
      ? plainInteger(value)
      : (value as PlainValue);

/** The entry of a vocabulary that a row of its table's keys stands for. */
export const entryOf = ({ decodeKey }: IdOrigin, keys: FlatVector, row: number): PlainValue =>
  decodeKey ? untypedValue(decodeKey(valueAt(keys, row))) : toPlainValue(keys.type, valueAt(keys, row));

export const vocabularySize = ({ vocabulary }: IdOrigin): number => vocabulary.result!.table!.rows;

type KeysOf = (table: SavedTable) => FlatVector;

function valueOfId(name: string, origin: IdOrigin, id: number, keysOf: KeysOf): PlainValue {
  const { firstId, reservedIds, vocabulary } = origin;
  const size = vocabularySize(origin);
  const isReserved = id >= 0 && id < reservedIds;
  if (!Number.isInteger(id) || !(isReserved || (id >= firstId && id < firstId + size)))
    throw dataError(`${id} is not an id of ${quote(name)}, whose ${size} values have the ids from ${firstId}.`);
  if (isReserved) return null;
  return entryOf(origin, keysOf(vocabulary.result!.table!), id - firstId);
}

/** The steps that can be undone, last first. */
function undoableSteps({ name, slot }: Column): Origin[] {
  const steps: Origin[] = [];
  let reached: Slot = slot;
  for (let origin = originOf(reached); origin; origin = originOf(reached)) {
    if (origin.kind !== "same") steps.push(origin);
    if (origin.kind === "ids") break;
    reached = origin.source.slot;
  }
  if (steps.length === 0 && "label" in reached.node)
    throw usageError(`${quote(name)} comes from ${reached.node.label}, which cannot be undone.`);
  return steps;
}

/** Maps an output's value, or a list of them, back through its scaling or its vocabulary. */
export function invert(column: Column, value: unknown, keysOf: KeysOf): PlainValue {
  const steps = undoableSteps(column);
  const undo = (given: unknown): PlainValue => {
    if (given === null || Number.isNaN(given)) return null;
    if (steps.length === 0) return given as PlainValue;
    if (Array.isArray(given) || ArrayBuffer.isView(given)) return Array.from(given as ArrayLike<unknown>, undo);
    if (typeof given !== "number" && typeof given !== "bigint")
      throw usageError(`inverse takes a number that ${quote(column.name)} can hold, or a list of them.`);
    let number = Number(given);
    for (const step of steps) {
      // Undoing a scaling leaves an id a rounding error away from a whole number.
      if (step.kind === "ids")
        return valueOfId(column.name, step, step === steps[0] ? number : Math.round(number), keysOf);
      if (step.kind === "function") number = step.invert(number);
    }
    return number;
  };
  return undo(value);
}
