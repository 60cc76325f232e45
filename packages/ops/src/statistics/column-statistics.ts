// The statistics that operators ask of a column of numbers, with the rules for infinite values and for no values.
import { dataError, quote } from "@millrace/core";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { requireNumbers } from "../spec/options.ts";
import { type Moments, moments } from "./moments.ts";
import { type PositionMoments, positionMoments } from "./position-moments.ts";
import { type PositionRanges, positionRanges } from "./positions.ts";
import { type Range, range } from "./range.ts";

const OUTPUT_MISSING = "its output is always missing";

export function warnOfNoValues(graph: Graph, { name }: Column, consequence = OUTPUT_MISSING): void {
  graph.warn(`${quote(name)} had no values to fit on, so ${consequence}.`);
}

export const infiniteColumn = ({ name }: Column, statistic: string) =>
  dataError(`${quote(name)} has an infinite value, so it has no ${statistic}. Put Clip before this operator.`);

export function fitMoments(graph: Graph, column: Column, consequence?: string): Fitted<Moments> {
  requireNumbers(column);
  const fitted = graph.summarise(column.name, [column], moments);
  if (fitted.result?.infinite) throw infiniteColumn(column, "mean");
  if (fitted.result?.count === 0) warnOfNoValues(graph, column, consequence);
  return fitted;
}

export function fitRange(graph: Graph, column: Column): Fitted<Range> {
  requireNumbers(column);
  const fitted = graph.summarise(column.name, [column], range);
  const { result } = fitted;
  if (result === null) warnOfNoValues(graph, column);
  if (result?.min === Number.NEGATIVE_INFINITY || result?.max === Number.POSITIVE_INFINITY)
    throw infiniteColumn(column, "range");
  return fitted;
}

function warnOfEmptyPositions(graph: Graph, { name }: Column, count: number): void {
  if (count > 0) graph.warn(`${quote(name)} had no values to fit on at ${count} of its positions.`);
}

export function fitPositionMoments(graph: Graph, column: Column, consequence?: string): Fitted<PositionMoments | null> {
  requireNumbers(column);
  const fitted = graph.summarise(column.name, [column], positionMoments);
  const { result } = fitted;
  if (result === null) warnOfNoValues(graph, column, consequence);
  if (result?.infinite) throw infiniteColumn(column, "mean");
  if (result)
    warnOfEmptyPositions(
      graph,
      column,
      result.means.reduce((count, mean) => count + +Number.isNaN(mean), 0),
    );
  return fitted;
}

export function fitPositionRanges(graph: Graph, column: Column): Fitted<PositionRanges> {
  requireNumbers(column);
  const fitted = graph.summarise(column.name, [column], positionRanges);
  const { result } = fitted;
  if (result === null) warnOfNoValues(graph, column);
  if (result?.mins.includes(Number.NEGATIVE_INFINITY) || result?.maxes.includes(Number.POSITIVE_INFINITY))
    throw infiniteColumn(column, "range");
  if (result)
    warnOfEmptyPositions(
      graph,
      column,
      result.mins.reduce((count, min, at) => count + +(min > result.maxes[at]), 0),
    );
  return fitted;
}
