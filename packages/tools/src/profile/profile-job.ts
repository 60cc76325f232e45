import { KiB } from "@millrace/core";
import {
  bindInput,
  type ColumnProfile,
  inputsToProfile,
  Job,
  type JobOptions,
  type LoadedWorkflow,
  type ProfileRequest,
  profileReservations,
  type Report,
  type Reservation,
  type Runtime,
  readFor,
  redefine,
  runFit,
  Scheduler,
  sizeOf,
  type TableSource,
  tableRows,
  unfittedOf,
} from "@millrace/engine";
import { type Moments, moments, type Slot, type SummaryState } from "@millrace/ops";
import { countedRanks, type IdUsage, mergeUsage } from "./id-usage.ts";
import { addressOf, probe, withProbe } from "./probe.ts";
import { subjectsOf } from "./subjects.ts";

export interface Measurement {
  /** For an input. The others are for a fitted mean, and for a vocabulary. */
  readonly column?: ColumnProfile;
  readonly moments?: Moments;
  readonly ids?: IdUsage;
}

export interface Profile {
  /** One for each of the workflow's `subjectsOf`. */
  readonly measurements: readonly Measurement[];
  readonly rows: number;
}

/** The histograms of two datasets, and the workflow without its probes, stay until the report is written. */
const SUBJECT_BYTES = { process: 10 * KiB, thread: 2 * KiB };

const reportReservation = (subjects: number): Reservation => ({
  owner: "the report",
  processBytes: subjects * SUBJECT_BYTES.process,
  threadBytes: subjects * SUBJECT_BYTES.thread,
});

/** The inputs are profiled as in a fit, but from all their rows. */
function profileOfInputs(workflow: LoadedWorkflow, baseline: Profile | undefined): ProfileRequest {
  const known = subjectsOf(workflow).flatMap(({ slots }, at) => {
    const values = baseline?.measurements[at].column?.top?.values;
    return values ? [[slots[0].node.id, values.map(([hash]) => hash)] as const] : [];
  });
  return {
    detail: "all-columns",
    inputs: inputsToProfile(workflow.program),
    isExact: true,
    known: Object.fromEntries(known),
  };
}

/**
 * Measures a dataset as it passes through a fitted workflow. To the engine this is one more pass of a fit. Given a
 * `baseline`, it counts the top values of that, and not its own.
 */
export function profileDataset(
  runtime: Runtime,
  workflow: LoadedWorkflow,
  given: TableSource,
  baseline: Profile | undefined,
  options: JobOptions,
): Promise<Profile & { readonly report: Report }> {
  const input = readFor(workflow, given);
  const bound = bindInput(workflow, input);
  const subjects = subjectsOf(bound);
  const { spec } = bound.definition;
  const earlier = spec.after ?? [];
  const addresses = subjects.flatMap(({ kind, slots }) => (kind === "input" ? [] : slots.map(addressOf)));
  const vocabularies = subjects.filter(({ kind }) => kind === "vocabulary").length;
  const profile = profileOfInputs(workflow, baseline);
  const probed = redefine(
    { ...bound, registry: withProbe(bound.registry) },
    { spec: { ...spec, after: [...earlier, probe({ addresses, countedRanks: countedRanks(vocabularies) })] } },
  );
  const size = sizeOf(input, probed, [runtime.settings.scratch], "none");
  return Job.run(
    runtime,
    ["profile", probed.definition, input.identity, profile],
    {
      ...size,
      reservations: [
        ...size.reservations,
        reportReservation(subjects.length),
        ...profileReservations(bound.program, profile),
      ],
    },
    options,
    async (job) => {
      const { fitted, table, inputs } = await job.repairing(async () => {
        const scheduler = new Scheduler(job, { input });
        const { definition } = await runFit(scheduler, probed, (current) => ({ ...unfittedOf(current), profile }));
        return { ...definition, table: scheduler.inputTable, inputs: scheduler.profile };
      });
      const columns = new Map(inputs?.columns.map((column) => [column.name, column]));
      const saved = (slot: Slot, part: string) =>
        (fitted[`after[${earlier.length}]/${addressOf(slot)}/${part}`] as SummaryState | undefined)?.summary;
      const measurements = subjects.map(({ kind, name, slots }): Measurement => {
        if (kind === "input") return { column: columns.get(name) };
        if (kind === "vocabulary")
          return { ids: slots.map((slot) => saved(slot, "ids") as IdUsage).reduce(mergeUsage) };
        const sums = saved(slots[0], "moments");
        return {
          moments: sums ? moments.finish(moments.load(sums)) : undefined,
        };
      });
      return { measurements, rows: tableRows(table), report: job.meter.report(tableRows(table), input.warnings) };
    },
  );
}
