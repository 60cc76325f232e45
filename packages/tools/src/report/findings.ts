import { elementType, isNumeric, typeName } from "@millrace/core";
import type { FittedWorkflow, Runtime } from "@millrace/engine";
import { vocabularySize } from "@millrace/ops";
import type { Distribution } from "../profile/distribution.ts";
import type { IdUsage } from "../profile/id-usage.ts";
import type { Measurement, Profile } from "../profile/profile-job.ts";
import { type Subject, subjectsOf } from "../profile/subjects.ts";
import { type VocabularySummary, vocabularySummariser } from "../profile/vocabulary-summary.ts";
import { type Check, Checker, type Limits, nullShare } from "./drift.ts";

/** What the report says of one column, or of one vocabulary that columns share. */
export interface Finding {
  readonly name: string;
  readonly type: string;
  readonly checks: readonly Check[];
  /** The baseline's standard deviation, where the mean is checked. */
  readonly deviation?: number;
  /** The operator that the mean is measured at, if other operators come before it. */
  readonly measuredAt?: string;
  readonly numbers?: { readonly baseline?: Distribution; readonly found?: Distribution };
  readonly vocabulary?: VocabularySummary & { readonly size: number; readonly found?: IdUsage };
}

export interface Evidence {
  readonly workflow: FittedWorkflow;
  readonly baseline?: Profile;
  readonly data?: Profile;
}

interface Measured {
  readonly subject: Subject;
  readonly baseline?: Measurement;
  readonly found?: Measurement;
}

/** Whether the subject's statistic was fitted on one input, as it was read. */
function isOfRawInput(subject: Subject): boolean {
  if (subject.kind === "input" || subject.inputs.length !== 1) return false;
  return subject.request?.inputs.every(({ node }) => node.kind === "source") ?? false;
}

/** Statistics that were imported have no true counts. */
const hasCounts = ({ fit }: FittedWorkflow, subject: Subject): boolean =>
  subject.kind !== "input" && !fit.fixed?.includes(subject.request?.id ?? "");

/** An input together with the mean that is fitted on it, or a mean that is fitted on several. */
function plainFinding(
  workflow: FittedWorkflow,
  limits: Limits,
  own: Measured,
  scaled?: Measured,
  isKey = false,
): Finding {
  const { name, slots } = own.subject;
  const { type } = slots[0];
  const fitted = scaled?.subject.kind === "scaled" ? scaled.subject : undefined;
  const isCounted = fitted && isOfRawInput(fitted) && hasCounts(workflow, fitted) && type.kind !== "list";
  const fittedNulls =
    isCounted && fitted.slots[0] === slots[0] ? 1 - fitted.fitted.count / workflow.fit.rows : undefined;
  const hasMean = fitted !== undefined || (isNumeric(elementType(type)) && !isKey);
  const expected = fitted?.fitted ?? own.baseline?.moments;
  const checker = new Checker(limits, name);
  return {
    name,
    type: typeName(type),
    checks: [
      checker.nulls(nullShare(own.baseline?.distribution) ?? fittedNulls, nullShare(own.found?.distribution)),
      ...(hasMean ? [checker.mean(expected, (scaled ?? own).found?.moments)] : []),
    ],
    deviation: hasMean ? expected?.deviation : undefined,
    measuredAt: fitted && !isOfRawInput(fitted) ? fitted.request.label.split(" ")[0] : undefined,
    numbers: hasMean ? { baseline: own.baseline?.distribution, found: own.found?.distribution } : undefined,
  };
}

/** Inputs in the order of the data, then vocabularies, then means of derived columns. */
export async function gatherFindings(runtime: Runtime, evidence: Evidence, limits: Limits): Promise<Finding[]> {
  const { workflow, baseline, data } = evidence;
  const all: Measured[] = subjectsOf(workflow).map((subject, at) => ({
    subject,
    baseline: baseline?.measurements[at],
    found: data?.measurements[at],
  }));
  const ofKind = (kind: Subject["kind"]) => all.filter(({ subject }) => subject.kind === kind);
  const vocabularies = ofKind("vocabulary").map(({ subject }) => subject);
  const keys = new Set(vocabularies.flatMap(({ inputs }) => inputs));
  const shownAsVocabulary = new Set(vocabularies.filter(isOfRawInput).map(({ inputs }) => inputs[0]));
  const means = new Map(
    ofKind("scaled")
      .filter(({ subject }) => subject.inputs.length === 1 && subject.inputs[0] === subject.name)
      .map((measured) => [measured.subject.name, measured]),
  );
  const summarise = vocabularySummariser(runtime, workflow);

  const findings: Finding[] = [];
  for (const measured of all) {
    const { subject, found } = measured;
    const { name } = subject;
    if (subject.kind === "input") {
      if (shownAsVocabulary.has(name) && !means.has(name)) continue;
      findings.push(plainFinding(workflow, limits, measured, means.get(name), keys.has(name)));
    } else if (subject.kind === "scaled") {
      if (means.get(name) !== measured) findings.push(plainFinding(workflow, limits, measured, measured));
    } else {
      const saved = await summarise(subject.origin);
      const summary =
        saved.usage && hasCounts(workflow, subject)
          ? saved
          : { ...saved, singletons: 0, usage: measured.baseline?.ids };
      const checker = new Checker(limits, name);
      findings.push({
        name,
        type: typeName(subject.slots[0].node.inputs[0].type),
        checks: [
          checker.nulls(nullShare(measured.baseline?.ids ?? summary.usage), nullShare(found?.ids)),
          checker.unseen(summary, found?.ids),
        ],
        vocabulary: { ...summary, size: vocabularySize(subject.origin), found: found?.ids },
      });
    }
  }
  return findings;
}
