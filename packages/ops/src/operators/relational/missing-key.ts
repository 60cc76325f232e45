// The measures of the rows whose key is missing. They are saved as the row that a table would have for them, with
// each column as text.
import {
  type Arena,
  allocateFixed,
  BINARY,
  type BytesVector,
  type DataType,
  type Field,
  type FixedArray,
  type FlatVector,
  isBigArray,
  MiB,
  type Scope,
  valueAt,
  vectorOf,
} from "@millrace/core";
import { createArena, validityOf } from "@millrace/kernels";
import * as z from "zod";
import type { AccumulatedMeasure, RowStatistic } from "../../graph/statistic.ts";

interface State {
  readonly rows: number;
  /** The packed state of each measure, or none if there are no rows. */
  readonly packed: readonly Uint8Array[];
}

const EMPTY: State = { rows: 0, packed: [] };

let arena: Arena | undefined;

/** Small statistics are merged and saved outside any task, so the kernels get an arena here if a key is ever missing. */
function withScope<Result>(work: (scope: Scope) => Result): Result {
  arena ??= createArena(2 * MiB);
  using scope = arena.open("the statistics of a missing key");
  return work(scope);
}

const asVector = (scope: Scope, packed: readonly Uint8Array[]) => vectorOf(scope, BINARY, packed) as BytesVector;

const onlyValue = (packed: FlatVector): Uint8Array => Uint8Array.from(valueAt(packed, 0) as Uint8Array);

/** One measure's state, from packed ones and whatever `add` adds to them. */
function combined(
  scope: Scope,
  { accumulator }: AccumulatedMeasure,
  packed: readonly Uint8Array[],
  add?: (states: Uint8Array) => void,
): Uint8Array {
  const states = scope.zeros(Uint8Array, accumulator.stateBytes);
  accumulator.merge(scope, states, scope.zeros(Int32Array, packed.length), asVector(scope, packed), 0);
  add?.(states);
  return onlyValue(accumulator.pack(scope, states));
}

function textOf(cell: FlatVector): string {
  if (cell.layout === "bytes")
    return Array.from(onlyValue(cell), (byte) => byte.toString(16).padStart(2, "0")).join("");
  return Object.is(cell.values[0], -0) ? "-0" : String(cell.values[0]);
}

function cellOf(scope: Scope, type: DataType, text: string): FlatVector {
  if (type.kind === "binary")
    return asVector(scope, [Uint8Array.from(text.match(/../g) ?? [], (pair) => Number.parseInt(pair, 16))]);
  const cell = allocateFixed(scope, type, 1);
  cell.values[0] = isBigArray(cell.values) ? BigInt(text) : Number(text);
  return cell;
}

/**
 * The result has each fixed-width cell, and "count", as an array of one. It is empty if no key was missing.
 * `tableFields` are those of the fitted table after its key, in whose order format 1 lists the texts.
 */
export function ofMissingKey(
  measures: readonly AccumulatedMeasure[],
  tableFields: readonly Field[],
): RowStatistic<State, ReadonlyMap<string, FixedArray>> {
  /** Each saved column by name, in whatever form `convert` gives it. */
  const savedAs = <Form>({ packed }: State, convert: (cell: FlatVector) => Form): [string, Form][] =>
    packed.flatMap((own, at) =>
      withScope((scope) =>
        measures[at]
          .save(scope, asVector(scope, [own]))
          .map((cell, column): [string, Form] => [measures[at].saved[column].name, convert(cell as FlatVector)]),
      ),
    );
  const Texts = z.union([
    z.record(z.string(), z.string()),
    z
      .array(z.string())
      .length(tableFields.length)
      .transform((texts) => Object.fromEntries(texts.map((text, at) => [tableFields[at].name, text]))),
  ]);
  return {
    over: "rows",
    empty: () => EMPTY,
    add(state, [key, ...inputs], { scope }) {
      const valid = validityOf(scope, key);
      if (!valid?.includes(0)) return state;
      const groups = scope.allocate(Int32Array, valid.length);
      let present = 0;
      for (let row = 0; row < groups.length; row++) {
        groups[row] = -valid[row];
        present += valid[row];
      }
      const packed = measures.map((measure, at) => {
        const own = measure.inputs.map((input) => inputs[input]);
        const add = (states: Uint8Array) => measure.accumulator.add(scope, states, groups, own);
        return combined(scope, measure, state.packed.slice(at, at + 1), add);
      });
      return { rows: state.rows + groups.length - present, packed };
    },
    merge(left, right) {
      if (left.rows === 0 || right.rows === 0) return left.rows === 0 ? right : left;
      const packed = measures.map((measure, at) =>
        withScope((scope) => combined(scope, measure, [left.packed[at], right.packed[at]])),
      );
      return { rows: left.rows + right.rows, packed };
    },
    finish(state) {
      const cells = savedAs(state, (cell) => (cell.layout === "fixed" ? cell.values.slice(0, 1) : undefined));
      const fixed = cells.filter((cell): cell is [string, NonNullable<(typeof cell)[1]>] => cell[1] !== undefined);
      return new Map(state.rows > 0 ? [["count", BigInt64Array.of(BigInt(state.rows))], ...fixed] : []);
    },
    save: (state) => Object.fromEntries([["count", String(state.rows)], ...savedAs(state, textOf)]),
    load(saved) {
      const texts = Texts.parse(saved);
      const rows = z.int().min(0).parse(Number(texts.count));
      if (rows === 0) return EMPTY;
      const fields = [...tableFields, ...measures.flatMap((measure) => measure.saved)];
      const types = new Map(fields.map(({ name, type }) => [name, type]));
      const packed = measures.map((measure) =>
        withScope((scope) => {
          const column = (name: string) => (name in texts ? cellOf(scope, types.get(name)!, texts[name]) : undefined);
          return onlyValue(measure.load(scope, { rows: 1, column }));
        }),
      );
      return { rows, packed };
    },
  };
}
