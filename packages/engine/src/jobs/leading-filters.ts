// A Filter that the whole workflow begins with skips files and row groups, as a condition on the input does.
import { MillraceError } from "@millrace/core";
import { type OperatorSpec, Predicate, type WorkflowSpec } from "@millrace/ops";
import type { Layout } from "../plan/stages/layout.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import { type StoredTable, tableRows } from "../table/stored-table.ts";
import { knownRows, type TableSource } from "../table/table-source.ts";
import { prunedInput } from "./chosen-rows.ts";

function conditionsAtStart(steps: readonly OperatorSpec[] = []): string[] {
  const end = steps.findIndex(({ op }) => op !== "Filter");
  return steps.slice(0, end < 0 ? steps.length : end).map(({ where }) => String(where));
}

/** The conditions that every row meets before anything else is done with it. */
function leadingConditions({ before = [], branches }: WorkflowSpec): string[] {
  if (before.length > 0) return conditionsAtStart(before);
  const [first = [], ...others] = branches.filter(({ from }) => !from).map(({ ops }) => conditionsAtStart(ops));
  return first.filter((condition) => others.every((other) => other.includes(condition)));
}

/** Undefined unless the workflow reads the condition's columns as they are stored. */
function predicateOf(condition: string, { definition }: LoadedWorkflow, input: TableSource): Predicate | undefined {
  try {
    const predicate = new Predicate(condition, input.schema);
    const isAsStored = (name: string) => definition.input.some((column) => column.name === name && !column.binding);
    return predicate.columns.every(isAsStored) ? predicate : undefined;
  } catch (error) {
    if (error instanceof MillraceError) return undefined;
    throw error;
  }
}

/** Whether the place of an output row is drawn from its place in the input, which skipping would change. */
export const drawsByPlace = ({ shuffle, files, split, shard }: Layout & { readonly shard?: unknown }): boolean =>
  [shuffle, files, split, shard].some((option) => option !== undefined);

/**
 * Whether `table`, which was read from `skipping`, is known to have all the input's rows. If it does not, its profile
 * would be of whichever row groups were left, and later data could not be compared with that.
 */
export const skippedNothing = (input: TableSource, skipping: TableSource, table: StoredTable | undefined): boolean =>
  skipping === input || (table !== undefined && tableRows(table) === knownRows(input));

/** The input without what the workflow's first steps would drop anyway. */
export function skippingFiltered(workflow: LoadedWorkflow, input: TableSource): TableSource {
  const { table, survey } = input.chosen?.whole ?? input;
  // Folds and samples go by a row's place too.
  if (!(table || survey) || workflow.program.usesPositions) return input;
  const predicates = leadingConditions(workflow.definition.spec).flatMap(
    (text) => predicateOf(text, workflow, input) ?? [],
  );
  return predicates.reduce(prunedInput, input);
}
