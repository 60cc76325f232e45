// The values of a statistic that wants only some ranks are spilled as they came. Its last task reads them twice: for a
// histogram, and then for the few values that lie near those ranks.
import { type FixedVector, FLOAT64, type FlatVector, quote, sumOf } from "@millrace/core";
import type { Batch } from "@millrace/formats";
import { type BinScale, canonicalKeys, repeat, take } from "@millrace/kernels";
import type { KeyedRequest, KeyedStatistic } from "@millrace/ops";
import { type Run, readRuns, runRows, type SpillContext, SpillWriter } from "../../exchange/runs.ts";
import { Sorter } from "../../exchange/sorter.ts";
import type { TaskContext } from "../context.ts";
import { countLayout } from "./key-counts.ts";
import { countsOf } from "./keyed-result.ts";
import { RankHistogram } from "./rank-histogram.ts";
import type { RankedList } from "./ranked-list.ts";

export interface ListedValues {
  /** Values that each count once. */
  readonly single: Run;
  /** Values with their counts. */
  readonly counted: Run;
  readonly scale: BinScale;
}

/** A list whose values a histogram on this scale would narrow down well. */
export interface NarrowableList {
  readonly list: RankedList;
  readonly scale: BinScale;
}

/** A list with less than this share of the longest's values is too short to tell its rare values from the rest. */
const SHORT_SHARE = 1 / 16;

/** The places among all its values that a statistic wants, if it wants no others. */
export const ranksOf = ({ result }: KeyedStatistic, valueCount: number) =>
  result.kind === "fold" ? result.start(valueCount).ranks : undefined;

/** Among so many values, two ranks are neighbours only if they belong to one quantile. */
export const countQuantiles = (statistic: KeyedStatistic): number =>
  ranksOf(statistic, 2 ** 40)!.filter((rank, at, ranks) => rank - 1 !== ranks[at - 1]).length;

export const valuesName = ({ name }: KeyedRequest): string => `the values of ${quote(name)}`;

export const listedRows = (lists: readonly ListedValues[]): number =>
  sumOf(lists, ({ single, counted }) => runRows([single, counted]));

/** Writes them all to one object. */
export async function writeLists(context: SpillContext, lists: readonly NarrowableList[]): Promise<ListedValues[]> {
  await using writer = await SpillWriter.open(context);
  for (const [at, { list }] of lists.entries()) await list.writeUnsorted(writer, 2 * at);
  const runs = await writer.finish(2 * lists.length);
  return lists.map(({ scale }, at) => ({ single: runs[2 * at], counted: runs[2 * at + 1], scale }));
}

function commonScale(lists: readonly ListedValues[]): BinScale {
  const longest = lists.reduce((most, list) => Math.max(most, listedRows([list])), 0);
  return lists
    .filter((list) => listedRows([list]) >= longest * SHORT_SHARE)
    .map(({ scale }) => scale)
    .reduce((a, b) => ({ low: Math.min(a.low, b.low), high: Math.max(a.high, b.high), bits: a.bits }));
}

/** In order, the values near `ranks` among the lists and any other partial counts, as a fold that has those ranks takes them. */
export async function* countsAround(
  context: TaskContext,
  request: KeyedRequest,
  ranks: readonly number[],
  lists: readonly ListedValues[],
  others: readonly Run[],
): AsyncGenerator<Batch> {
  const { statistic } = request;
  const layout = countLayout(statistic);
  const owner = valuesName(request);
  using held = context.arena.open(owner);
  using scope = held.fork();
  async function* all() {
    const singles = lists.map(({ single }) => single);
    yield* readRuns(context, singles, [statistic.keyType]);
    yield* readRuns(context, [...lists.map(({ counted }) => counted), ...others], layout.types);
  }

  const histogram = new RankHistogram(held, commonScale(lists));
  for await (const { columns } of all()) {
    if (columns[1]) histogram.addCounted(scope, columns[0] as FixedVector, columns[1]);
    else histogram.addWeighted(scope, columns[0] as FixedVector, null);
    scope.reset();
    context.advance(0);
  }
  histogram.choose(held, ranks);

  await using sorter = new Sorter(context, owner, layout, context.memory.grant("sort"));
  for await (const batch of all()) {
    const rows = histogram.wantedRows(scope, batch.columns[0] as FixedVector);
    if (rows.length > 0) {
      const [keys, counts] = batch.columns.map((column) => take(scope, column as FlatVector, rows));
      await sorter.append([canonicalKeys(scope, keys), counts ?? repeat(scope, FLOAT64, 1, rows.length)]);
    }
    scope.reset();
    context.advance(batch.rows);
  }
  for await (const batch of sorter.sorted()) {
    histogram.addPassedOver(scope, batch.columns[0] as FixedVector, countsOf(batch.columns));
    scope.reset();
    yield batch;
  }
}
