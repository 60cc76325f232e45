import { Dataset, Workflow } from "@millrace/api";
import { formatCount, GiB, MillraceError, sumOf } from "@millrace/core";
import { type FittedWorkflow, stopIdleThreads } from "@millrace/engine";
import { nameOf, resolveUri, schemeOf, storage, writeObject } from "@millrace/storage";
import { type Profile, profileDataset } from "@millrace/tools";
import { describeCheck, gatherFindings } from "@millrace/tools/report";
import { type InputFlags, openDataset } from "../flags/input.ts";
import { executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { loadSaved, type WorkflowFlags } from "../flags/workflow.ts";
import { printJson, printMessage } from "../terminal/printing.ts";
import { withProgress } from "../terminal/progress.ts";

export interface ReportFlags extends InputFlags, WorkflowFlags, ResourceFlags {
  readonly out?: string;
  readonly json?: boolean;
  readonly baseline?: string | false;
  readonly failOnDrift?: boolean;
  readonly maxUnseen: number;
  readonly maxNullChange: number;
  readonly maxMeanShift: number;
}

/** The most that is read again without being asked for. */
const MOST_BASELINE_BYTES = GiB;
const NO_BASELINE =
  "The baseline is the saved statistics alone, which hold no histograms and not every column's null share. " +
  "Name the fit's data with --baseline to add them.";

/** The fit's own files, if they are on this machine, unchanged and small. */
async function filesOfFit({ fit: { inputs } }: FittedWorkflow): Promise<string[] | undefined> {
  if (inputs.length === 0 || sumOf(inputs, ({ size }) => size) > MOST_BASELINE_BYTES) return undefined;
  for (const { uri, version } of inputs)
    if (schemeOf(uri) || (await storage.stat(uri))?.version !== version) return undefined;
  return [...new Set(inputs.map(({ uri }) => uri))];
}

/** Writes the page and the JSON that the flags ask for, and resolves to whether the data has drifted. */
export async function makeReport(inputs: readonly string[], flags: ReportFlags, signal: AbortSignal): Promise<boolean> {
  const { fitted: workflow, runtime } = Workflow.internalsOf(await loadSaved(flags, executionOptions(flags)));
  const profile = (dataset: Dataset) =>
    withProgress(signal, (options) => profileDataset(runtime, workflow, Dataset.inputOf(dataset), options));

  async function profileBaseline(): Promise<Profile | undefined> {
    if (flags.baseline === false) return undefined;
    if (flags.baseline)
      return profile(await openDataset([flags.baseline], { ...flags, where: undefined, tableVersion: undefined }));
    try {
      const files = await filesOfFit(workflow);
      const found = files && (await profile(await Dataset.open(files)));
      return found?.report.rows === workflow.fit.rows ? found : undefined;
    } catch (error) {
      // The fit may have read them with options that are not known here.
      if (error instanceof MillraceError && error.code !== "aborted") return undefined;
      throw error;
    }
  }

  const data = inputs.length > 0 ? await profile(await openDataset(inputs, flags)) : undefined;
  if (data?.report.rows === 0) throw new MillraceError("data", `${inputs[0]} has no rows to compare with the fit.`);
  const evidence = { workflow, data, baseline: await profileBaseline() };
  const limits = { unseenShare: flags.maxUnseen, nullShare: flags.maxNullChange, meanShift: flags.maxMeanShift };
  // The charts and their libraries take the memory that the threads had.
  await stopIdleThreads();
  const findings = await gatherFindings(runtime, evidence, limits);
  const warnings = [...(data?.report.warnings ?? []), ...(evidence.baseline ? [] : [NO_BASELINE])];
  const checks = findings.flatMap((finding) => finding.checks);
  const drift = checks.filter(({ drifted }) => drifted);

  if (flags.out) {
    const { renderPage } = await import("@millrace/tools/report/page");
    // The page is for sharing, so it shows names and not whole paths.
    const [title, ...dataNames] = [flags.workflow, ...inputs].map((location) => nameOf(resolveUri(location)));
    const dataName = `${dataNames[0]}${inputs.length > 1 ? ` and ${inputs.length - 1} more` : ""}`;
    const page = await renderPage({ ...evidence, title, dataName, findings, limits, warnings });
    await writeObject(storage, resolveUri(flags.out), (writer) => writer.write([Buffer.from(page)]));
  }
  for (const warning of warnings) printMessage(`warning: ${warning}`);
  for (const check of drift) printMessage(`drift: ${check.column}: ${describeCheck(check)}`);
  if (data && drift.length === 0) printMessage(`No drift in ${formatCount(data.report.rows)} rows.`);
  if (flags.out) printMessage(`Wrote ${flags.out}.`);
  if (flags.json)
    printJson({ ...data?.report, fitRows: workflow.fit.rows, drifted: drift.length > 0, limits, checks, warnings });
  return drift.length > 0;
}
