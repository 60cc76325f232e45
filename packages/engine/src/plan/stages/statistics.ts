import { clamp, MiB, sumOf } from "@millrace/core";
import type { FittedState, KeyedRequest, KeyedState, Request, SummaryRequest } from "@millrace/ops";
import { partitionRows, partitionsOf } from "../../exchange/exchange.ts";
import { type Run, runBytes, runRows } from "../../exchange/runs.ts";
import type { SortedRun } from "../../exchange/sparse-index.ts";
import type { KeyedPartial, RunPlan } from "../../exec/statistics/key-counters.ts";
import { countLayout } from "../../exec/statistics/key-counts.ts";
import type { FinishedKeys } from "../../exec/statistics/keyed-result.ts";
import { listedRows } from "../../exec/statistics/listed-values.ts";
import { type FinishInput, finishTask, type MergedRange, mergeCountsTask } from "../../exec/statistics/merge-tasks.ts";
import { reopenTableTask } from "../../exec/statistics/saved-counts.ts";
import { type PartialStatistic, scanTask } from "../../exec/statistics/scan-task.ts";
import { partRowsOf } from "../../exec/statistics/table-writer.ts";
import type { FittedStatistic, LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import type { Capacity } from "../../runtime/task.ts";
import { plannedMemory } from "../../runtime/task-memory.ts";
import { rowsOf, tableRows } from "../../table/stored-table.ts";
import { Profiling } from "./profiling.ts";
import { splitScan } from "./split-scan.ts";
import { plannedTask, type RangeExchange, type StageCutter, type StageResult } from "./stage-work.ts";
import { joinShares, shareTable, wholeRanges } from "./table-shares.ts";

/** Counts that take less than this are not worth a task of their own. */
const LEAST_RANGE_BYTES = 12 * MiB;
/** A table of this many keys fits the processor's cache. */
const LEAST_RUN_KEYS = MiB / 4;
/** Counts that are spilled for speed, and not for room, make few enough runs to be merged at once. */
const MOST_EARLY_RUNS = 48;

/**
 * The ranges in which a statistic's partial counts are merged. Each range is written and read once more, so there are
 * several only where the statistic is more than one thread's share of all the counts.
 */
export function countRanges(runs: readonly Run[], allBytes: number, { parallelism, tuning }: Capacity): number {
  if (tuning.taskRows) return clamp(Math.floor(runRows(runs) / tuning.taskRows), 1, 3);
  const bytes = runBytes(runs);
  const threads = Math.round((parallelism * bytes) / Math.max(1, allBytes));
  return Math.max(1, Math.min(threads, Math.floor(bytes / LEAST_RANGE_BYTES)));
}

function planRuns(values: number, tasks: number, isComplete: boolean, capacity: Capacity): RunPlan {
  const runKeys = Math.max(values / MOST_EARLY_RUNS, (capacity.tuning.taskRows ?? 4 * LEAST_RUN_KEYS) / 4);
  const mergeBytes = plannedMemory(capacity, mergeCountsTask.holders).offer("merge");
  return { values, tasks, mergeBytes, runKeys: isComplete ? undefined : Math.ceil(runKeys) };
}

/** The table in which `keepCounts` saved the count of every value, for a vocabulary or a fold. */
export function allCountsOf(request: Request, among: readonly Request[]): Request | undefined {
  const result = request.kind === "keyed" ? request.statistic.result : undefined;
  if (!result || result.kind === "table" || result.allCounts === undefined) return undefined;
  const id = request.id.slice(0, request.id.length - request.name.length) + result.allCounts;
  return among.find((other) => other.id === id);
}

const requestsOf = (ids: readonly string[], { program }: LoadedWorkflow): Request[] =>
  ids.map((id) => program.requests.get(id)!);

/** The statistic whose saved table joins this one's exchange. A vocabulary is not in key order, and a fold has none. */
function startingCounts(request: Request, among: readonly Request[], { definition }: LoadedWorkflow) {
  if (request.kind !== "keyed" || !definition.fitted[request.id]) return undefined;
  return request.statistic.result.kind === "table" ? request : allCountsOf(request, among);
}

const countedIn = (partials: readonly PartialStatistic[]): KeyedPartial[] =>
  partials.flatMap((partial) => ("counted" in partial ? partial.counted : []));

const listsIn = (partials: readonly KeyedPartial[]) => partials.flatMap(({ lists }) => lists ?? []);

export const scanStage: StageCutter<"scan"> = async (stage, { workflow, capacity, inputs, share }) => {
  const table = inputs[0].table!;
  const { fitted } = workflow.definition;
  const requests = requestsOf(stage.requests, workflow);
  const slots = requests.flatMap((request) => request.inputs);
  const uri = await share({ table, slots });
  const partials = new Map(requests.map(({ id }) => [id, [] as PartialStatistic[]]));
  const profiling = stage.profile && new Profiling(workflow.program, stage.profile, table, slots);
  const splits = splitScan([...requests, ...(profiling?.whole ?? [])], table, capacity);
  const runs: typeof splits = profiling
    ? [{ requests: profiling.inRuns, tasks: profiling.runTasks, cost: 0, laneWidth: 1 }]
    : [];
  const scans = [...splits, ...runs].flatMap(({ requests: some, tasks, laneWidth }) => {
    const ids = some.flatMap((each) => (each.kind === "profile" ? [] : each.id));
    const profiled = some.filter((each) => each.kind === "profile");
    const complete = tasks.length === 1 && !ids.some((id) => fitted[id]);
    const columns = new Set(some.flatMap((each) => (each.kind === "profile" ? [] : each.inputs))).size;
    const runPlan = planRuns((tableRows(table) * columns) / Math.max(1, ids.length), tasks.length, complete, capacity);
    const input = {
      workflow: uri,
      requests: ids,
      profiled: profiled.map(({ plan }) => plan),
      complete,
      runPlan,
      laneWidth,
    };
    return tasks.map((slices) => {
      const size = { rows: rowsOf(slices), columns: columns || profiled.length, weight: rowsOf(slices) * some.length };
      return plannedTask(scanTask, { ...input, slices }, size, ({ statistics, profiles }) => {
        for (const [at, id] of ids.entries()) partials.get(id)!.push(statistics[at]);
        for (const [at, column] of profiled.entries()) column.partials.push(profiles[at]);
      });
    });
  });

  const starts = new Map(requests.map((request) => [request, startingCounts(request, requests, workflow)?.id]));
  const saved = new Map<string | undefined, readonly SortedRun[]>();
  const reopenings = [...new Set(starts.values())].flatMap((id) => {
    if (id === undefined) return [];
    const { rows, fields } = (fitted[id] as KeyedState).table!;
    const size = { rows, columns: fields.length };
    return plannedTask(reopenTableTask, { workflow: uri, request: id }, size, (runs) => void saved.set(id, runs));
  });

  function result(): StageResult {
    const unfinished = requests.flatMap((request) => {
      const counted = countedIn(partials.get(request.id)!);
      if (request.kind !== "keyed" || counted.length === 0) return [];
      const runs = [...(saved.get(starts.get(request)) ?? []), ...counted.flatMap((partial) => partial.runs)];
      return { request, runs, isListed: listsIn(counted).length > 0 };
    });
    const allBytes = sumOf(unfinished, ({ runs }) => runBytes(runs));
    const exchanges = unfinished.map(({ request, runs, isListed }): [string, RangeExchange] => [
      request.id,
      {
        exchange: { by: "range", runs },
        layout: countLayout(request.statistic),
        ranges: isListed ? 1 : countRanges(runs, allBytes, capacity),
      },
    ]);
    return { partials, exchanges: new Map(exchanges), ...profiling?.finish() };
  }
  return { tasks: [...scans, ...reopenings], rows: tableRows(table), result };
};

export const mergeCountsStage: StageCutter<"merge-counts"> = async (_stage, { inputs: [sampled], share }) => {
  const cut = [...sampled.exchanges!].filter(([, { exchange }]) => exchange.bounds?.rows);
  const workflow = cut.length > 0 ? await share() : "";
  const mergedCounts = new Map(cut.map(([id]) => [id, [] as MergedRange[]]));
  const tasks = cut.flatMap(([request, { exchange, layout }]) =>
    partitionsOf(exchange).map((partition, _, { length: ranges }) => {
      const size = { rows: partitionRows(partition), columns: layout.types.length };
      const receive = (merged: MergedRange[]) => void mergedCounts.get(request)!.push(...merged);
      return plannedTask(mergeCountsTask, { workflow, request, partition, ranges }, size, receive);
    }),
  );
  return { tasks, result: () => ({ mergedCounts }) };
};

function mergeSummaries({ id, statistic }: SummaryRequest, parts: readonly (FittedState | PartialStatistic)[]) {
  const states = parts.flatMap((part) => ("summary" in part ? [statistic.load(part.summary)] : []));
  return { id, state: { summary: statistic.save(states.reduce((left, right) => statistic.merge(left, right))) } };
}

/** A fold, and a vocabulary that is being extended, must see all the keys in order. */
function rangeShares(request: KeyedRequest, ranges: readonly MergedRange[], isUpdate: boolean, { tuning }: Capacity) {
  const { result } = request.statistic;
  const isSerial = result.kind === "fold" || (result.kind === "ranked" && isUpdate);
  return isSerial ? [wholeRanges(ranges)] : shareTable(ranges, result, partRowsOf(tuning, request.statistic));
}

/** Summaries are small, and are merged here. */
export const finishStage: StageCutter<"finish"> = async (stage, { workflow, capacity, inputs, share }) => {
  const [scanned, merged] = inputs;
  const finished = new Map<string, FinishedKeys[]>();
  const requests = requestsOf(stage.requests, workflow);
  const uri = scanned.exchanges!.size > 0 ? await share() : "";
  const statistics = new Map<string, FittedStatistic>();
  const tasks = requests.flatMap((request) => {
    const { id } = request;
    const partials = scanned.partials!.get(id)!;
    const start = workflow.definition.fitted[id] ? [workflow.definition.fitted[id]] : [];
    if (request.kind === "summary") statistics.set(id, mergeSummaries(request, [...start, ...partials]));
    else if ("finished" in partials[0]) statistics.set(id, { id, ...partials[0].finished });
    if (statistics.has(id)) return [];
    const { exchange, layout } = scanned.exchanges!.get(id)!;
    const ranges = merged.mergedCounts!.get(id);
    const counted = [...(start as KeyedState[]), ...countedIn(partials)];
    const shared = {
      workflow: uri,
      request: id,
      valueCount: sumOf(counted, ({ valueCount }) => valueCount),
      missingCount: sumOf(counted, ({ missingCount }) => missingCount),
      lists: listsIn(countedIn(partials)),
      hasAllCounts: startingCounts(request, requests, workflow) !== undefined,
    };
    const shares = ranges
      ? rangeShares(request as KeyedRequest, ranges, start.length > 0, capacity).map((some) => ({ ranges: some }))
      : [{ partition: partitionsOf(exchange)[0] }];
    finished.set(id, []);
    return shares.map((counts, at) => {
      const rows =
        "ranges" in counts
          ? sumOf(counts.ranges, ({ start, end }) => end - start)
          : runRows(exchange.runs) + listedRows(shared.lists);
      const input: FinishInput = { ...shared, counts };
      return plannedTask(finishTask, input, { rows, columns: layout.types.length }, (share) => {
        finished.get(id)![at] = share;
      });
    });
  });
  // The longest go first, so that no thread is left with one at the end.
  tasks.sort((a, b) => b.rows - a.rows);
  const resultOf = ({ id }: Request) => statistics.get(id) ?? { id, ...joinShares(finished.get(id)!) };
  return { tasks, result: () => ({ statistics: requests.map(resultOf) }) };
};
