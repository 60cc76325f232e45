// A side table with a row for each key is kept as one table, by that key. Any other is kept as two: its rows, numbered in
// key order, and for each key its first row and how many it has. So no cell grows with the number of matches, and all are
// looked up as any table is, whatever their size.
import { allocateFixed, FLOAT64, type FlatVector, plainColumn } from "@millrace/core";
import { type Graph, ordinalsBeside } from "../../graph/graph.ts";
import { type Column, schemaOf } from "../../graph/nodes.ts";
import { countOfGroups } from "./accumulated.ts";
import { arePlainKeys, joinKeys, plainJoinKeys, wholeRowKey } from "./join-keys.ts";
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

interface SortedSide {
  readonly key: Column;
  readonly fields: readonly Column[];
}

const numbers = (name: string) => plainColumn({ name, type: FLOAT64 });

/** The side table's rows in key order, and otherwise as they came. */
function sortSide(graph: Graph, givenKey: Column, { added, dropsDuplicates }: EquiJoin): SortedSide {
  let columns = [givenKey, ...added];
  let order = [givenKey];
  if (dropsDuplicates) {
    const { carry } = graph.barrier("distinct", { groupBy: [wholeRowKey(graph, columns)] });
    columns = columns.map(carry);
    order = [columns[0], carry(graph.positions(givenKey))];
  }
  const [key, ...values] = columns.map(graph.barrier("sorted", { orderBy: order.map((column) => ({ column })) }).carry);
  // Fields are named by position, since the side table may itself have a column called "row" or "key".
  return {
    key: { ...key, name: "key" },
    fields: values.map((column, at) => ({ ...column, name: `${at}_${column.name}` })),
  };
}

/** Undefined once a key of the side table has proved to repeat, or a plain one to be missing. */
function joinByKey(graph: Graph, key: Column, side: SortedSide, { how }: EquiJoin): Joined | undefined {
  const table = graph.storeIfKeyed("by key", [side.key, ...side.fields]);
  if (table.result && !table.result.table) return undefined;
  const { found, columns } = graph.fetchRow(key, table, side.fields.map(schemaOf));
  if (how === "left") return { columns };
  const carry = keepPresent(graph, found);
  return { columns: columns.map(carry), carry };
}

function storeWithIndex(graph: Graph, { key, fields }: SortedSide) {
  const row = { ...graph.cast(ordinalsBeside(key.slot), FLOAT64), ...numbers("row") };
  const rows = graph.storeRows("rows", [row, ...fields]);
  const byKey = graph.barrier("keys", { groupBy: [key] });
  const count = graph.cast(byKey.aggregate(numbers("count"), [row], countOfGroups), FLOAT64);
  const index = graph.storeRows("index", [byKey.carry(key), byKey.carry(row), count]);
  const repeats = index.result !== undefined && index.result.table!.rows < rows.result!.table!.rows;
  return { rows, index, repeats };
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

function joinByIndex(graph: Graph, givenKey: Column, side: SortedSide, { on, keys, how }: EquiJoin): Joined {
  // The index has a row for the missing key too, which only a tuple can stand for.
  const [key, sideKey] = arePlainKeys(on, keys) ? joinKeys(graph, on, [side.key]) : [givenKey, side.key];
  const { rows, index, repeats } = storeWithIndex(graph, { ...side, key: sideKey });
  const wanted = repeats ? ["row", "count"] : ["row"];
  const [first, count] = graph.lookUp(
    key,
    index,
    { values: wanted, types: wanted.map(() => FLOAT64) },
    (_scope, _keys, { values }) => values as FlatVector[],
  );
  const fetch = (row: Column) => graph.fetch(row, rows, side.fields.map(schemaOf));
  if (!repeats && how === "left") return { columns: fetch(first) };
  const { carry, row } = repeats
    ? repeatRows(graph, first, count, how === "left" ? 1 : 0)
    : dropUnmatched(graph, first);
  return { columns: fetch(row), carry };
}

/** Until the side table has been read, its keys are taken to be distinct. */
export function joinOnKeys(graph: Graph, join: EquiJoin): Joined {
  const [key, sideKey] = plainJoinKeys(graph, join.on, join.keys);
  const side = sortSide(graph, sideKey, join);
  // A saved workflow may have an index even though its keys are distinct.
  const byKey = graph.hasStored("rows") ? undefined : joinByKey(graph, key, side, join);
  const { columns, carry } = byKey ?? joinByIndex(graph, key, side, join);
  return { columns: columns.map((column, at) => ({ ...column, name: join.added[at].name })), carry };
}
