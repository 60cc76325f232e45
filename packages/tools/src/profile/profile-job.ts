import { KiB } from "@millrace/core";
import {
  bindInput,
  Job,
  type JobOptions,
  type LoadedWorkflow,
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
} from "@millrace/engine";
import { type Moments, moments, type Slot, type SummaryState } from "@millrace/ops";
import type { Distribution } from "./distribution.ts";
import { type IdUsage, mergeUsage } from "./id-usage.ts";
import { addressOf, probe, withProbe } from "./probe.ts";
import { subjectsOf } from "./subjects.ts";

export interface Measurement {
  readonly distribution?: Distribution;
  readonly moments?: Moments;
  readonly ids?: IdUsage;
}

export interface Profile {
  /** One for each of the workflow's `subjectsOf`. */
  readonly measurements: readonly Measurement[];
  readonly report: Report;
}

/** The histograms of two datasets, and the workflow without its probes, stay until the report is written. */
const SUBJECT_BYTES = { process: 10 * KiB, thread: 2 * KiB };

const reportReservation = (subjects: number): Reservation => ({
  owner: "the report",
  processBytes: subjects * SUBJECT_BYTES.process,
  threadBytes: subjects * SUBJECT_BYTES.thread,
});

/** Measures a dataset as it passes through a fitted workflow. To the engine this is one more pass of a fit. */
export function profileDataset(
  runtime: Runtime,
  workflow: LoadedWorkflow,
  given: TableSource,
  options: JobOptions,
): Promise<Profile> {
  const input = readFor(workflow, given);
  const bound = bindInput(workflow, input);
  const subjects = subjectsOf(bound);
  const { spec } = bound.definition;
  const earlier = spec.after ?? [];
  const addresses = subjects.flatMap(({ slots }) => slots.map(addressOf));
  const probed = redefine(
    { ...bound, registry: withProbe(bound.registry) },
    { spec: { ...spec, after: [...earlier, probe({ addresses })] } },
  );
  const size = sizeOf(input, probed, [runtime.settings.scratch], "none");
  return Job.run(
    runtime,
    ["profile", probed.definition, input.identity],
    { ...size, reservations: [...size.reservations, reportReservation(subjects.length)] },
    options,
    async (job) => {
      const { fitted, table } = await job.repairing(async () => {
        const scheduler = new Scheduler(job, { input });
        return { ...(await runFit(scheduler, probed)).definition, table: scheduler.inputTable };
      });
      const saved = (slot: Slot, part: string) =>
        (fitted[`after[${earlier.length}]/${addressOf(slot)}/${part}`] as SummaryState | undefined)?.summary;
      const measurements = subjects.map(({ kind, slots }): Measurement => {
        if (kind === "vocabulary")
          return { ids: slots.map((slot) => saved(slot, "ids") as IdUsage).reduce(mergeUsage) };
        const sums = saved(slots[0], "moments");
        return {
          distribution: saved(slots[0], "distribution") as Distribution | undefined,
          moments: sums ? moments.finish(moments.load(sums)) : undefined,
        };
      });
      return { measurements, report: job.meter.report(tableRows(table), input.warnings) };
    },
  );
}
