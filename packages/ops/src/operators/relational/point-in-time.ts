// For a point-in-time join the side table is kept as two tables: its keys, which numbers them, and its rows in order
// of that number and their time. A row looks its key up in the first, and then searches the second.
import {
  BINARY,
  type DataType,
  durationUnit,
  type FixedArray,
  FLOAT64,
  type FlatVector,
  fixedVector,
  INT32,
  isFloat,
  isNumber,
  plainColumn,
  quote,
  type Scope,
  typeName,
  usageError,
} from "@millrace/core";
import { scaleOf, shiftFound, type VersionRule, versionEntries, versionSearches } from "@millrace/kernels";
import type { Fitted, Graph } from "../../graph/graph.ts";
import { type Column, type Match, schemaOf } from "../../graph/nodes.ts";
import type { KeyedState } from "../../graph/statistic.ts";
import { asSignedTicks, type Duration, durationIn, FURTHEST, requireTimes, unitNanoseconds } from "./durations.ts";
import { fixedOf, keepPresent } from "./shared.ts";

const MOST_TICK_RATIO = 10n ** 18n;

/** One side of the join. Without a key, all its rows have the same. */
export interface TimedRows {
  readonly key: Column | undefined;
  readonly time: Column;
}

function familyOf(type: DataType): string {
  if (durationUnit(type)) return "duration";
  if (isNumber(type)) return "number";
  return type.kind === "date" ? "timestamp" : type.kind;
}

function requireComparable(time: Column, sideTime: Column): void {
  requireTimes(time, "asOf");
  requireTimes(sideTime, "asOfExt");
  const families = [time, sideTime].map(({ type }) => familyOf(type));
  if (families[0] === families[1] || families.includes("null")) return;
  throw usageError(
    `asOf names ${quote(time.name)}, which is ${typeName(time.type)}, but ${quote(sideTime.name)} in the table is ${typeName(sideTime.type)}, so they cannot be compared. Convert one of them.`,
  );
}

/** How many of one column's ticks make a tick of the other's, or the other way round. */
function tickRatio(input: Column, side: Column): [factor: bigint, divisor: bigint] {
  const [own, theirs] =
    isNumber(input.type) && !durationUnit(input.type)
      ? [10n ** BigInt(scaleOf(side.type)), 10n ** BigInt(scaleOf(input.type))]
      : [unitNanoseconds(input.type), unitNanoseconds(side.type)];
  if (!own || !theirs) return [1n, 1n];
  if (own / theirs > MOST_TICK_RATIO || theirs / own > MOST_TICK_RATIO)
    throw usageError(
      `asOf names ${quote(input.name)}, which is ${typeName(input.type)}, but ${quote(side.name)} in the table is ${typeName(side.type)}. Their decimal places differ by more than 18. Convert one of them.`,
    );
  return own > theirs ? [own / theirs, 1n] : [1n, theirs / own];
}

function ruleFor(graph: Graph, input: Column, side: Column, tolerance?: Duration): VersionRule {
  const allowed = tolerance === undefined ? undefined : durationIn(graph, input, "tolerance", tolerance);
  const inFloats = Number(tolerance ?? Number.POSITIVE_INFINITY);
  if (isFloat(side.type)) return { ticksPerUnit: 0, tolerance: inFloats };
  const [factor, divisor] = tickRatio(input, side);
  if (isFloat(input.type)) return { ticksPerUnit: Number(factor), tolerance: inFloats };
  const ratio = factor * divisor;
  const fineTicks = allowed && (allowed.numerator * factor) / allowed.denominator;
  return fineTicks === undefined || fineTicks / ratio > FURTHEST
    ? { factor, divisor, coarse: FURTHEST, fine: ratio - 1n }
    : { factor, divisor, coarse: fineTicks / ratio, fine: fineTicks % ratio };
}

/** 0 for a missing key, and -1 for one that the side table lacks. */
function numberKeys(scope: Scope, { valid }: FlatVector, { rows }: Match): FlatVector[] {
  const numbers = shiftFound(scope, rows, 1, -1);
  if (valid) for (let at = 0; at < rows.length; at++) if (valid[at] === 0) numbers[at] = 0;
  return [fixedVector(INT32, numbers)];
}

function keyNumbers(graph: Graph, { key, time }: TimedRows, keys: Fitted<KeyedState> | undefined): Column {
  if (key && keys) return graph.lookUp(key, keys, { types: [INT32] }, numberKeys)[0];
  return graph.mapElements(time, INT32, (scope, { length }) => fixedVector(INT32, scope.zeros(Int32Array, length)));
}

function storeVersions(graph: Graph, side: TimedRows, added: readonly Column[]) {
  const timed = keepPresent(graph, side.time);
  const [key, time] = [side.key && timed(side.key), timed(side.time)];
  const keys = key && graph.storeRows("keys", [graph.barrier("keys", { groupBy: [key] }).carry(key)]);
  const number = keyNumbers(graph, { key, time }, keys);
  // The sort is stable, so the last of equal times stays last.
  const orderBy = [number, time].map((column) => ({ column }));
  const { carry } = graph.barrier("versions", { orderBy });
  const [entry] = graph.mapRows(
    [number, time].map(carry),
    [plainColumn({ name: "version", type: BINARY })],
    (scope, [numbers, times]) => [
      versionEntries(scope, fixedOf<Int32Array>(scope, numbers).values, fixedOf<FixedArray>(scope, times)),
    ],
  );
  // Fields are named by position, since the side table may itself have a column called "version".
  const fields = added.map((column, at) => ({ ...carry(timed(column)), name: `${at}_${column.name}` }));
  return { keys, versions: graph.storeRows("versions", [entry, ...fields]), fields: fields.map(schemaOf) };
}

export interface PointInTime {
  readonly input: TimedRows;
  readonly side: TimedRows;
  readonly added: readonly Column[];
  readonly tolerance?: Duration;
}

/** The added columns of each row's latest side row, and a column that is missing where there is none. */
export function joinPointInTime(graph: Graph, { input, side, added, tolerance }: PointInTime) {
  requireComparable(input.time, side.time);
  const rule = ruleFor(graph, input.time, side.time, tolerance);
  const sideTime = asSignedTicks(graph, side.time, "asOfExt");
  const becomesFloat = isFloat(side.time.type) && !isFloat(input.time.type);
  const time = becomesFloat ? graph.cast(input.time, FLOAT64) : asSignedTicks(graph, input.time, "asOf");
  const { keys, versions, fields } = storeVersions(graph, { ...side, time: sideTime }, added);
  const [search] = graph.mapRows(
    [keyNumbers(graph, input, keys), time],
    [plainColumn({ name: input.time.name, type: BINARY })],
    (scope, [numbers, times]) => [
      versionSearches(scope, fixedOf<Int32Array>(scope, numbers).values, fixedOf<FixedArray>(scope, times), rule),
    ],
  );
  const { found, columns } = graph.fetchVersion(search, versions, fields);
  return { found, columns: columns.map((column, at) => ({ ...column, name: added[at].name })) };
}
