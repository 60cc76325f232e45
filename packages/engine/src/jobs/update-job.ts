import { sumOf, throwIfAborted } from "@millrace/core";
import {
  bindingWarnings,
  type FittedState,
  fittedColumns,
  type KeyedState,
  type Program,
  type Request,
  type SummaryState,
  sourcesBehind,
  unbound,
} from "@millrace/ops";
import { extendProfile } from "../exec/profile/column-profile.ts";
import { recordInputs } from "../plan/fit-rows.ts";
import { Scheduler } from "../plan/scheduler.ts";
import type { ProfileRequest } from "../plan/stages/profile-request.ts";
import { profileThatFits } from "../plan/stages/profiling.ts";
import { allCountsOf } from "../plan/stages/statistics.ts";
import { Job, type JobOptions, type Runtime } from "../runtime/job.ts";
import { type LoadedWorkflow, redefine, withStatistics } from "../runtime/loaded-workflow.ts";
import { peakResidentBytes } from "../runtime/peak-memory.ts";
import { emptyReport, type Report } from "../runtime/report.ts";
import type { Scratch } from "../runtime/scratch.ts";
import { sizeOf } from "../table/job-size.ts";
import { withSample } from "../table/row-samples.ts";
import { type StoredTable, tableRows } from "../table/stored-table.ts";
import { knownRows, type TableSource } from "../table/table-source.ts";
import { bindInput } from "./bind-input.ts";
import { skippedNothing, skippingFiltered } from "./leading-filters.ts";
import { appendedRows, fitInputsOf, skipFitted } from "./new-files.ts";
import { runFit } from "./run-plan.ts";
import { extendLineage } from "./saved/lineage.ts";
import type { FittedWorkflow, UpdatePart } from "./saved/saved-workflow.ts";
import { awaitedRequests, chooseRequests, compareOutputs, warningAbout } from "./update-rules.ts";

export interface UpdateOptions extends JobOptions {
  /** Updates only the vocabularies, or only everything else. */
  readonly only?: UpdatePart;
}

export interface UpdateReport extends Report {
  /** For each output that holds ids, the rows that its embedding table needed, and needs now. */
  readonly cardinalities: Readonly<Record<string, { readonly before: number; readonly after: number }>>;
}

export interface UpdateResult {
  readonly workflow: FittedWorkflow;
  readonly report: UpdateReport;
  /** Holds the new tables. */
  readonly scratch?: Scratch;
}

function cardinalities(old: Program, updated: Program): UpdateReport["cardinalities"] {
  const sizes = new Map(old.outputs.map(({ name, properties }) => [name, properties.embedding_sizes?.cardinality]));
  return Object.fromEntries(
    updated.outputs.flatMap(({ name, properties: { embedding_sizes: size } }) =>
      size ? [[name, { before: sizes.get(name)!, after: size.cardinality }]] : [],
    ),
  );
}

const isVocabulary = (request: Request) => request.kind === "keyed" && request.statistic.result.kind === "ranked";

/** Whether the operator now computes something else. A vocabulary's counts alone make no difference. */
function changesOutput(request: Request, before: FittedState, after: FittedState): boolean {
  if (isVocabulary(request)) return (before as KeyedState).table!.rows !== (after as KeyedState).table!.rows;
  if (request.kind === "keyed" && request.statistic.result.kind === "table") return true;
  const [was, is] = [before, after].map((state) => JSON.stringify("summary" in state ? state : state.folded));
  return was !== is;
}

/** Vocabularies that may take in a value whose earlier occurrences nobody counted. */
function forgetful({ definition }: LoadedWorkflow, requests: readonly Request[]): Request[] {
  return requests.filter((request) => {
    const { leftOutCount } = definition.fitted[request.id] as Partial<KeyedState>;
    return leftOutCount && !allCountsOf(request, requests);
  });
}

/** The columns that the saved profile has, and that the workflow still reads. It holds the rows that the statistics do. */
function profileToExtend({ program, fit: { profile } }: FittedWorkflow, only?: UpdatePart): ProfileRequest | undefined {
  if (!profile || only === "vocabularies") return undefined;
  const names = new Set(profile.columns.map(({ name }) => name));
  const read = sourcesBehind(program.outputs.map(({ slot }) => slot));
  return {
    detail: profile.detail,
    inputs: read.filter(({ name }) => names.has(name)).map(({ id }) => id),
    takesAll: true,
  };
}

/** Merges in passes. A statistic waits for those before it, and is merged only if they turn out not to change. */
async function mergeInPasses(
  scheduler: Scheduler,
  start: LoadedWorkflow,
  chosen: readonly Request[],
  profile: () => ProfileRequest | undefined,
) {
  const { program, definition } = start;
  const pending = new Set(chosen.map(({ id }) => id));
  const changed = new Set<string>();
  let requests: Request[] | undefined;
  const workflow = await runFit(scheduler, start, (current, latest) => {
    for (const { id, state } of latest) {
      pending.delete(id);
      if (changesOutput(program.requests.get(id)!, definition.fitted[id], state)) changed.add(id);
    }
    if (!requests || latest.length > 0) requests = awaitedRequests(current, [...pending], [...changed]);
    return { verb: "update", requests, stores: [], profile: profile() };
  });
  const restarted = forgetful(
    start,
    chosen.filter(({ id }) => !pending.has(id)),
  );
  const warnings = [
    ...warningAbout(
      restarted,
      "values that were left out before are counted from zero. Fit with keepCounts to keep their counts.",
    ),
    ...warningAbout(
      chosen.filter(({ id }) => pending.has(id)),
      "left as it was, since a statistic before it changed. Fit again to renew it.",
    ),
  ];
  const hasNewIds = chosen.some((request) => isVocabulary(request) && changed.has(request.id));
  return { workflow: hasNewIds ? extendLineage(workflow) : workflow, warnings };
}

/** TargetEncoding's folds follow from a row's place among all the fit's rows, and new rows come after the old. */
function continueFolds({ definition, program }: LoadedWorkflow, input: TableSource, table: StoredTable) {
  if (!program.usesPositions) return { fitRows: [], records: [] };
  const [[id, added]] = Object.entries(recordInputs(input, table));
  const filesIn = (state: FittedState) => (state as SummaryState).summary as readonly { rows: number }[];
  const earlier = filesIn(definition.fitted[id]);
  return {
    fitRows: [{ start: 0, rows: tableRows(table), fitStart: sumOf(earlier, ({ rows }) => rows) }],
    records: [{ id, state: { summary: [...earlier, ...filesIn(added)] } }],
  };
}

/** Adds new rows to a fitted workflow, reading only them and its own tables. */
export async function updateWorkflow(
  runtime: Runtime,
  old: FittedWorkflow,
  given: TableSource,
  { only, ...options }: UpdateOptions,
): Promise<UpdateResult> {
  throwIfAborted(options.signal);
  const { requests, warnings: unmergeable } = chooseRequests(old, only);
  const read = given.readAs?.(fittedColumns(old)) ?? given;
  const { input, warnings: skipped } = await (read.snapshot ? appendedRows : skipFitted)(read, old.fit.inputs, only);
  if (!input) {
    const report = {
      ...emptyReport(),
      peakMemoryBytes: peakResidentBytes(),
      warnings: skipped,
      cardinalities: cardinalities(old.program, old.program),
    };
    return { workflow: old, report };
  }
  const start = bindInput(old, input, requests);
  const identity = ["update", start.definition, input.identity, only];
  const size = sizeOf(input, start, [runtime.settings.scratch]);
  const wanted = profileThatFits(
    start.program,
    profileToExtend(old, only),
    runtime.settings.memoryBytes,
    size.reservations,
  );
  return Job.run(runtime, identity, { ...size, reservations: wanted.reservations }, options, async (job) => {
    const placeRows = async (table: StoredTable) => continueFolds(start, input, table).fitRows;
    const { table, added, ...merged } = await job.repairing(async () => {
      const skipping = skippingFiltered(start, input);
      const scheduler = new Scheduler(job, { input: skipping, placeRows });
      const profile = () => (skippedNothing(input, skipping, scheduler.inputTable) ? wanted.request : undefined);
      const passes = await mergeInPasses(scheduler, start, requests, profile);
      return { ...passes, table: scheduler.inputTable, added: scheduler.profile };
    });
    const folds = continueFolds(
      start,
      input,
      start.program.usesPositions ? await withSample(job.store, input, table) : table,
    );
    const { warnings } = merged;
    const updated = only === "vocabularies" ? merged.workflow : withStatistics(merged.workflow, folds.records);
    const workflow = redefine(updated, { input: unbound(updated.definition.input) });
    const retyped = compareOutputs(old.program, workflow.program);
    await job.store.removeFolder(`${job.scratch.folder}/spill`);
    throwIfAborted(job.signal);
    const rows = knownRows(input) ?? tableRows(table);
    const fitRows = old.fit.rows + (only === "vocabularies" ? 0 : rows);
    const inputs = [...old.fit.inputs, ...fitInputsOf(input).map((file) => ({ ...file, ...(only && { only }) }))];
    const profile = added ? extendProfile(old.fit.profile!, added) : old.fit.profile;
    const all = [
      ...input.warnings,
      ...bindingWarnings(start.definition.input),
      ...skipped,
      ...unmergeable,
      ...wanted.warnings,
      ...warnings,
      ...retyped,
      ...workflow.program.warnings,
    ];
    return {
      workflow: { ...workflow, fit: { ...old.fit, rows: fitRows, inputs, profile } },
      report: { ...job.meter.report(rows, all), cardinalities: cardinalities(old.program, workflow.program) },
      scratch: job.holdScratch(),
    };
  });
}
