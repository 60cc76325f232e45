import { arrayTypeOf, type ColumnSchema, type DataType, type Scope, sumOf, type Vector } from "@millrace/core";
import { nodesBehind, type Program, sourcesBehind } from "@millrace/ops";
import { copyWorkflow } from "../../jobs/derived-sources.ts";
import { outputScan } from "../../plan/stages.ts";
import { writeParts } from "../../plan/transform.ts";
import type { Job } from "../../runtime/job.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import type { TaskContext } from "../../runtime/task.ts";
import { fingerprint } from "../../runtime/version.ts";
import { type Slice, type StoredTable, slicesOf } from "../../table/stored-table.ts";
import { LaneReader } from "../pipeline/lane-reader.ts";
import { lookupBudget, residentBytes } from "../table-cache.ts";

/** A table, and a workflow that tasks can run on any slice of it. */
export interface RowSource {
  readonly workflow: LoadedWorkflow;
  readonly table: StoredTable;
}

/** Some of a source's rows, as a task is told of them. */
export interface SourceRows {
  readonly workflow: string;
  readonly slices: readonly Slice[];
}

const slotsOf = ({ outputs }: Program) => outputs.map(({ slot }) => slot);

function keepsRows(program: Program): boolean {
  const [source] = sourcesBehind(slotsOf(program));
  return program.outputs.every(({ slot }) => slot.rows === source?.outputs[0].rows);
}

/** Whole rows need every table at once, beside a page of every column. */
function tablesFit(program: Program, { capacity }: Job): boolean {
  const tables = nodesBehind(slotsOf(program)).flatMap((node) => (node.kind === "step" && node.lookup) || []);
  return residentBytes(tables) <= Math.min(capacity.arenaBytes / 3, lookupBudget(capacity.arenaBytes, capacity.tuning));
}

/**
 * Transforms into scratch first where that is needed or cheaper. A `numbered` source gives one row for each of
 * its table's, so a task knows each row's position. Otherwise it may drop or repeat rows, and a `partial` one,
 * of which only the start will be read, is never transformed ahead for the sake of speed.
 */
export async function prepareRows(
  job: Job,
  source: RowSource,
  use: "numbered" | "streamed" | "partial",
): Promise<RowSource> {
  const { workflow, table } = source;
  const { program } = workflow;
  const isDirect = keepsRows(program) ? use === "partial" || tablesFit(program, job) : use !== "numbered";
  if (isDirect) return outputScan(job, workflow, table);
  const folder = `${job.scratch.folder}/spill/${fingerprint([workflow.definition, table.files])}`;
  const files = await writeParts(job, workflow, table, folder, "snappy");
  return { workflow: copyWorkflow({ schema: program.outputSchema }), table: { files, rowBytes: table.rowBytes } };
}

function typeBytes(type: DataType, items: number): number {
  if (type.kind === "struct") return sumOf(type.fields, (field) => typeBytes(field.type, items));
  if (type.kind === "list") return 4 + (type.size ?? items) * typeBytes(type.element, 8);
  return arrayTypeOf(type)?.BYTES_PER_ELEMENT ?? 24;
}

/** A guess at the bytes of an output row in memory. It sizes tasks, and nothing fails if it is wrong. */
export function guessRowBytes({ workflow, table }: RowSource): number {
  const columnBytes = ({ name, type, properties }: ColumnSchema) =>
    Math.max(typeBytes(type, Math.min(properties.value_count?.max ?? 8, 64)), table.rowBytes.get(name) ?? 0);
  return sumOf(workflow.program.outputSchema, columnBytes);
}

/** Hands out a table's rows in order, any number at a time. */
export class SliceCursor {
  #slices: Slice[];
  #next = 0;

  /** It covers the whole table, or `rows` rows from `start`. */
  constructor(table: StoredTable, start = 0, rows = Number.POSITIVE_INFINITY) {
    this.#slices = slicesOf(table);
    this.take(start);
    this.#slices = this.take(rows);
    this.#next = 0;
  }

  /** If `roughly`, it stops early at the end of a row group, or takes a little more to reach one. */
  take(rows: number, roughly = false): Slice[] {
    const taken: Slice[] = [];
    for (let left = rows; left > (roughly ? rows / 2 : 0) && this.#next < this.#slices.length; ) {
      const slice = this.#slices[this.#next];
      const count = slice.rows <= left * (roughly ? 1.25 : 1) ? slice.rows : left;
      taken.push({ ...slice, rows: count });
      const { start, ordinal } = slice;
      if (count === slice.rows) this.#next++;
      else
        this.#slices[this.#next] = {
          ...slice,
          start: start + count,
          ordinal: ordinal + count,
          rows: slice.rows - count,
        };
      left -= count;
    }
    return taken;
  }
}

export interface SourceBatch {
  /** The position in the table of the first row that it came from. */
  readonly ordinal: number;
  readonly columns: readonly Vector[];
  /** Freed with the batch. */
  readonly scope: Scope;
}

/** The workflow's outputs over consecutive slices. */
export async function* readRows(context: TaskContext, rows: SourceRows): AsyncGenerator<SourceBatch> {
  const { slices } = rows;
  if (slices.length === 0) return;
  const workflow = await context.workflow(rows.workflow);
  const slots = slotsOf(workflow.program);
  const budget = lookupBudget(context.arena.capacity, context.tuning);
  await using reader = await LaneReader.open(context, workflow, slots, slices, budget);
  let { ordinal } = slices[0];
  for await (const { inputRows, columns, scope } of reader.read(slots, slices)) {
    if (columns[0].length > 0) yield { ordinal, columns, scope };
    ordinal += inputRows;
    context.advance(inputRows);
  }
}
