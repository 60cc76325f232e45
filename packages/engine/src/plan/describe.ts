import { allNodesBehind, type Program, type Slot } from "@millrace/ops";

/** One trip through some rows. */
export interface PlannedScan {
  /** The sorts, groupings and joins that run first, in order. Those of an earlier pass are not run again. */
  readonly stages: readonly string[];
  /** The operators and columns whose statistics it computes. */
  readonly statistics: readonly string[];
}

export interface WorkPlan {
  /** The tables that a fit makes of side files and given vocabularies, before its first pass. */
  readonly sideTables: readonly string[];
  readonly passes: readonly PlannedScan[];
  readonly transformStages: readonly string[];
}

function stagesBehind(slots: readonly Slot[]): string[] {
  const origins = allNodesBehind(slots).map(({ outputs }) => outputs[0].rows.origin);
  return [...new Set(origins.flatMap((origin) => (origin.kind === "barrier" ? origin.label : [])))];
}

/** What fitting and transforming would do, without doing any of it. A join turns out to be a stage if its keys repeat. */
export function describeWork({ requests, stores, outputs }: Program): WorkPlan {
  const all = [...requests.values()];
  const count = all.reduce((most, { pass }) => Math.max(most, pass), 0);
  const done = new Set<string>();
  const passes = Array.from({ length: count }, (_, at) => {
    const ofPass = all.filter(({ pass }) => pass === at + 1);
    const stages = stagesBehind(ofPass.flatMap(({ inputs }) => inputs)).filter((label) => !done.has(label));
    for (const label of stages) done.add(label);
    return { stages, statistics: [...new Set(ofPass.map(({ label }) => label))] };
  });
  return {
    sideTables: [...stores.values()].map(({ label }) => label),
    passes,
    transformStages: stagesBehind(outputs.map(({ slot }) => slot)),
  };
}
