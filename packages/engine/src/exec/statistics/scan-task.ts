import { type FixedVector, type FlatVector, type Json, quote } from "@millrace/core";
import { flatten, type Weighted } from "@millrace/kernels";
import type { Column, KeyedRequest, Program, Request, SummaryRequest } from "@millrace/ops";
import { largeStates } from "../../runtime/reservations.ts";
import { rowsOf, type Slice } from "../../table/stored-table.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { PipelineReader } from "../pipeline/pipeline-reader.ts";
import { type ColumnPlan, ColumnProfiler, type PartialProfile } from "../profile/column-profiler.ts";
import { type Collector, collectAll } from "./collect.ts";
import { finishOnDevice } from "./device-counts.ts";
import { KeyCounters, type KeyedPartial, type RunPlan } from "./key-counters.ts";
import { type FinishedKeys, finishInMemory } from "./keyed-result.ts";
import { type SharedCounts, shareCounts } from "./shared-counts.ts";
import { ValueFeed, type WeightedConsumer } from "./value-feed.ts";

export interface ScanInput {
  readonly workflow: string;
  readonly requests: readonly string[];
  readonly profiled: readonly ColumnPlan[];
  readonly slices: readonly Slice[];
  /** Set when the slices are all the rows, so that counts which fit in memory can be finished here. */
  readonly complete: boolean;
  readonly runPlan: RunPlan;
  /** How many lanes may be read side by side. */
  readonly laneWidth: number;
}

export type PartialStatistic =
  { readonly summary: Json } | { readonly counted: KeyedPartial } | { readonly finished: FinishedKeys };

/** One for each request, and for each column that is profiled, in order. */
export interface ScanOutput {
  readonly statistics: readonly PartialStatistic[];
  readonly profiles: readonly PartialProfile[];
}

function feeding(context: TaskContext, request: Request, consume: WeightedConsumer, endsOnDevice = false): Collector {
  const feeds = request.inputs.map(
    () =>
      new ValueFeed(context.arena, context.device, `the statistics of ${quote(request.name)}`, consume, endsOnDevice),
  );
  return {
    request,
    feeds,
    async add(scope, columns) {
      for (const [at, feed] of feeds.entries()) await feed.add(scope, columns[at]);
    },
  };
}

/** Reserves memory for states that grow with the length of lists, which only the data can tell. */
class LargeStates {
  readonly #context: TaskContext;
  readonly #count: number;
  readonly #bytes = new Map<Request, number>();
  #totalBytes = 0;

  constructor(context: TaskContext, { requests }: Program) {
    this.#context = context;
    this.#count = [...requests.values()].filter(({ statistic }) => "heldBytes" in statistic).length;
  }

  /** Those of other tasks and later passes are taken to be like these, so that one reservation does for the job. */
  note(request: Request, bytes: number): void {
    const earlier = this.#bytes.get(request) ?? 0;
    if (bytes <= earlier) return;
    this.#bytes.set(request, bytes);
    this.#totalBytes += bytes - earlier;
    this.#context.reserve(largeStates((this.#totalBytes / this.#bytes.size) * this.#count));
  }
}

function summaryCollector(
  context: TaskContext,
  request: SummaryRequest,
  states: Map<SummaryRequest, unknown>,
  large: LargeStates,
): Collector {
  const { statistic } = request;
  const { device } = context;
  states.set(request, statistic.empty());
  if (statistic.over === "values") {
    const accumulator = statistic.accumulate?.(device);
    if (accumulator) {
      return {
        ...feeding(context, request, (scope, values) => accumulator.add(scope, values as Weighted<FixedVector>), true),
        finish: async () => void states.set(request, await accumulator.finish()),
      };
    }
    return feeding(
      context,
      request,
      async (scope, values) =>
        void states.set(request, await statistic.add(states.get(request), values, { scope, device })),
    );
  }
  return {
    request,
    feeds: [],
    async add(scope, columns) {
      large.note(request, statistic.heldBytes?.(states.get(request), columns) ?? 0);
      states.set(request, await statistic.add(states.get(request), columns, { scope, device }));
    },
  };
}

function keyedCollector(context: TaskContext, shared: SharedCounts, counters: KeyCounters): Collector {
  const { request } = shared;
  const counter = counters.open(shared);
  if (request.statistic.measures.length === 0) {
    // Where only some ranks are wanted, the host lists values that hardly repeat, which is cheaper than uploading them.
    if (counter.wantsRanks) return feeding(context, request, (scope, keys) => counters.add(counter, scope, keys));
    const folder = context.device.foldKeys(context.arena, request.statistic.keyType, (scope, keys) =>
      counters.add(counter, scope, keys),
    );
    return {
      ...feeding(context, request, (scope, keys) => folder.add(scope, keys), true),
      folder,
    };
  }
  return {
    request,
    statistics: shared.members.length,
    feeds: [],
    async add(scope, [keys, ...measured]) {
      const inputs = measured.map((column) => flatten(scope, column) as FlatVector);
      if (keys.layout === "dictionary" && counters.tryToAddByEntries(counter, scope, keys, inputs)) return;
      await counters.add(counter, scope, { values: flatten(scope, keys) as FlatVector, weights: null }, inputs);
    },
  };
}

const profileCollector = ({ name, slot }: Column, profiler: ColumnProfiler): Collector => ({
  request: { inputs: [slot], label: `The profile of ${quote(name)}` },
  feeds: [],
  profiler,
  add: async (scope, [column], ordinal) => profiler.add(scope, column, ordinal),
});

async function finishCounters(
  context: TaskContext,
  counters: KeyCounters,
  complete: boolean,
  partials: Map<string, PartialStatistic>,
): Promise<void> {
  const unfinished = counters.all.filter(({ hasSpilled }) => !complete || hasSpilled);
  await counters.spill(unfinished);
  for (const counter of counters.all) {
    const { lists, valueCount, missingCount } = counter;
    const members = counter.members.filter(({ request }) => !partials.has(request.id));
    if (members.length > 0 && complete && !counter.hasSpilled && !counter.fitsOneSort())
      await counters.spill([counter]);
    const whole = members.length > 0 && complete && !counter.hasSpilled ? counter.sealWhole() : undefined;
    for (const { request, columns, runs } of members) {
      for (const { object } of [...runs, ...lists.map(({ single }) => single)]) context.keep(object);
      const own = whole && columns.map((at) => whole[at]);
      if (own) partials.set(request.id, { finished: await finishInMemory(context, request, counter, own) });
      else partials.set(request.id, { counted: { runs, lists, valueCount, missingCount } });
    }
    counter.counts[Symbol.dispose]();
  }
}

/** Computes partial statistics over some rows. */
export const scanTask: TaskType<ScanInput, ScanOutput> = {
  kind: "scan",
  holders: ["tables", "counts"],
  async run({ workflow: uri, requests: ids, profiled, slices, complete, runPlan, laneWidth }, context) {
    const workflow = await context.workflow(uri);
    const requests = ids.map((id) => workflow.program.requests.get(id)!);
    const columns = profiled.map(({ input }) => workflow.program.inputs[input]);
    const slots = [...requests.flatMap(({ inputs }) => inputs), ...columns.map(({ slot }) => slot)];
    await using reader = await PipelineReader.open(context, workflow, slots, slices);
    using counters = new KeyCounters(context, context.memory.reserve("counts"), runPlan, rowsOf(slices));
    const states = new Map<SummaryRequest, unknown>();
    const large = new LargeStates(context, workflow.program);
    const tables = shareCounts(requests.filter((request) => request.kind === "keyed"));
    const byFirstMember = new Map<Request, SharedCounts>(tables.map((shared) => [shared.members[0].request, shared]));
    const collectors = requests.flatMap((request) => {
      if (request.kind === "summary") return summaryCollector(context, request, states, large);
      return byFirstMember.has(request) ? keyedCollector(context, byFirstMember.get(request)!, counters) : [];
    });
    using profileScope = context.arena.open("the profile");
    const profilers = profiled.map((plan) => new ColumnProfiler(profileScope, plan));
    collectors.push(...profilers.map((profiler, at) => profileCollector(columns[at], profiler)));
    await collectAll(context, reader, collectors, slices, laneWidth);
    await context.device.confirm?.();
    for (const collector of collectors) await collector.finish?.();
    for (const feed of collectors.flatMap(({ feeds }) => feeds)) feed[Symbol.dispose]();

    const partials = new Map<string, PartialStatistic>(
      [...states].map(([{ id, statistic }, state]) => [id, { summary: statistic.save(state) }]),
    );
    for (const { request, folder } of collectors) {
      const partial = folder && (await finishOnDevice(context, request as KeyedRequest, folder, complete));
      if (partial) partials.set((request as KeyedRequest).id, partial);
    }
    await finishCounters(context, counters, complete, partials);
    return { statistics: ids.map((id) => partials.get(id)!), profiles: profilers.map((profiler) => profiler.finish()) };
  },
};
