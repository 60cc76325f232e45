// Takes a scan's rows to its statistics and profiles, a few columns at a time.

import { locate, packInOrder, type Scope, sumOf, type Vector } from "@millrace/core";
import type { Awaitable, KeyFolder } from "@millrace/kernels";
import { type Request, type Slot, splitIntoLanes } from "@millrace/ops";
import { schemeOf } from "@millrace/storage";
import { isSmall, JOINED_ROWS } from "../../table/joined-batches.ts";
import { cachedFooters } from "../../table/open-files.ts";
import type { Scanner } from "../../table/scanner.ts";
import type { Slice } from "../../table/stored-table.ts";
import type { TaskContext } from "../context.ts";
import type { PipelineBatch } from "../pipeline/batch-computer.ts";
import type { PipelineReader } from "../pipeline/pipeline-reader.ts";
import type { ColumnProfiler } from "../profile/column-profiler.ts";
import type { ValueFeed } from "./value-feed.ts";

/** Takes one request's columns, a batch at a time. */
export interface Collector {
  readonly request: Pick<Request, "inputs" | "label">;
  /** How many it collects for, if several. Progress counts the rows of each. */
  readonly statistics?: number;
  readonly feeds: readonly ValueFeed[];
  readonly profiler?: ColumnProfiler;
  /** `ordinal` is the place in the table of the first input row that they came from. */
  add(scope: Scope, columns: readonly Vector[], ordinal: number): Promise<void>;
  /** Set if it counts keys on the device. */
  readonly folder?: KeyFolder;
  /** Fetches what is still on the device, after the last slice. */
  finish?(): Awaitable<void>;
}

/** The profiler of a column that is read for nothing else. */
const loneProfiler = (collectors: readonly Collector[]) =>
  collectors.length === 1 ? collectors[0].profiler : undefined;

/** Collectors whose columns are read together. */
class Lane {
  readonly #context: TaskContext;
  readonly #reader: PipelineReader;
  readonly #collectors: readonly Collector[];
  readonly #slots: readonly Slot[];
  readonly #feeds: readonly ValueFeed[];
  readonly #statistics: number;
  readonly #alone: ColumnProfiler | undefined;

  constructor(context: TaskContext, reader: PipelineReader, collectors: readonly Collector[]) {
    this.#context = context;
    this.#reader = reader;
    this.#collectors = collectors;
    this.#slots = collectors.flatMap(({ request }) => request.inputs);
    this.#feeds = collectors.flatMap(({ feeds }) => feeds);
    this.#statistics = sumOf(collectors, ({ statistics = 1 }) => statistics);
    this.#alone = loneProfiler(collectors);
  }

  async collect(slices: readonly Slice[]): Promise<void> {
    if (this.#alone?.hasFailed) return;
    try {
      for await (const batch of this.#reader.read(this.#slots, slices)) await this.#add(batch);
    } catch (error) {
      // A column that is read only for its profile must not fail the fit.
      if (!this.#alone) throw error;
      this.#alone.fail(error, this.#context.memory.isFrugal);
    }
    for (const feed of this.#feeds) await feed.flush();
  }

  async #add({ scope, columns, inputRows, ordinal }: PipelineBatch): Promise<void> {
    let first = 0;
    for (const { request, add } of this.#collectors) {
      try {
        await add(scope, columns.slice(first, first + request.inputs.length), ordinal);
      } catch (error) {
        throw locate(error, request.label);
      }
      first += request.inputs.length;
    }
    this.#context.advance(inputRows * this.#statistics);
  }
}

/** Where a turn on a disk ends: with its first file, or with as many small ones after that as make a batch. */
function turnEnd(slices: readonly Slice[], start: number, mostFiles: number): number {
  let [files, { rows }] = [1, slices[start]];
  for (let at = start + 1; at < slices.length; at++) {
    rows += slices[at].rows;
    if (slices[at].file.uri === slices[at - 1].file.uri) continue;
    if (++files > mostFiles || !isSmall(slices[at]) || rows > JOINED_ROWS) return at;
  }
  return slices.length;
}

/** What a lane reads before the next has its turn. In object storage, which is read ahead, that is one slice. */
async function* turnsOf(scanner: Scanner, slices: readonly Slice[]): AsyncGenerator<readonly Slice[]> {
  for (let start = 0; start < slices.length; ) {
    const { file } = slices[start];
    const end = schemeOf(file.uri)
      ? start + 1
      : turnEnd(slices, start, cachedFooters((await scanner.open(file)).footer));
    yield slices.slice(start, end);
    start = end;
  }
}

/** Up to `laneWidth` lanes are joined, since each has a cost for each slice. */
export async function collectAll(
  context: TaskContext,
  reader: PipelineReader,
  collectors: readonly Collector[],
  slices: readonly Slice[],
  laneWidth: number,
): Promise<void> {
  const width = context.memory.isFrugal ? 1 : laneWidth;
  const narrow = splitIntoLanes(collectors, ({ request }) => request.inputs);
  const lanes = packInOrder(narrow, (lane) => (loneProfiler(lane) ? width : 1), width).map(
    (joined) => new Lane(context, reader, joined.flat()),
  );
  for await (const turn of lanes.length > 1 ? turnsOf(context.scanner, slices) : [slices])
    for (const lane of lanes) await lane.collect(turn);
}
