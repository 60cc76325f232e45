import { located, quote, usageError } from "@millrace/core";
import * as z from "zod";
import type { Column } from "../../graph/nodes.ts";
import { defineOperator, type Planning } from "../../spec/operator.ts";
import { ColumnSet } from "../../spec/selectors.ts";
import { Duration } from "./durations.ts";
import { joinOnKeys } from "./equi-join.ts";
import { plainJoinKeys } from "./join-keys.ts";
import { listOf, Names, pathOptions } from "./options.ts";
import { joinPointInTime } from "./point-in-time.ts";
import { keepPresent } from "./shared.ts";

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
    const { how, dropDuplicatesExt: dropsDuplicates } = options;
    const joined = joinOnKeys(graph, { on: listOf(options.on).map(column), keys, added, how, dropsDuplicates });
    const { carry } = joined;
    return carry ? { columns: [...columns.map(carry), ...joined.columns], carry } : [...columns, ...joined.columns];
  },
});
