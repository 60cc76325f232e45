// Cuts the choosing of rows into tasks, and makes a table of their results.
import { clamp, MiB, packInOrder, sumOf } from "@millrace/core";
import type { Verdict } from "@millrace/ops";
import { type SelectInput, selectTask } from "../exec/output/select-task.ts";
import type { Job } from "../runtime/job.ts";
import type { Tuning } from "../runtime/tuning.ts";
import { SPAN_ROWS, wholeSpans } from "../table/selection-writer.ts";
import {
  type RowSelection,
  type RowSpan,
  type Slice,
  type StoredFile,
  type StoredTable,
  storedRowsOf,
} from "../table/stored-table.ts";

const MOST_TASK_SPANS = 1024;

type Verdicts = readonly (readonly Verdict[])[];

/** The table without the row groups of which no row is wanted. */
export const withoutRuledOut = (table: StoredTable, verdicts: Verdicts): StoredTable => ({
  rowBytes: table.rowBytes,
  files: table.files.map((file, at) => ({
    ...file,
    storedRows: storedRowsOf(file),
    groupRows: file.groupRows.map((rows, group) => (verdicts[at][group] === "none" ? 0 : rows)),
  })),
});

/** The spans of each row group whose rows must be tested, and null for the others. */
function doubtfulSpans({ files }: StoredTable, verdicts: Verdicts, tuning: Tuning): (RowSpan[] | null)[][] {
  return files.map(({ groupRows, selections }, at) =>
    groupRows.map((rows, group) =>
      rows > 0 && verdicts[at][group] === "some" ? [...(selections?.[group] ?? wholeSpans(rows, tuning))] : null,
    ),
  );
}

/** A span to test, and the place for its result. */
interface Test {
  readonly span: RowSpan;
  readonly slice: Slice;
  settle(result: RowSpan): void;
}

function testsOf({ files }: StoredTable, doubtful: readonly (RowSpan[] | null)[][]): Test[] {
  const tests: Test[] = [];
  let ordinal = 0;
  for (const [at, { ref: file, groupRows, selections }] of files.entries()) {
    for (const [group, spans] of doubtful[at].entries()) {
      const selection = selections?.[group] ?? undefined;
      let start = 0;
      for (const [place, span] of spans?.entries() ?? []) {
        // Only this span is read, so the slice need not list the others.
        const slice = { file, group, rows: span.kept, ordinal: ordinal + start };
        const rows = selection ? { ...slice, start: 0, selection: [span] } : { ...slice, start };
        if (span.kept > 0) tests.push({ span, slice: rows, settle: (result) => void spans!.splice(place, 1, result) });
        start += span.kept;
      }
      ordinal += groupRows[group];
    }
  }
  return tests;
}

/** The file with only the rows that these spans keep, in the row groups that have any. */
export function withSelections(file: StoredFile, tested: readonly (RowSelection | null)[]): StoredFile {
  const keptIn = (spans: readonly RowSpan[]) => sumOf(spans, ({ kept }) => kept);
  const selections = tested.map((spans, group) => {
    if (!spans) return file.selections?.[group] ?? null;
    return keptIn(spans) > 0 && spans.some(({ rows, kept }) => kept < rows) ? spans : null;
  });
  return {
    ...file,
    selections,
    groupRows: tested.map((spans, group) => (spans ? keptIn(spans) : file.groupRows[group])),
  };
}

/**
 * The same files, as a table of only the rows that `choice` keeps. Row groups with a verdict are not read. Given
 * `wantedRows`, it stops testing once it has found that many.
 */
export async function selectRows(
  job: Job,
  whole: StoredTable,
  verdicts: Verdicts,
  choice: Omit<SelectInput, "spans">,
  wantedRows?: number,
): Promise<StoredTable> {
  const { parallelism, tuning } = job.capacity;
  const table = withoutRuledOut(whole, verdicts);
  const doubtful = doubtfulSpans(table, verdicts, tuning);
  const tests = testsOf(table, doubtful);
  const testedRows = sumOf(tests, ({ span }) => span.kept);
  const usualRows = wantedRows === undefined ? clamp(testedRows / parallelism / 4, SPAN_ROWS, 64 * MiB) : SPAN_ROWS;
  const taskRows = tuning.taskRows ?? usualRows;
  const tasks = packInOrder(tests, ({ span }) => Math.max(span.rows, taskRows / MOST_TASK_SPANS), taskRows);

  /** Gives the number of rows that it dropped. */
  async function run(task: readonly Test[]): Promise<number> {
    const spans = task.map(({ span, slice }) => ({ span, slice }));
    const rows = sumOf(spans, ({ span }) => span.kept);
    const results = await job.run(selectTask, { ...choice, spans }, rows);
    for (const [at, { settle }] of task.entries()) settle(results[at]);
    return rows - sumOf(results, ({ kept }) => kept);
  }

  if (tasks.length > 0) job.meter.showProgress("choose rows", testedRows);
  if (wantedRows === undefined) await job.all(tasks.map(run));
  else {
    let dropped = 0;
    for (const task of tasks) {
      if (task[0].slice.ordinal - dropped < wantedRows) dropped += (await job.all([run(task)]))[0];
      else for (const { span, settle } of task) settle({ start: span.start, rows: span.rows, kept: 0 });
    }
  }
  return { ...table, files: table.files.map((file, at) => withSelections(file, doubtful[at])) };
}
