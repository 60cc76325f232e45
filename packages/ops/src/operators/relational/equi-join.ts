// A side table with a row for each key is kept as one table, by that key. Any other is kept as two: its rows, numbered in
// key order, and for each key its first row and how many it has. So no cell grows with the number of matches, and all are
// looked up as any table is, whatever their size.
import { allocateFixed, FLOAT64, type FlatVector, plainColumn } from "@millrace/core";
import { type Graph, ordinalsBeside } from "../../graph/graph.ts";
import { type Column, schemaOf } from "../../graph/nodes.ts";
import { countOfGroups } from "./accumulated.ts";
import { joinKeys, plainJoinKeys, wholeRowKey } from "./join-keys.ts";
import { fixedOf, keepPresent } from "./shared.ts";

export interface EquiJoin {
  /** The input's key columns, and the side table's. */
  readonly on: readonly Column[];
  readonly keys: readonly Column[];
  readonly added: readonly Column[];
  readonly how: "left" | "inner";
  readonly dropsDuplicates: boolean;
}

export interface Joined {
  /** The added columns. */
  readonly columns: Column[];
  /** Set if it drops or repeats rows: the way to those for the input's columns. */
  readonly carry?: (column: Column) => Column;
}

const numbers = (name: string) => plainColumn({ name, type: FLOAT64 });

/** Fields are named by position, since the side table may itself have a column called "row" or "key". */
const asFields = (columns: readonly Column[]): Column[] =>
  columns.map((column, at) => ({ ...column, name: `${at}_${column.name}` }));

const namedAs = (added: readonly Column[], fields: readonly Column[]): Column[] =>
  fields.map((field, at) => ({ ...field, name: added[at].name }));

/** The way for a side table's columns to its rows without duplicates, if those are to be dropped. */
function keptRows(graph: Graph, name: string, key: Column, { added, dropsDuplicates }: EquiJoin) {
  if (!dropsDuplicates) return (column: Column) => column;
  return graph.barrier(name, { groupBy: [wholeRowKey(graph, [key, ...added])] }).carry;
}

/** Undefined once a key of the side table has proved to repeat, or to be missing. */
function joinByKey(graph: Graph, join: EquiJoin): Joined | undefined {
  const [key, sideKey] = plainJoinKeys(graph, join.on, join.keys);
  const kept = keptRows(graph, "distinct by key", sideKey, join);
  const fields = asFields(join.added.map(kept));
  const table = graph.storeIfKeyed("by key", [{ ...kept(sideKey), name: "key" }, ...fields]);
  if (table.result && !table.result.table) return undefined;
  const { found, columns } = graph.fetchRow(key, table, fields.map(schemaOf));
  const added = namedAs(join.added, columns);
  if (join.how === "left") return { columns: added };
  const carry = keepPresent(graph, found);
  return { columns: added.map(carry), carry };
}

function storeWithIndex(graph: Graph, givenKey: Column, join: EquiJoin) {
  const columns = [givenKey, graph.positions(givenKey), ...join.added].map(keptRows(graph, "distinct", givenKey, join));
  const sorted = graph.barrier("sorted", { orderBy: columns.slice(0, 2).map((column) => ({ column })) });
  const [key, , ...values] = columns.map(sorted.carry);
  const row = { ...graph.cast(ordinalsBeside(key.slot), FLOAT64), ...numbers("row") };
  const fields = asFields(values);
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

function joinByIndex(graph: Graph, join: EquiJoin): Joined {
  const [key, sideKey] = joinKeys(graph, join.on, join.keys);
  const { rows, index, fields, repeats } = storeWithIndex(graph, sideKey, join);
  const wanted = repeats ? ["row", "count"] : ["row"];
  const [first, count] = graph.lookUp(
    key,
    index,
    { values: wanted, types: wanted.map(() => FLOAT64) },
    (_scope, _keys, { values }) => values as FlatVector[],
  );
  const fetch = (row: Column) => namedAs(join.added, graph.fetch(row, rows, fields));
  if (!repeats && join.how === "left") return { columns: fetch(first) };
  const { carry, row } = repeats
    ? repeatRows(graph, first, count, join.how === "left" ? 1 : 0)
    : dropUnmatched(graph, first);
  return { columns: fetch(row), carry };
}

/** Until the side table has been read, its keys are taken to be distinct. A saved workflow may have an index even if they are. */
export const joinOnKeys = (graph: Graph, join: EquiJoin): Joined =>
  (graph.hasStored("rows") ? undefined : joinByKey(graph, join)) ?? joinByIndex(graph, join);
