import {
  Dataset,
  type ExecutionOptions,
  type JobOptions,
  type OpenOptions,
  type Report,
  Workflow,
  type WorkflowSpec,
  type WriteOptions,
} from "@millrace/api";
import type { JobRunner } from "@millrace/cluster";
import { usageError } from "@millrace/core";
import {
  allowedBy,
  checkDestination,
  Destination,
  PROFILE_DETAILS,
  type ProfileDetail,
  ExecutionOptions as Resources,
  resolveSettings,
} from "@millrace/engine";
import { mapSpecPaths, parseSpec, type Registry, validate } from "@millrace/ops";
import { InputOptions } from "@millrace/sources";
import { resolveUri, schemeOf, storage } from "@millrace/storage";
import * as z from "zod";
import { checkFitOn, type FitOn, fitAndWrite } from "../actions/fit-and-write.ts";
import { type PinnedCommand, withPinnedVersion } from "../actions/pinned-version.ts";
import { checkSave, overlapOf, saveFit } from "../actions/saving.ts";
import { loadSaved, loadSpecOrSaved } from "../flags/workflow.ts";

const Location = z
  .string()
  .refine((text) => /^(\/|[a-z]:[\\/])/i.test(text) || schemeOf(text), "give an absolute path or a URI");
const Options = z.record(z.string(), z.unknown());

/** Plugins and scratch are left out: only whoever starts the coordinator chooses what code runs, and where. */
const Limits = Resources.pick({ memory: true, threads: true, device: true, deviceMemory: true });

const Common = z.strictObject({
  name: z.string().max(200).optional(),
  inputs: z.array(Location).min(1),
  /** A spec itself, or the location of a spec or a saved workflow. */
  workflow: z.union([Location, Options]),
  without: z.array(z.string()).optional(),
  /** The options of `Dataset.open`. */
  read: Options.optional(),
  /** A condition on the input's rows, or several that must all hold. */
  where: z.union([z.string(), z.array(z.string())]).optional(),
  limits: Limits.default({}),
});
/** `write` has the options of `toParquet`. */
const Writing = Common.extend({ out: Location, write: Options.optional() });

const profile = z.enum(PROFILE_DETAILS).optional();

const JobRequest = z.discriminatedUnion("command", [
  Common.extend({ command: z.literal("fit"), save: Location, profile }),
  Writing.extend({ command: z.literal("transform"), workflow: Location }),
  Writing.extend({ command: z.literal("run"), save: Location.optional(), fitOn: z.string().optional(), profile }),
]);
type JobRequest = z.output<typeof JobRequest>;

const fitOnOf = (part: string | undefined): FitOn => ({ part, option: "fitOn", splitOptions: "write.split" });

async function openWorkflow({ command, workflow, without }: JobRequest, options: ExecutionOptions): Promise<Workflow> {
  if (typeof workflow === "string")
    return (command === "transform" ? loadSaved : loadSpecOrSaved)({ workflow, without }, options);
  const whole = Workflow.fromSpec(workflow as unknown as WorkflowSpec, options);
  return without ? whole.without(without) : whole;
}

function commandOf(request: JobRequest, shared: ExecutionOptions, signal: AbortSignal | undefined): PinnedCommand {
  const read = request.read as OpenOptions | undefined;
  const open: PinnedCommand["open"] = async (pin) => {
    const all = await Dataset.open(
      pin?.location ?? request.inputs,
      pin ? { ...read, tableVersion: pin.tableVersion } : read,
    );
    return [request.where ?? []].flat().reduce((dataset, condition) => Dataset.where(dataset, condition, "where"), all);
  };
  return { identity: request, scratch: shared.cluster?.scratch ?? shared.scratch, signal, open };
}

async function runJob(
  request: JobRequest,
  shared: ExecutionOptions,
  job: JobOptions,
  isRerun: boolean,
): Promise<Report> {
  await using workflow = await openWorkflow(request, { ...shared, ...request.limits });
  return await withPinnedVersion(commandOf(request, shared, job.signal), async (dataset, warnings) => {
    const report = await carryOut(request, workflow, dataset, job, isRerun);
    return { ...report, warnings: [...warnings, ...report.warnings] };
  });
}

async function carryOut(
  request: JobRequest,
  workflow: Workflow,
  dataset: Dataset,
  job: JobOptions,
  isRerun: boolean,
): Promise<Report> {
  const save = request.command === "transform" ? undefined : request.save;
  if (save !== undefined) await checkSave(save);
  if (request.command === "fit") {
    const report = await workflow.fit(dataset, { ...job, profile: request.profile });
    await saveFit(workflow, request.save, job.signal);
    return report;
  }
  const fitOn = fitOnOf(request.command === "run" ? request.fitOn : undefined);
  const options: WriteOptions =
    fitOn.part === undefined ? { ...request.write } : { ...request.write, splitInput: true };
  const write = (transformed: Dataset, more = {}) =>
    transformed.toParquet(request.out, { ...options, ...job, ...more });
  if (request.command === "transform") return write(workflow.transform(dataset));
  const { out } = request;
  async function fit(training: Dataset, profile: ProfileDetail | undefined): Promise<Report> {
    const { overwrite, append } = options;
    const table = Dataset.inputOf(dataset).snapshot?.uri;
    // What a rerun finds there may be its own output, which only the write itself can tell.
    if (!isRerun) await checkDestination(storage, resolveUri(out), { overwrite, append, inputs: [], table });
    return workflow.fit(training, { ...job, profile });
  }
  const report = await fitAndWrite(workflow, dataset, {
    options,
    fitOn,
    save,
    out,
    signal: job.signal,
    profile: request.profile,
    fit,
    write,
  });
  // The command refuses this. Released clients may rely on the route taking it.
  const overlap = save && overlapOf(save, out);
  return overlap ? { ...report, warnings: [...report.warnings, overlap] } : report;
}

/** Carries out `fit`, `transform` and `run` as the coordinator's API asks for them. */
export function jobRunner(
  shared: ExecutionOptions,
  registry: Registry,
  allow: readonly string[],
): JobRunner<JobRequest> {
  const isAllowed = allowedBy(allow);
  // Storage checks every use as well. This gives the answer to whoever submits the job.
  const check = (location: string) => {
    if (isAllowed(resolveUri(location))) return location;
    throw usageError(`${location} is outside the coordinator's --allow prefixes (${allow.join(", ")}).`);
  };
  return {
    async accept(body) {
      const request = validate(JobRequest, body, "The job");
      const { command, name, inputs, workflow } = request;
      const targets = ["out" in request && request.out, "save" in request && request.save].flatMap(
        (each) => each || [],
      );
      [...inputs, ...targets].forEach(check);
      if (typeof workflow === "string") check(workflow);
      else mapSpecPaths(registry, parseSpec(registry, workflow), check);
      resolveSettings(request.limits);
      // Refused now, not after hours of fitting.
      validate(InputOptions, request.read ?? {}, "The job's read");
      if (request.command !== "fit") Dataset.checkWriteOptions(request.write ?? {});
      if (request.command === "run") checkFitOn(request.write ?? {}, fitOnOf(request.fitOn));
      const more = inputs.length > 1 ? ` and ${inputs.length - 1} more` : "";
      return { request, title: name ?? `${command} ${inputs[0]}${more} → ${targets[0]}` };
    },
    // A record may have come from scratch, which others can write to.
    run: async (request, { isRerun, ...job }) => runJob(validate(JobRequest, request, "The job"), shared, job, isRerun),
    async clear(record, signal) {
      const request = validate(JobRequest, record, "The job");
      // Ends the pin, or the same request would later read the old version. An input that is gone needs none.
      await withPinnedVersion(commandOf(request, shared, signal), async () => {}).catch(() => {});
      if (request.command === "fit") return [];
      const out = resolveUri(request.out);
      const wasPublishing = await Destination.clear(storage, out, signal);
      return wasPublishing ? [`The new output had begun to take its place in ${out}, so that was finished.`] : [];
    },
  };
}
