import type { Json } from "@millrace/core";
import type { LoadedWorkflow } from "@millrace/engine";
import { type FittedState, type KeyedState, type Request, tableName } from "@millrace/ops";
import { pairs, uniquelyNamed } from "./pairs.ts";

export interface StatisticDiff {
  /** The operator and its column. */
  readonly statistic: string;
  /** Absent if that workflow does not have it. */
  readonly before?: Json;
  readonly after?: Json;
}

/** A result as JSON. A mean is one number, without the parts that keep it exact. */
function readable(result: unknown): Json {
  const text = JSON.stringify(result, (_key, item: unknown) => {
    if (typeof item === "bigint") return Number.isSafeInteger(Number(item)) ? Number(item) : String(item);
    if (typeof item !== "object" || item === null) return item;
    if ("pivot" in item && "value" in item) return item.value;
    return ArrayBuffer.isView(item) || item instanceof Map ? [...(item as Iterable<unknown>)] : item;
  });
  return text === undefined ? null : JSON.parse(text);
}

function viewOf(state: FittedState, request: Request | undefined): Json {
  if ("summary" in state) {
    const statistic = request?.kind === "summary" ? request.statistic : undefined;
    return statistic ? readable(statistic.finish(statistic.load(state.summary))) : state.summary;
  }
  const { table, folded } = state;
  // A table's file is named by its checksum.
  if (table) return { rows: table.rows, table: tableName(table) };
  const result = request?.kind === "keyed" ? request.statistic.result : undefined;
  const values = readable((result?.kind === "fold" && result.valuesOf?.(state)) || folded);
  return Array.isArray(values) && values.length === 1 ? values[0] : values;
}

/** Vocabularies are compared by their ids, and the counts that are kept for updates change no output. */
function isOfIds(request: Request | undefined): boolean {
  return (
    request?.kind === "keyed" && (request.statistic.result.kind === "ranked" || request.name.endsWith("/all counts"))
  );
}

/** By operator and column, so that a branch which only moved in the spec is still the same. */
function statisticsOf({ program, definition }: LoadedWorkflow): Map<string, Json> {
  const requested = [...program.requests.values()].flatMap((request): [string, Json][] => {
    const state = definition.fitted[request.id];
    return state && !isOfIds(request) ? [[request.label, viewOf(state, request)]] : [];
  });
  const stored = Object.entries(definition.fitted).flatMap(([id, state]): [string, Json][] =>
    !program.requests.has(id) && (state as KeyedState).table
      ? [[`The table ${id.slice(id.indexOf("/") + 1)}`, viewOf(state, undefined)]]
      : [],
  );
  return uniquelyNamed([...requested, ...stored]);
}

export const diffStatistics = (before: LoadedWorkflow, after: LoadedWorkflow): StatisticDiff[] =>
  pairs(statisticsOf(before), statisticsOf(after)).flatMap(([statistic, was, is]) =>
    JSON.stringify(was) === JSON.stringify(is) ? [] : { statistic, before: was, after: is },
  );
