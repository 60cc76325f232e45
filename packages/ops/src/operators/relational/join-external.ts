// The side table is kept as two tables: its rows, numbered in key order, and for each key its first row and how many
// it has. So no cell grows with the number of matches, and both are looked up as any table is, whatever their size.
import { allocateFixed, FLOAT64, type FlatVector, located, plainColumn, quote, usageError } from "@millrace/core";
import * as z from "zod";
import { type Graph, ordinalsBeside } from "../../graph/graph.ts";
import { type Column, schemaOf } from "../../graph/nodes.ts";
import { defineOperator, type Planning } from "../../spec/operator.ts";
import { ColumnSet } from "../../spec/selectors.ts";
import { countOfGroups } from "./accumulated.ts";
import { Duration } from "./durations.ts";
import { joinKeys, plainJoinKeys, wholeRowKey } from "./join-keys.ts";
import { listOf, Names, pathOptions } from "./options.ts";
import { joinPointInTime } from "./point-in-time.ts";
import { fixedOf, keepPresent } from "./shared.ts";

const Options = () =>
  z.strictObject({
    table: z.string().min(1),
    on: Names().optional(),
    how: z.enum(["left", "inner"]).default("left"),
    onExt: Names().optional(),
    columnsExt: Names().optional(),
    dropDuplicatesExt: z.boolean().default(false),
    suffix: z.string().min(1).optional(),
    asOf: z.string().optional(),
    asOfExt: z.string().optional(),
    tolerance: Duration().optional(),
  });
type Options = z.output<ReturnType<typeof Options>>;

const numbers = (name: string) => plainColumn({ name, type: FLOAT64 });

/** The side table's key columns, its time if the join is by one, and those that the join adds. */
function chooseColumns(side: ColumnSet, selected: readonly Column[], options: Options) {
  const { table, on = [], onExt = on, columnsExt, suffix = "", asOf, asOfExt = asOf } = options;
  const named = (name: string) => {
    return located(table, () => side.named(name));
  };
  const keys = listOf(onExt).map(named);
  if (keys.length !== listOf(on).length) throw usageError("on and onExt must name the same number of columns.");
  const chosen = columnsExt === undefined ? side.all : listOf(columnsExt).map(named);
  const omitted = keys.find((key) => !chosen.includes(key));
  if (omitted) throw usageError(`columnsExt must include the key ${quote(omitted.name)}.`);
  const time = asOfExt === undefined ? undefined : located("asOfExt", () => named(asOfExt));
  const isSelected = ({ name }: Column) => selected.some((column) => column.name === name);
  const added = chosen
    .filter((column) => column !== time && listOf(on)[keys.indexOf(column)] !== column.name)
    .map((column) => (isSelected(column) ? { ...column, name: column.name + suffix } : column));
  const clash = added.find(isSelected);
  if (clash)
    throw usageError(
      `${quote(clash.name)} is both selected and a column of ${table}. Rename it, give ${suffix ? "another" : "a"} suffix, or leave it out with columnsExt.`,
    );
  return { keys, time, added };
}

/** Carries a column over to the first of each set of rows that agree in all of these. */
const distinctRows = (graph: Graph, columns: readonly Column[]) =>
  graph.barrier("distinct", { groupBy: [wholeRowKey(graph, columns)] }).carry;

function storeSide(graph: Graph, givenKey: Column, added: readonly Column[], dropDuplicates: boolean) {
  let columns = [givenKey, graph.positions(givenKey), ...added];
  if (dropDuplicates) columns = columns.map(distinctRows(graph, [givenKey, ...added]));
  const sorted = graph.barrier("sorted", { orderBy: columns.slice(0, 2).map((column) => ({ column })) });
  const [key, , ...values] = columns.map(sorted.carry);
  const row = { ...graph.cast(ordinalsBeside(key.slot), FLOAT64), ...numbers("row") };
  // Fields are named by position, since the side table may itself have a column called "row".
  const fields = values.map((column, at) => ({ ...column, name: `${at}_${column.name}` }));
  const rows = graph.storeRows("rows", [row, ...fields]);
  const byKey = graph.barrier("keys", { groupBy: [key] });
  const count = graph.cast(byKey.aggregate(numbers("count"), [row], countOfGroups), FLOAT64);
  const index = graph.storeRows("index", [byKey.carry(key), byKey.carry(row), count]);
  const repeats = index.result !== undefined && index.result.table!.rows < rows.result!.table!.rows;
  return { rows, index, fields: fields.map(schemaOf), repeats };
}

/** Repeats each row for its matches. Returns the way there for other columns, and the side row of each. */
function repeatRows(graph: Graph, first: Column, count: Column, unmatched: 0 | 1) {
  const [repeat] = graph.mapRows([count], [numbers("copies")], (scope, [vector]) => {
    const { values, valid, length } = fixedOf(scope, vector);
    const copies = allocateFixed<Float64Array>(scope, FLOAT64, length);
    for (let row = 0; row < length; row++) copies.values[row] = valid?.[row] === 0 ? unmatched : values[row];
    return [copies];
  });
  const barrier = graph.barrier("matches", { repeat });
  const [row] = graph.mapRows([barrier.carry(first), barrier.copyNumbers()], [numbers("row")], (scope, vectors) => {
    const [starts, copies] = vectors.map((vector) => fixedOf(scope, vector));
    const rows = allocateFixed<Float64Array>(scope, FLOAT64, starts.length, starts.valid);
    for (let at = 0; at < starts.length; at++) rows.values[at] = starts.values[at] + copies.values[at];
    return [rows];
  });
  return { carry: barrier.carry, row };
}

function dropUnmatched(graph: Graph, first: Column) {
  const carry = keepPresent(graph, first);
  return { carry, row: carry(first) };
}

function planAsOf({ graph, columns, column, options }: Planning<Options>, asOf: string) {
  const { on = [], tolerance } = options;
  const side = chooseColumns(new ColumnSet(graph.sideTable(options.table)), columns, options);
  const [key, sideKey] = side.keys.length > 0 ? plainJoinKeys(graph, listOf(on).map(column), side.keys) : [];
  const joined = joinPointInTime(graph, {
    input: { key, time: located("asOf", () => column(asOf)) },
    side: { key: sideKey, time: side.time! },
    added: side.added,
    tolerance,
  });
  if (options.how === "left") return [...columns, ...joined.columns];
  const carry = keepPresent(graph, joined.found);
  return { columns: [...columns, ...joined.columns].map(carry), carry };
}

/** Adds the columns of a side table, which is saved with the workflow. Rows keep their order, once for each match. */
export const joinExternal = defineOperator({
  name: "JoinExternal",
  options: Options,
  mapPaths: pathOptions("table"),
  plan(planning) {
    const { graph, columns, column, options } = planning;
    if (options.asOf !== undefined) return planAsOf(planning, options.asOf);
    const timed = (["asOfExt", "tolerance"] as const).find((option) => options[option] !== undefined);
    if (timed) throw usageError(`${timed} is for a point-in-time join. Name the input's time column with asOf.`);
    if (options.on === undefined) throw usageError("on is required: name the columns to join on.");
    const { keys, added } = chooseColumns(new ColumnSet(graph.sideTable(options.table)), columns, options);
    const [key, sideKey] = joinKeys(graph, listOf(options.on).map(column), keys);
    const { rows, index, fields, repeats } = storeSide(graph, sideKey, added, options.dropDuplicatesExt);
    const wanted = repeats ? ["row", "count"] : ["row"];
    const [first, count] = graph.lookUp(
      key,
      index,
      { values: wanted, types: wanted.map(() => FLOAT64) },
      (_scope, _keys, { values }) => values as FlatVector[],
    );
    const fetch = (row: Column) =>
      graph.fetch(row, rows, fields).map((field, at) => ({ ...field, name: added[at].name }));
    // Until the table has been read, its keys are taken to be distinct.
    if (!repeats && options.how === "left") return [...columns, ...fetch(first)];
    const { carry, row } = repeats
      ? repeatRows(graph, first, count, options.how === "left" ? 1 : 0)
      : dropUnmatched(graph, first);
    return { columns: [...columns.map(carry), ...fetch(row)], carry };
  },
});
