import { type Schema, typeName } from "@millrace/core";
import { type LoadedWorkflow, MemoryBudget, type Runtime } from "@millrace/engine";
import { createArena } from "@millrace/kernels";
import { outputSlots, sourcesBehind } from "@millrace/ops";
import { diffIds, type IdDiff } from "./diff-ids.ts";
import { diffStatistics, type StatisticDiff } from "./diff-statistics.ts";
import { pairs } from "./pairs.ts";

export type { IdChange } from "./compare-vocabularies.ts";
export type { IdDiff, StatisticDiff };

export interface ColumnDiff {
  readonly column: string;
  /** Its type, tags and sizes. Absent if that workflow does not have it. */
  readonly before?: string;
  readonly after?: string;
}

export interface WorkflowDiff {
  /** False if an id moved or went, so that a model trained with the first workflow would misread the second's. */
  readonly keepsIds: boolean;
  readonly ids: readonly IdDiff[];
  readonly statistics: readonly StatisticDiff[];
  readonly inputs: readonly ColumnDiff[];
  readonly outputs: readonly ColumnDiff[];
  /** Whether the outputs that both have come in another order. */
  readonly reordered: boolean;
  readonly specChanged: boolean;
}

function describe({ type, tags, properties: { domain, embedding_sizes: size, value_count: count } }: Schema[number]) {
  return [
    typeName(type),
    ...tags.toSorted(),
    ...(domain ? [`values ${domain.min} to ${domain.max}`] : []),
    ...(size ? [`embedding ${size.cardinality} x ${size.dimension}`] : []),
    ...(count ? [`lengths ${count.min} to ${count.max}`] : []),
  ].join(", ");
}

function diffColumns(before: Schema, after: Schema): ColumnDiff[] {
  const described = (schema: Schema) => new Map(schema.map((column) => [column.name, describe(column)]));
  return pairs(described(before), described(after)).flatMap(([column, was, is]) =>
    was === is ? [] : { column, before: was, after: is },
  );
}

/** Only those that it reads. */
function inputsOf({ program, definition }: LoadedWorkflow): Schema {
  const read = new Set(sourcesBehind(outputSlots(program)).map(({ name }) => name));
  return definition.input.filter(({ name }) => read.has(name));
}

function sharedNames(schema: Schema, other: Schema): string {
  const names = new Set(other.map(({ name }) => name));
  return JSON.stringify(schema.map(({ name }) => name).filter((name) => names.has(name)));
}

/** The order of an object's keys means nothing, and neither does an empty list. */
const canonical = (value: unknown): string =>
  JSON.stringify(value, (_key, item: unknown) => {
    if (Array.isArray(item)) return item.length > 0 ? item : undefined;
    return item instanceof Object
      ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)))
      : item;
  });

/** What changes for a model when one fitted workflow takes the place of another. It stays within the memory limit. */
export async function diffWorkflows(
  { store, settings }: Runtime,
  before: LoadedWorkflow,
  after: LoadedWorkflow,
): Promise<WorkflowDiff> {
  const arena = createArena(new MemoryBudget(settings.memoryBytes).arenaBytes(1));
  const ids = await diffIds({ store, arena }, before, after);
  const [was, is] = [before.program.outputSchema, after.program.outputSchema];
  return {
    keepsIds: ids.every(({ moved, removed }) => moved.count + removed.count === 0),
    ids,
    statistics: diffStatistics(before, after),
    inputs: diffColumns(inputsOf(before), inputsOf(after)),
    outputs: diffColumns(was, is),
    reordered: sharedNames(was, is) !== sharedNames(is, was),
    specChanged: canonical(before.definition.spec) !== canonical(after.definition.spec),
  };
}
