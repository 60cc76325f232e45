import { Dataset, Workflow } from "@millrace/api";
import { GiB, MillraceError, sumOf } from "@millrace/core";
import { type FittedWorkflow, stopIdleThreads } from "@millrace/engine";
import { nameOf, resolveUri, schemeOf, storage, writeObject } from "@millrace/storage";
import { type Profile, profileDataset } from "@millrace/tools";
import { describeCheck, gatherFindings, savedProfile } from "@millrace/tools/report";
import { type InputFlags, openDataset } from "../flags/input.ts";
import { executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { loadSaved, type WorkflowFlags } from "../flags/workflow.ts";
import { counted, printJson, printMessage } from "../terminal/printing.ts";
import { withProgress } from "../terminal/progress.ts";

export interface ReportFlags extends InputFlags, WorkflowFlags, ResourceFlags {
  readonly out?: string;
  readonly json?: boolean;
  readonly baseline?: string | false;
  readonly failOnDrift?: boolean;
  readonly maxUnseen: number;
  readonly maxNullChange: number;
  readonly maxMeanShift: number;
  readonly maxDistance: number;
}

interface Baseline {
  readonly source: "profile" | "data" | "statistics";
  /** To follow "The baseline is". */
  readonly name: string;
  readonly profile?: Profile;
  readonly warning?: string;
}

/** The most that is read again without being asked for. */
const MOST_BASELINE_BYTES = GiB;
const STATISTICS_ALONE: Baseline = {
  source: "statistics",
  name: "the saved statistics alone",
  warning:
    "The baseline is the saved statistics alone, which hold no histograms and not every column's null share. " +
    "Name the fit's data with --baseline to add them.",
};
const PARTIAL_PROFILE =
  "The saved profile lacks some columns or the counts of some vocabularies, so not every check could be made. " +
  "Name the fit's data with --baseline to add them, or fit with --profile all-columns.";

/** The page is for sharing, so it shows names and not whole paths. */
const shortName = (location: string): string => nameOf(resolveUri(location));

/** The fit's own files, if they are on this machine, unchanged and small. */
async function filesOfFit({ fit: { inputs } }: FittedWorkflow): Promise<string[] | undefined> {
  if (inputs.length === 0 || sumOf(inputs, ({ size }) => size) > MOST_BASELINE_BYTES) return undefined;
  for (const { uri, version } of inputs)
    if (schemeOf(uri) || (await storage.stat(uri))?.version !== version) return undefined;
  return [...new Set(inputs.map(({ uri }) => uri))];
}

/** Undefined unless the fit's files are at hand, and still give the fit's rows. */
async function profileAgain(workflow: FittedWorkflow, profile: (dataset: Dataset) => Promise<Profile>) {
  try {
    const files = await filesOfFit(workflow);
    const found = files && (await profile(await Dataset.open(files)));
    return found?.rows === workflow.fit.rows ? found : undefined;
  } catch (error) {
    // The fit may have read them with options that are not known here.
    if (error instanceof MillraceError && error.code !== "aborted") return undefined;
    throw error;
  }
}

async function chooseBaseline(
  workflow: FittedWorkflow,
  flags: ReportFlags,
  profile: (dataset: Dataset) => Promise<Profile>,
): Promise<Baseline> {
  if (flags.baseline === false) return STATISTICS_ALONE;
  if (flags.baseline) {
    const dataset = await openDataset([flags.baseline], { ...flags, where: undefined, tableVersion: undefined });
    return { source: "data", name: shortName(flags.baseline), profile: await profile(dataset) };
  }
  const saved = savedProfile(workflow);
  const own = { source: "profile", name: "the profile that was saved with the fit", profile: saved.profile } as const;
  if (saved.isComplete) return own;
  const again = await profileAgain(workflow, profile);
  if (again) return { source: "data", name: "the fit's own files", profile: again };
  return workflow.fit.profile ? { ...own, warning: PARTIAL_PROFILE } : STATISTICS_ALONE;
}

/** Writes the page and the JSON that the flags ask for, and resolves to whether the data has drifted. */
export async function makeReport(inputs: readonly string[], flags: ReportFlags, signal: AbortSignal): Promise<boolean> {
  const { fitted: workflow, runtime } = Workflow.internalsOf(await loadSaved(flags, executionOptions(flags)));
  const profile = (dataset: Dataset, against?: Profile) =>
    withProgress(signal, (options) => profileDataset(runtime, workflow, Dataset.inputOf(dataset), against, options));

  const dataset = inputs.length > 0 ? await openDataset(inputs, flags) : undefined;
  const baseline = await chooseBaseline(workflow, flags, profile);
  const data = dataset && (await profile(dataset, baseline.profile));
  if (data?.rows === 0) throw new MillraceError("data", `${inputs[0]} has no rows to compare with the fit.`);
  const evidence = { workflow, data, baseline: baseline.profile };
  const limits = {
    unseenShare: flags.maxUnseen,
    nullShare: flags.maxNullChange,
    meanShift: flags.maxMeanShift,
    distance: flags.maxDistance,
  };
  // The charts and their libraries take the memory that the threads had.
  await stopIdleThreads();
  const findings = await gatherFindings(runtime, evidence, limits);
  const warnings = [...(data?.report.warnings ?? []), ...(baseline.warning ? [baseline.warning] : [])];
  const checks = findings.flatMap((finding) => finding.checks);
  const drift = checks.filter(({ drifted }) => drifted);

  if (flags.out) {
    const { renderPage } = await import("@millrace/tools/report/page");
    const [title, ...dataNames] = [flags.workflow, ...inputs].map(shortName);
    const dataName = `${dataNames[0]}${inputs.length > 1 ? ` and ${inputs.length - 1} more` : ""}`;
    const page = await renderPage({
      ...evidence,
      title,
      dataName,
      baselineName: baseline.name,
      findings,
      limits,
      warnings,
    });
    await writeObject(storage, resolveUri(flags.out), (writer) => writer.write([Buffer.from(page)]));
  }
  for (const warning of warnings) printMessage(`warning: ${warning}`);
  for (const check of drift) printMessage(`drift: ${check.column}: ${describeCheck(check)}`);
  if (data && drift.length === 0) printMessage(`No drift in ${counted(data.report.rows, "row")}.`);
  if (flags.out) printMessage(`Wrote ${flags.out}.`);
  if (flags.json)
    printJson({
      ...data?.report,
      fitRows: workflow.fit.rows,
      baseline: baseline.source,
      drifted: drift.length > 0,
      limits,
      checks,
      warnings,
    });
  return drift.length > 0;
}
