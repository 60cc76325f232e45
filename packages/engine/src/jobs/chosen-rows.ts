// Sources that have some of another's rows. They are read where they lie: see `selectRows`.
import { located, MillraceError, quote, sumOf } from "@millrace/core";
import {
  basicOperators,
  type InputColumn,
  outputSlots,
  Predicate,
  pathsRead,
  refuseConflict,
  type Verdict,
} from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";
import type { SplitRule } from "../exec/output/arrangement.ts";
import { selectRows, withoutRuledOut } from "../plan/select-rows.ts";
import { checkLayout, type InputSplit } from "../plan/stages/layout.ts";
import type { Job } from "../runtime/job.ts";
import { copyWorkflow, type LoadedWorkflow, loadWorkflow } from "../runtime/loaded-workflow.ts";
import { fingerprint } from "../runtime/version.ts";
import { judgeRowGroups } from "../table/pruning.ts";
import { type StoredTable, tableRows } from "../table/stored-table.ts";
import type { Pruning, TableSource } from "../table/table-source.ts";

/** The members that any choice of rows has. `again` makes the same choice of another input. */
function someRowsOf(
  input: TableSource,
  choice: unknown,
  again: (other: TableSource) => TableSource,
  own: Pick<TableSource, "conversion" | "materialize" | "only" | "prune" | "appendedSince"> & {
    pruning(store: ObjectStore): Promise<Pruning>;
  },
): TableSource {
  const { schema, files, fits, snapshot, chosen, counterexample, readAs, withEnclosingPartitions } = input;
  const { pruning, ...members } = own;
  return {
    ...members,
    schema,
    files,
    fits,
    snapshot,
    counterexample,
    identity: fingerprint([input.identity, choice]),
    chosen: { whole: chosen?.whole ?? input, prune: pruning },
    choice: fingerprint([input.choice, choice]),
    // Parsing text adds to them.
    get warnings() {
      return input.warnings;
    },
    withEnclosingPartitions: withEnclosingPartitions && (() => again(withEnclosingPartitions())),
    readAs: readAs && ((fitted) => again(readAs(fitted))),
  };
}

export const pruningOf = async (store: ObjectStore, { chosen, table, survey }: TableSource): Promise<Pruning> =>
  chosen?.prune(store) ?? { skippedFiles: 0, skippedRowGroups: 0, table: table ?? (await survey?.()) };

const conversionOf = ({ conversion }: TableSource, own: string) =>
  !conversion || conversion.endsWith(own) ? (conversion ?? own) : `${conversion}, ${own}`;

const share = (job: Job, { definition, tables }: LoadedWorkflow) => job.share({ definition, tables });

function columnsNamed({ schema }: TableSource, names: readonly string[]): InputColumn[] {
  const columns = [...new Set(names)].map((name) => schema.find((column) => column.name === name)!);
  for (const column of columns) refuseConflict(column);
  return columns;
}

/** The workflow whose one output is the condition. */
function testOf(input: TableSource, { text, columns }: Predicate): LoadedWorkflow {
  const read = columnsNamed(input, columns.length > 0 ? columns : [input.schema[0].name]);
  const branch = { columns: read.map(({ name }) => name), ops: [{ op: "Derive", expr: text, name: "where" }] };
  const test = loadWorkflow(
    { definition: { spec: { branches: [branch] }, input: read, fitted: {} }, tables: {} },
    basicOperators,
  );
  for (const [{ id }, paths] of pathsRead(outputSlots(test.program))) refuseConflict(read[id], paths);
  return test;
}

const groupsWithRows = (table: StoredTable | undefined) =>
  sumOf(table?.files ?? [], ({ groupRows }) => groupRows.filter((rows) => rows > 0).length);

/** One partition's folder, opened alone, has the partition's column if the condition cannot do without it. */
function checkCondition(input: TableSource, condition: string, option: string): [TableSource, Predicate] {
  try {
    return [input, located(option, () => new Predicate(condition, input.schema))];
  } catch (error) {
    if (!input.withEnclosingPartitions || !(error instanceof MillraceError)) throw error;
    return checkCondition(input.withEnclosingPartitions(), condition, option);
  }
}

/** Leaves out the files that a predicate rules out. `finish` is given the rest, with a verdict on each row group. */
function judgedInput(
  input: TableSource,
  predicate: Predicate,
  again: (other: TableSource) => TableSource,
  conversion: string | undefined,
  finish: (job: Job, table: StoredTable, verdicts: Verdict[][], wantedRows?: number) => Promise<StoredTable>,
): TableSource {
  const { only, prune, appendedSince, schema } = input;
  const candidates = async () => prune?.(predicate) ?? input;
  return someRowsOf(input, predicate.text, again, {
    conversion,
    only: only && ((keep) => again(only(keep))),
    prune: prune && ((other) => prune(other).then(again)),
    appendedSince: appendedSince && ((version, refuse) => appendedSince(version, refuse).then(again)),
    async pruning(store) {
      const source = await candidates();
      const { table: left, ...earlier } = await pruningOf(store, source);
      const table = left && withoutRuledOut(left, await judgeRowGroups(store, left, schema, predicate));
      const whole = (input.chosen?.whole ?? input).table;
      // The footers of a table's skipped files are not read, so their row groups are not counted.
      const before = whole ? groupsWithRows(whole) : earlier.skippedRowGroups + groupsWithRows(left);
      return {
        skippedFiles: earlier.skippedFiles + input.files.length - source.files.length,
        skippedRowGroups: before - groupsWithRows(table),
        table,
      };
    },
    async materialize(job, wantedRows) {
      const source = await candidates();
      if (source.files.length === 0 && input.files.length > 0) return { files: [], rowBytes: new Map() };
      const table = await source.materialize(job);
      return finish(job, table, await judgeRowGroups(job.store, table, schema, predicate), wantedRows);
    },
  });
}

/** The rows for which an SQL condition is true. `option` names the condition in errors. */
export function filteredInput(given: TableSource, condition: string, option: string): TableSource {
  const [input, predicate] = checkCondition(given, condition, option);
  const test = testOf(input, predicate);
  const again = (other: TableSource) => filteredInput(other, condition, option);
  return judgedInput(
    input,
    predicate,
    again,
    conversionOf(input, "choose rows"),
    async (job, table, verdicts, wantedRows) =>
      selectRows(job, table, verdicts, { workflow: await share(job, test) }, wantedRows),
  );
}

/** At least the rows for which the predicate is true: it only passes over whole files and row groups. */
export function prunedInput(input: TableSource, predicate: Predicate): TableSource {
  const again = (other: TableSource) => prunedInput(other, predicate);
  return judgedInput(input, predicate, again, input.conversion, async (_, table, verdicts) =>
    withoutRuledOut(table, verdicts),
  );
}

/** One part of a random split, with the same rows as that part's folder would have. */
function drawnInput(input: TableSource, rule: SplitRule, part: number): TableSource {
  checkLayout(input.schema, { split: rule });
  return someRowsOf(input, [rule, part], (other) => drawnInput(other, rule, part), {
    conversion: conversionOf(input, "split"),
    pruning: (store) => pruningOf(store, input),
    async materialize(job, wantedRows) {
      const keys = columnsNamed(input, rule.by);
      const table = await input.materialize(job);
      const draw = { split: { ...rule, columns: [...keys.keys()] }, totalRows: tableRows(table), part };
      const workflow = keys.length > 0 ? await share(job, copyWorkflow({ schema: keys })) : undefined;
      const verdicts = table.files.map(({ groupRows }) => groupRows.map(() => "some" as const));
      return selectRows(job, table, verdicts, { workflow, draw }, wantedRows);
    },
  });
}

/** A row belongs to the first part whose condition is true. Line ends close any comment within one. */
export function partCondition(conditions: readonly (readonly [string, string])[], part: number): string {
  const earlier = conditions.slice(0, part).map(([, condition]) => `(${condition}\n) IS NOT TRUE`);
  return part === 0 ? conditions[0][1] : [...earlier, `(${conditions[part][1]}\n)`].join(" AND ");
}

/** One of the parts of an input. */
export function splitInput(input: TableSource, split: InputSplit, part: number): TableSource {
  if (!("conditions" in split)) return drawnInput(input, split, part);
  const option = (at: number) => `The condition of the split ${quote(split.conditions[at][0])}`;
  // Each is checked by itself, so that an error points into the text as it was written.
  const checked = split.conditions.reduce((source, [, text], at) => checkCondition(source, text, option(at))[0], input);
  return filteredInput(checked, partCondition(split.conditions, part), option(part));
}
