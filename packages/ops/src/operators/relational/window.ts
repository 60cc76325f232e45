import { isFloat, isNested, quote, typeName, usageError } from "@millrace/core";
import * as z from "zod";
import type { Graph } from "../../graph/graph.ts";
import type { Column, Slot } from "../../graph/nodes.ts";
import { withOrigin } from "../../graph/origin.ts";
import type { FrameAggregate, FrameEdge, WindowFrame } from "../../graph/window.ts";
import { defineOperator } from "../../spec/operator.ts";
import { requireScalars } from "../../statistics/tuples.ts";
import {
  addFractions,
  asSignedTicks,
  ceilingOf,
  Duration,
  durationIn,
  FURTHEST,
  floorOf,
  requireTimes,
} from "./durations.ts";
import { countOfFrames, listOfFrames, pickOfFrames, sumOfFrames } from "./frame-aggregates.ts";
import { ARITHMETIC, aggregateSchema, PICKING } from "./groupby.ts";
import { listOf, oneOrMore, selectedColumn } from "./options.ts";
import { asScalarNumbers, sortKey } from "./shared.ts";

const Kind = () => z.enum(["count", "sum", "mean", "min", "max", "std", "first", "last", "list"]);
type Kind = z.output<ReturnType<typeof Kind>>;
const Kinds = () => oneOrMore(Kind());

const Options = () =>
  z.strictObject({
    partitionCols: z.union([z.string(), z.array(z.string())]).default([]),
    orderBy: z.string(),
    range: Duration().optional(),
    rows: z.int().min(1).optional(),
    includeCurrent: z.boolean().default(false),
    delay: Duration().optional(),
    aggs: z.union([...Kinds().options, z.record(z.string(), Kinds())]),
  });
type Options = z.output<ReturnType<typeof Options>>;

function aggregateOf(kind: Kind, column: Column): FrameAggregate {
  if (kind === "count") return countOfFrames;
  if (kind === "list") return listOfFrames(column.type);
  if (kind === "sum" || kind === "mean" || kind === "std") return sumOfFrames(kind, column.type);
  if (kind === "min" || kind === "max") requireScalars(column);
  return pickOfFrames(kind, column.type);
}

function frameByRows({ rows = Number.POSITIVE_INFINITY, includeCurrent, delay }: Options): WindowFrame {
  if (delay !== undefined)
    throw usageError("delay moves a frame of time, so it needs range. Add range, or leave delay out.");
  const back = includeCurrent ? 0 : 1;
  return { start: { by: "rows", back: back + rows }, end: { by: "rows", back } };
}

function frameByRange(graph: Graph, order: Column, range: Duration, options: Options): WindowFrame {
  const { includeCurrent, delay = 0 } = options;
  if (options.rows !== undefined) throw usageError("range and rows cannot both be given. Use a Window for each.");
  const [length, near] = [durationIn(graph, order, "range", range), durationIn(graph, order, "delay", delay)];
  if (length.numerator === 0n && !includeCurrent)
    throw usageError("range is 0, so every frame would be empty. Give a longer one, or set includeCurrent.");
  if (isFloat(order.type))
    return {
      start: { by: "float", back: Number(delay) + Number(range), passesTies: false },
      end: { by: "float", back: Number(delay), passesTies: includeCurrent },
    };
  const edge = (back: bigint): FrameEdge =>
    back > FURTHEST ? { by: "rows", back: Number.POSITIVE_INFINITY } : { by: "integer", back };
  return {
    start: edge(floorOf(addFractions(near, length)) + 1n),
    end: edge(includeCurrent ? ceilingOf(near) : floorOf(near) + 1n),
  };
}

const INT64_DIGITS = 18;
/** Windows share a sort only if their order is the same slot. */
const decimalOrders = { asTicks: new WeakMap<Slot, Column>(), asBytes: new WeakMap<Slot, Column>() };

function orderColumn(graph: Graph, given: Column, { range }: Options): Column {
  if (isNested(given.type))
    throw usageError(
      `orderBy names ${quote(given.name)}, which is ${typeName(given.type)} and cannot be ordered. Choose a column of times or numbers.`,
    );
  if (range !== undefined) requireTimes(given, "orderBy", ", or give rows in place of range");
  if (given.type.kind !== "decimal") return given;
  const asTicks = range !== undefined || given.type.precision <= INT64_DIGITS;
  const made = asTicks ? decimalOrders.asTicks : decimalOrders.asBytes;
  if (!made.has(given.slot))
    made.set(given.slot, asTicks ? asSignedTicks(graph, given, "orderBy") : sortKey(graph, given));
  return made.get(given.slot)!;
}

/** Aggregates over earlier rows of each row's partition. Rows keep their order, and by default none sees itself. */
export const window = defineOperator({
  name: "Window",
  options: Options,
  plan({ graph, columns, column, options, keepsInput }) {
    const { aggs, range } = options;
    const partitionBy = listOf(options.partitionCols).map(column);
    const nested = partitionBy.find(({ type }) => isNested(type));
    if (nested)
      throw usageError(`partitionCols names ${quote(nested.name)}, which is ${typeName(nested.type)}. Choose scalars.`);
    const time = column(options.orderBy);
    const orderBy = orderColumn(graph, time, options);
    const frame = range === undefined ? frameByRows(options) : frameByRange(graph, time, range, options);
    const wanted: [Column, Kind | Kind[]][] =
      typeof aggs === "string" || Array.isArray(aggs)
        ? columns.map((source) => [source, aggs])
        : Object.entries(aggs).map(([name, kinds]) => [selectedColumn(columns, "aggs", name), kinds]);
    if (wanted.length === 0) throw usageError("aggs names no column. Give at least one, with its aggregates.");
    const fields = wanted.flatMap(([given, kinds]) => {
      const numbers = listOf(kinds).some((kind) => ARITHMETIC.includes(kind)) ? asScalarNumbers(graph, given) : given;
      return listOf(kinds).map((kind) => {
        const source = ARITHMETIC.includes(kind) ? numbers : given;
        const schema = aggregateSchema(`${given.name}_${kind}_${range ?? options.rows ?? "all"}`, kind, source);
        return { kind, source, schema, aggregate: aggregateOf(kind, source) };
      });
    });
    const outputs = graph.window("frames", { partitionBy, orderBy, frame, fields }).map((output, at) => {
      const { kind, source } = fields[at];
      return PICKING.includes(kind) ? withOrigin(output, { kind: "same", source }) : output;
    });
    return keepsInput ? [...columns, ...outputs] : outputs;
  },
});
