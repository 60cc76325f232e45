// Functions of lists and structs. Those that sum up a list pass over its missing elements.
import {
  BOOL,
  type DataType,
  elementType,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  fixedVector,
  INT64,
  isFloat,
  isInteger,
  isNested,
  type ListVector,
  matchingField,
  type PlainVector,
  quote,
  type Scope,
  suggest,
  usageError,
  withElementType,
} from "@millrace/core";
import { compareValues, doublesOf, flatten, mapElements, take, takeOrMissing, withoutNaN } from "@millrace/kernels";
import { fieldIn } from "../graph/fields.ts";
import { numberType } from "./arithmetic.ts";
import { cast, integerResults, wholeNumber } from "./casts.ts";
import { COMPARISONS } from "./comparisons.ts";
import {
  fromDoubles,
  maskOf,
  type Outcome,
  quotedText,
  type Rules,
  rule,
  strict,
  type Term,
  wrongType,
} from "./term.ts";

/** Stands for a column of the batch that `overElements` makes. */
const inBatch = (type: DataType, at: number): Term => ({ type, evaluate: ({ columns }) => columns[at] });

function elementOf(list: Term, name: string): Term {
  if (list.type.kind !== "list" || isNested(list.type.element)) throw wrongType(name, "a list of scalars", list);
  return inBatch(list.type.element, 0);
}

/** Evaluates a term for each element of the lists. */
const overElements = (scope: Scope, term: Term, { elements }: ListVector, ...others: PlainVector[]) =>
  term.evaluate({
    scope,
    rows: elements.length,
    columns: [flatten(scope, elements), ...others],
    live: null,
  }) as FlatVector;

/** The element of each list that `picks` gives, or a missing one for -1. */
function picked(scope: Scope, { elements }: ListVector, picks: Int32Array, outcome: Outcome): PlainVector {
  const result = takeOrMissing(scope, elements, picks);
  for (let row = 0; result.valid && row < picks.length; row++) if (result.valid[row] === 0) outcome.drop(row);
  return result;
}

export function elementAt(list: Term, position: Term, name: string): Term {
  if (list.type.kind !== "list" || list.type.map) throw wrongType(name, "a list, a struct or a string", list);
  return strict<PlainVector>(
    list.type.element,
    [list, wholeNumber(position, name)],
    (scope, vectors, outcome) => {
      const [lists, positions] = [vectors[0] as ListVector, doublesOf(scope, vectors[1] as FlatVector)];
      const { offsets } = lists;
      const picks = scope.allocate(Int32Array, outcome.rows);
      for (let row = 0, mask = maskOf(positions); row < picks.length; row++) {
        const wanted = positions[row & mask];
        const at = wanted < 0 ? offsets[row + 1] + wanted : offsets[row] + wanted - 1;
        picks[row] = at >= offsets[row] && at < offsets[row + 1] && outcome.has(row) ? at : -1;
      }
      return picked(scope, lists, picks, outcome);
    },
    1,
  );
}

/** Of a list of structs, it is the list of that field. */
export function fieldOf(parent: Term, which: Term, name: string): Term {
  const struct = elementType(parent.type);
  const wanted = quotedText(which, name, "a field's name");
  if (struct.kind !== "struct") throw wrongType(`The field ${quote(wanted)}`, "a struct", parent);
  const field = matchingField(wanted, [{ name: wanted, type: struct }], struct.fields);
  if (!field)
    throw usageError(
      `There is no field ${quote(wanted)}. ${suggest(
        wanted,
        struct.fields.map((each) => each.name),
      )}`,
    );
  const type = withElementType(parent.type, field.type);
  return {
    type,
    evaluate({ scope, ...batch }) {
      const vector = flatten(
        scope,
        fieldIn(scope, parent.evaluate({ scope, ...batch }), struct.fields.indexOf(field), type),
      );
      return isFloat(elementType(type)) ? (mapElements(scope, vector, withoutNaN)[0] as PlainVector) : vector;
    },
  };
}

export const listContains = rule(2, 2, ([list, value], name) => {
  const isLiteral = value.literal !== undefined;
  const equals = COMPARISONS["="].plan([elementOf(list, name), isLiteral ? value : inBatch(value.type, 1)], name);
  return strict<PlainVector>(
    BOOL,
    [list, value],
    (scope, [vector, sought], { rows }) => {
      const lists = vector as ListVector;
      const { offsets } = lists;
      const owners = scope.allocate(Int32Array, isLiteral ? 0 : offsets[rows]);
      for (let row = 0; !isLiteral && row < rows; row++)
        owners.fill(row & maskOf(sought), offsets[row], offsets[row + 1]);
      const { values, valid } = overElements(
        scope,
        equals,
        lists,
        take(scope, sought, owners),
      ) as FixedVector<Int32Array>;
      const found = scope.zeros(Int32Array, rows);
      for (let row = 0; row < rows; row++)
        for (let at = offsets[row]; at < offsets[row + 1]; at++) found[row] |= values[at] & (valid ? valid[at] : 1);
      return fixedVector(BOOL, found);
    },
    1,
  );
});

/** For each list: the sum of its elements, the sum of their sizes, and their number. A list with none is missing. */
function addUp(scope: Scope, { offsets }: ListVector, elements: FlatVector, outcome: Outcome) {
  const numbers = doublesOf(scope, elements);
  const [sums, sizes, counts] = [0, 1, 2].map(() => scope.zeros(Float64Array, outcome.rows));
  for (let row = 0, { valid } = elements; row < outcome.rows; row++) {
    for (let at = offsets[row]; at < offsets[row + 1]; at++) {
      if (valid && valid[at] === 0) continue;
      sums[row] += numbers[at];
      sizes[row] += Math.abs(numbers[at]);
      counts[row]++;
    }
    if (counts[row] === 0) outcome.drop(row);
  }
  return { sums, sizes, counts };
}

function exactSum({ offsets }: ListVector, { values, valid }: FixedVector, row: number): bigint {
  let sum = 0n;
  for (let at = offsets[row]; at < offsets[row + 1]; at++) if (valid?.[at] !== 0) sum += BigInt(values[at]);
  return sum;
}

const summing = (averages: boolean) =>
  rule(1, 1, ([list], name) => {
    const element = elementOf(list, name);
    const isWhole = element.type.kind === "bool" || isInteger(numberType([element], name));
    const numbers = isWhole ? element : cast(element, FLOAT64);
    const store = isWhole && !averages && integerResults({ kind: "int64" });
    return strict<ListVector>(store ? INT64 : FLOAT64, [list], (scope, [lists], outcome) => {
      const elements = overElements(scope, numbers, lists) as FixedVector;
      const { sums, sizes, counts } = addUp(scope, lists, elements, outcome);
      for (let row = 0; row < sums.length; row++) {
        // Floats add integers exactly only this far. NaN sends a row down the exact path.
        if (isWhole && sizes[row] >= 2 ** 53) sums[row] = store ? Number.NaN : Number(exactSum(lists, elements, row));
        if (averages) sums[row] /= counts[row];
      }
      if (!store) return fromDoubles(scope, FLOAT64, sums, outcome);
      const refuse = (row: number, sum?: bigint) =>
        outcome.fail(row, `Overflow: ${name} gives ${sum}, which int64 cannot hold. Use list_avg.`);
      return store(scope, sums, outcome, (row) => exactSum(lists, elements, row), refuse);
    });
  });

/** `better` is the sign of the comparison with which an element replaces the best so far. */
const extreme = (better: number) =>
  rule(1, 1, ([list], name) => {
    const element = elementOf(list, name);
    return strict<ListVector>(element.type, [list], (scope, [lists], outcome) => {
      const { offsets } = lists;
      const elements = overElements(scope, element, lists);
      const numbers = elements.layout === "fixed" ? doublesOf(scope, elements) : undefined;
      // Large integers that round to one float may still differ.
      const order = (a: number, b: number) =>
        numbers && (numbers[a] !== numbers[b] || Math.abs(numbers[a]) < 2 ** 53)
          ? numbers[a] - numbers[b]
          : compareValues(elements, a, elements, b);
      const picks = scope.allocate(Int32Array, outcome.rows).fill(-1);
      for (let row = 0; row < picks.length; row++)
        for (let at = offsets[row]; at < offsets[row + 1]; at++)
          if (elements.valid?.[at] !== 0 && (picks[row] < 0 || better * order(at, picks[row]) > 0)) picks[row] = at;
      return picked(scope, lists, picks, outcome);
    });
  });

export const LISTS: Rules = {
  ".": rule(2, 2, ([parent, which], name) => fieldOf(parent, which, name)),
  list_contains: listContains,
  list_sum: summing(false),
  list_avg: summing(true),
  list_min: extreme(-1),
  list_max: extreme(1),
};
