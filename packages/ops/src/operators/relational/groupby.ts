import { addTags, type ColumnSchema } from "@millrace/core";
import * as z from "zod";
import { type Aggregate, firstOf } from "../../graph/barrier.ts";
import type { Column } from "../../graph/nodes.ts";
import { withOrigin } from "../../graph/origin.ts";
import { defineOperator } from "../../spec/operator.ts";
import { requireScalars } from "../../statistics/tuples.ts";
import { countOfGroups, momentOfGroups, sumOfGroups } from "./accumulated.ts";
import { distinctOfGroups, extremeOf, lastOf, listOfGroups, medianOfGroups } from "./aggregates.ts";
import { Directions, descendingKeys, listOf, Names, oneOrMore, selectedColumn } from "./options.ts";
import { asScalarNumbers, derivedSchema, sortKey } from "./shared.ts";

const Kind = () =>
  z.enum(["list", "first", "last", "count", "nunique", "sum", "mean", "median", "var", "std", "min", "max"]);
type Kind = z.output<ReturnType<typeof Kind>>;
const Kinds = () => oneOrMore(Kind());

const Options = () =>
  z.strictObject({
    groupbyCols: Names(),
    sortCols: z.union([z.string(), z.array(z.string())]).default([]),
    ascending: Directions(),
    aggs: z.union([...Kinds().options, z.record(z.string(), Kinds())]).default("list"),
    nameSep: z.string().default("_"),
  });

/** Aggregates whose results are among the column's own values, and so keep its metadata. */
export const PICKING: readonly Kind[] = ["list", "first", "last", "min", "max"];

export const ARITHMETIC: readonly Kind[] = ["sum", "mean", "median", "var", "std"];

function aggregateOf(kind: Kind, column: Column, listOrder: readonly boolean[]): Aggregate {
  const { type } = column;
  if (kind === "list") return listOfGroups(type, listOrder);
  if (kind === "first" || kind === "last") return (kind === "first" ? firstOf : lastOf)(type);
  if (kind === "count") return countOfGroups;
  requireScalars(column);
  if (kind === "nunique") return distinctOfGroups;
  if (kind === "min" || kind === "max") return extremeOf(type, kind);
  if (kind === "median") return medianOfGroups;
  return kind === "sum" ? sumOfGroups(type) : momentOfGroups(kind);
}

export function aggregateSchema(name: string, kind: Kind, column: Column): Omit<ColumnSchema, "type"> {
  if (!PICKING.includes(kind)) return derivedSchema(name, column.type, column);
  const { tags, properties } = column;
  if (kind !== "list") return { name, tags, properties };
  const { value_count: _ofEachRow, ...kept } = properties;
  return { name, tags: addTags(tags, ["list"]), properties: kept };
}

/** One row for each key, in key order, with aggregates of the other columns. Rows with a missing key are dropped. */
export const groupby = defineOperator({
  name: "Groupby",
  options: Options,
  plan({ graph, columns, column, options }) {
    const { aggs, nameSep } = options;
    const names = columns.map(({ name }) => name);
    const selected = (option: string) => (name: string) => selectedColumn(columns, option, name);
    const keyNames = listOf(options.groupbyCols);
    const wanted: [string, Kind | Kind[]][] =
      typeof aggs === "string" || Array.isArray(aggs)
        ? names.filter((name) => !keyNames.includes(name)).map((name) => [name, aggs])
        : Object.entries(aggs);

    // Rows are always sorted in ascending order, which is what first and last go by. A list reorders its own.
    const order = listOf(options.sortCols)
      .map(selected("sortCols"))
      .map((key) => sortKey(graph, key));
    const descending = descendingKeys(options.ascending, order.length);
    const barrier = graph.barrier("groups", {
      groupBy: keyNames.map((name) => sortKey(graph, column(name))),
      orderBy: order.map((key) => ({ column: key })),
    });
    const keys = columns.filter(({ name }) => keyNames.includes(name)).map(barrier.carry);
    const aggregates = wanted.flatMap(([name, kinds]) =>
      listOf(kinds).map((kind) => {
        const given = selected("aggs")(name);
        const source = ARITHMETIC.includes(kind) ? asScalarNumbers(graph, given) : given;
        const inputs = kind === "list" && descending.includes(true) ? [source, ...order] : [source];
        const result = barrier.aggregate(
          aggregateSchema(`${name}${nameSep}${kind}`, kind, source),
          inputs,
          aggregateOf(kind, source, descending),
        );
        return PICKING.includes(kind) ? withOrigin(result, { kind: "same", source }) : result;
      }),
    );
    return { columns: [...keys.map((key) => ({ ...key, places: undefined })), ...aggregates] };
  },
});
