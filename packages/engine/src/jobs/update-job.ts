import { sumOf, throwIfAborted } from "@millrace/core";
import {
  type FittedState,
  type KeyedState,
  type Program,
  type Request,
  type SummaryState,
  unbound,
} from "@millrace/ops";
import { recordInputs, stageInput, type TracedTable } from "../plan/fit-rows.ts";
import { mergeStatistics } from "../plan/merge-statistics.ts";
import { Stages } from "../plan/stages.ts";
import { type Merged, withStatistics } from "../plan/with-statistics.ts";
import { Job, type JobOptions, type Runtime } from "../runtime/job.ts";
import { type LoadedWorkflow, redefine } from "../runtime/loaded-workflow.ts";
import { emptyReport, type Report } from "../runtime/report.ts";
import type { Scratch } from "../runtime/scratch.ts";
import { sizeOf, tableUris } from "../table/job-size.ts";
import { tableRows } from "../table/stored-table.ts";
import type { TableSource } from "../table/table-source.ts";
import { bindInput } from "./bind-input.ts";
import { skipFitted } from "./new-files.ts";
import { allCountsOf, chooseRequests, compareOutputs, independentRequests, warningAbout } from "./plan-update.ts";
import { extendLineage } from "./saved/lineage.ts";
import type { FittedWorkflow, UpdatePart } from "./saved/saved-workflow.ts";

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
  if (request.kind === "keyed") return true;
  const [was, is] = [before, after].map((state) => JSON.stringify(state));
  return was !== is;
}

/** Vocabularies that may take in a value whose earlier occurrences nobody counted. */
function forgetful({ definition }: LoadedWorkflow, requests: readonly Request[]): Request[] {
  return requests.filter((request) => {
    const { leftOutCount } = definition.fitted[request.id] as Partial<KeyedState>;
    return leftOutCount && !allCountsOf(request, requests);
  });
}

/** Merges in passes. A statistic waits for those before it, and is merged only if they turn out not to change. */
async function mergeInPasses(job: Job, start: LoadedWorkflow, chosen: readonly Request[], stages: Stages) {
  let workflow = start;
  let pending = chosen.map(({ id }) => id);
  const changed: string[] = [];
  const restarted: Request[] = [];
  for (let pass = 1; pending.length > 0; pass++) {
    const requests = independentRequests(workflow, pending, changed);
    if (requests.length === 0) break;
    const merged: Merged[] = [];
    for (const origin of new Set(requests.map(({ inputs }) => inputs[0].rows.origin))) {
      const alike = requests.filter(({ inputs }) => inputs[0].rows.origin === origin);
      const scan = await stages.scanFor(
        workflow,
        alike.flatMap(({ inputs }) => inputs),
      );
      job.beginStage(pass === 1 ? "update" : `update, pass ${pass}`, scan.table);
      merged.push(...(await mergeStatistics(job, scan.workflow, alike, scan.table)));
    }
    const { definition, program } = workflow;
    changed.push(
      ...merged.flatMap(({ id, state }) =>
        changesOutput(program.requests.get(id)!, definition.fitted[id], state) ? id : [],
      ),
    );
    restarted.push(...forgetful(workflow, requests));
    const done = new Set(merged.map(({ id }) => id));
    pending = pending.filter((id) => !done.has(id));
    workflow = withStatistics(workflow, merged);
  }
  const warnings = [
    ...warningAbout(
      restarted,
      "values that were left out before are counted from zero. Fit with keepCounts to keep their counts.",
    ),
    ...warningAbout(
      chosen.filter(({ id }) => pending.includes(id)),
      "left as it was, since a statistic before it changed. Fit again to renew it.",
    ),
  ];
  const hasNewIds = chosen.some((request) => isVocabulary(request) && changed.includes(request.id));
  return { workflow: hasNewIds ? extendLineage(workflow) : workflow, warnings };
}

/** TargetEncoding's folds follow from a row's place among all the fit's rows, and new rows come after the old. */
function continueFolds({ definition, program }: LoadedWorkflow, table: TracedTable) {
  if (!program.usesPositions) return { fitRows: undefined, records: [] };
  const [[id, added]] = Object.entries(recordInputs(table));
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
  const { input, warnings: skipped } = skipFitted(given.readAs?.(old.definition.input) ?? given, old.fit.inputs, only);
  if (!input) {
    const report = {
      ...emptyReport(),
      peakMemoryBytes: process.resourceUsage().maxRSS * 1024,
      warnings: skipped,
      cardinalities: cardinalities(old.program, old.program),
    };
    return { workflow: old, report };
  }
  const start = bindInput(old, input, requests);
  const identity = ["update", start.definition, input.identity, only];
  return Job.run(
    runtime,
    identity,
    sizeOf(input, [runtime.settings.scratch, ...tableUris(old)]),
    options,
    async (job) => {
      const table = await stageInput(job, input);
      const folds = continueFolds(start, table);
      const merged = await mergeInPasses(job, start, requests, new Stages(job, table, { fitRows: folds.fitRows }));
      const { warnings } = merged;
      const updated = only === "vocabularies" ? merged.workflow : withStatistics(merged.workflow, folds.records);
      const workflow = redefine(updated, { input: unbound(updated.definition.input) });
      const retyped = compareOutputs(old.program, workflow.program);
      await job.store.removeFolder(`${job.scratch.folder}/spill`);
      throwIfAborted(job.signal);
      const rows = tableRows(table);
      const fitRows = old.fit.rows + (only === "vocabularies" ? 0 : rows);
      const inputs = [...old.fit.inputs, ...input.files.map((file) => ({ ...file, ...(only && { only }) }))];
      const all = [
        ...input.warnings,
        ...skipped,
        ...unmergeable,
        ...warnings,
        ...retyped,
        ...workflow.program.warnings,
      ];
      return {
        workflow: { ...workflow, fit: { ...old.fit, rows: fitRows, inputs } },
        report: { ...job.report(rows, all), cardinalities: cardinalities(old.program, workflow.program) },
        scratch: job.holdScratch(),
      };
    },
  );
}
