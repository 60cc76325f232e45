import { type DataType, elementType, isNumber } from "@millrace/core";
import type { ColumnProfile, FittedWorkflow, Runtime } from "@millrace/engine";
import { vocabularySize } from "@millrace/ops";
import { countedRanks, type IdUsage } from "../profile/id-usage.ts";
import type { Measurement, Profile } from "../profile/profile-job.ts";
import { hasCounts, type Subject, subjectsOf } from "../profile/subjects.ts";
import { type VocabularySummary, vocabularySummariser } from "../profile/vocabulary-summary.ts";
import {
  columnDistance,
  countSizes,
  meanSample,
  momentsIn,
  type Rows,
  valueSizes,
  vocabularyDistance,
} from "./comparisons.ts";
import { type Check, Checker, nullShare } from "./drift.ts";
import type { Limits } from "./limits.ts";

/** What the report says of one column, or of one vocabulary that columns share. */
export interface Finding {
  readonly kind: "numbers" | "vocabulary" | "other";
  readonly name: string;
  readonly type: DataType;
  readonly checks: readonly Check[];
  /** The baseline's standard deviation, where the mean is checked. */
  readonly deviation?: number;
  /** Whether that, and the baseline's mean, come from a sample. */
  readonly isMeanSampled?: boolean;
  /** The operator that the mean is measured at, if other operators come before it. */
  readonly measuredAt?: string;
  /** The profiles of an input whose values are drawn. */
  readonly baseline?: ColumnProfile;
  readonly found?: ColumnProfile;
  readonly vocabulary?: VocabularySummary & { readonly size: number; readonly found?: IdUsage };
}

export interface Evidence {
  readonly workflow: FittedWorkflow;
  readonly baseline?: Profile;
  readonly data?: Profile;
}

interface Measured<Kind = Subject["kind"]> {
  readonly subject: Subject & { readonly kind: Kind };
  readonly baseline?: Measurement;
  readonly found?: Measurement;
}

interface Comparing {
  readonly workflow: FittedWorkflow;
  readonly checker: Checker;
  readonly rows: Rows;
  /** The same, for the statistics that the workflow holds. */
  readonly fitRows: Rows;
}

/** Whether the subject's statistic was fitted on one input, as it was read. */
function isOfRawInput(subject: Subject): boolean {
  if (subject.kind === "input" || subject.inputs.length !== 1) return false;
  return subject.request?.inputs.every(({ node }) => node.kind === "source") ?? false;
}

/** An input together with the mean that is fitted on it, or a mean that is fitted on several. */
function plainFinding(
  { workflow, checker, rows, fitRows }: Comparing,
  own: Measured,
  scaled?: Measured<"scaled">,
  isKey = false,
): Finding {
  const { name, slots } = own.subject;
  const { type } = slots[0];
  const [baseline, found] = [own.baseline?.column, own.found?.column];
  const fitted = scaled?.subject;
  const isCounted = fitted && isOfRawInput(fitted) && hasCounts(workflow, fitted) && type.kind !== "list";
  const fittedNulls =
    isCounted && fitted.slots[0] === slots[0] ? 1 - fitted.fitted.count / workflow.fit.rows : undefined;
  const nulls = checker.nulls(
    name,
    nullShare(baseline) ?? fittedNulls,
    nullShare(found),
    countSizes(baseline, found, rows),
    baseline?.sample?.isAllRead,
  );
  // The values of a key are compared in its vocabulary.
  if (isKey && !fitted) return { kind: "other", name, type, checks: [nulls] };
  const distance = columnDistance(baseline, found, rows);
  if (!fitted && !isNumber(elementType(type))) {
    const checks = (baseline ?? found)?.top ? [checker.distance(name, distance), nulls] : [nulls];
    return { kind: "other", name, type, checks, baseline, found };
  }
  const [expected, now] = fitted ? [fitted.fitted, scaled.found?.moments] : [momentsIn(baseline), momentsIn(found)];
  const [a, b] = [expected, now].map((each) => (each?.count ? { count: each.count, missing: 0 } : undefined));
  const sample = fitted ? undefined : meanSample(baseline, found);
  const mean = checker.mean(
    name,
    expected,
    now,
    fitted ? valueSizes(a, b, fitRows) : valueSizes(baseline, found, rows),
    sample,
  );
  return {
    kind: "numbers",
    name,
    type,
    checks: [checker.distance(name, distance, mean), nulls, mean],
    deviation: expected?.infinite ? undefined : expected?.deviation,
    isMeanSampled: Boolean(sample),
    measuredAt: fitted && !isOfRawInput(fitted) ? fitted.request.label.split(" ")[0] : undefined,
    baseline,
    found,
  };
}

/** A vocabulary that has no counts is compared by the baseline's ids, or else by the profile of its `input`. */
function vocabularyFinding(
  comparing: Comparing,
  measured: Measured<"vocabulary">,
  saved: VocabularySummary,
  input?: Measured,
): Finding {
  const { workflow, checker } = comparing;
  const { subject, baseline } = measured;
  const { name } = subject;
  const found = measured.found?.ids;
  const isCounted = hasCounts(workflow, subject);
  const summary = isCounted ? saved : { ...saved, singletons: 0, transient: 0, usage: baseline?.ids };
  const rows = isCounted ? comparing.fitRows : comparing.rows;
  const counts = baseline?.ids ?? summary.usage ?? input?.baseline?.column;
  const distance = summary.usage
    ? vocabularyDistance(summary, found, rows)
    : columnDistance(input?.baseline?.column, input?.found?.column, rows);
  return {
    kind: "vocabulary",
    name,
    type: subject.slots[0].node.inputs[0].type,
    checks: [
      checker.distance(name, distance),
      checker.nulls(
        name,
        nullShare(counts),
        nullShare(found),
        countSizes(counts, found, baseline?.ids ? comparing.rows : rows),
      ),
      checker.unseen(name, summary, found, valueSizes(summary.usage, found, rows)),
    ],
    vocabulary: { ...summary, size: vocabularySize(subject.origin), found },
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
  const ofKind = <Kind extends Subject["kind"]>(kind: Kind) =>
    all.filter((measured): measured is Measured<Kind> => measured.subject.kind === kind);
  const byName = <Kind>(some: readonly Measured<Kind>[]) => new Map(some.map((each) => [each.subject.name, each]));
  const inputs = byName(ofKind("input"));
  const vocabularies = ofKind("vocabulary");
  const keys = new Set(vocabularies.flatMap(({ subject }) => subject.inputs));
  const shownAsVocabulary = new Set(
    vocabularies.flatMap(({ subject }) => (isOfRawInput(subject) ? subject.inputs : [])),
  );
  const means = byName(
    ofKind("scaled").filter(({ subject }) => subject.inputs.length === 1 && subject.inputs[0] === subject.name),
  );

  // An imported workflow may not know its rows.
  const [fitRows, dataRows] = [workflow.fit.rows, data?.rows].map((rows) => rows || Number.MAX_SAFE_INTEGER);
  const comparing: Comparing = {
    workflow,
    checker: new Checker(limits, inputs.size),
    rows: [baseline?.rows || fitRows, dataRows],
    fitRows: [fitRows, dataRows],
  };
  const findings: Finding[] = [];
  for (const [name, input] of inputs)
    if (!shownAsVocabulary.has(name) || means.has(name))
      findings.push(plainFinding(comparing, input, means.get(name), keys.has(name)));
  const summarise = vocabularySummariser(runtime, workflow, countedRanks(vocabularies.length));
  for (const measured of vocabularies) {
    const { subject } = measured;
    const input = isOfRawInput(subject) ? inputs.get(subject.inputs[0]) : undefined;
    findings.push(vocabularyFinding(comparing, measured, await summarise(subject.origin), input));
  }
  for (const scaled of ofKind("scaled"))
    if (means.get(scaled.subject.name) !== scaled) findings.push(plainFinding(comparing, scaled, scaled));
  return findings;
}
