import type { Request, Slot, StoreRequest } from "@millrace/ops";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import { PlanBuilder } from "./plan-builder.ts";
import type { ProfileRequest } from "./stages/profile-request.ts";
import type { Pass, Stage } from "./stages/stage.ts";

/** The statistics that a job has yet to compute. */
export interface Pending {
  /** What its passes are called. */
  readonly verb: "fit" | "update";
  /** Each with the pass that can compute it, counted from the next. */
  readonly requests: readonly Request[];
  readonly stores: readonly StoreRequest[];
  readonly profile?: ProfileRequest;
}

export const unfittedOf = ({ program }: LoadedWorkflow): Pending => ({
  verb: "fit",
  requests: [...program.requests.values()].filter(({ pass, isDerived }) => pass > 0 && !isDerived),
  stores: [...program.stores.values()],
});

/** The pass that materializes the input, unless that has been done. */
export function planSource(builder: PlanBuilder): Pass[] {
  builder.source();
  return builder.endPass("convert to Parquet");
}

/** The pass that reads vocabularies from files, by the id of their statistic. */
export function planImport(files: Readonly<Record<string, string>>): Pass[] {
  const builder = new PlanBuilder([]);
  if (Object.keys(files).length > 0) builder.add("import", { kind: "import", progress: "import", from: [], files });
  return builder.endPass("import vocabularies");
}

const slotsOfStore = ({ columns }: StoreRequest): Slot[] => columns.map(({ slot }) => slot);

/** An operator's tables are stored one after another, since one may read another. */
function planStores(builder: PlanBuilder, given: readonly StoreRequest[], later: readonly Slot[]): Pass[] {
  const passes: Pass[] = [];
  for (let left = given; left.length > 0; ) {
    const isNext = left.map(({ path, vocabulary }, at, all) => vocabulary !== undefined || all[at - 1]?.path !== path);
    const stores = left
      .filter((_, at) => isNext[at])
      .map((store) => ({
        id: store.id,
        from: store.columns.length > 0 ? builder.tableFor(slotsOfStore(store), later) : undefined,
      }));
    const from = [...new Set(stores.flatMap((store) => store.from ?? []))];
    builder.add("store side tables", { kind: "store", progress: "side tables", from, stores });
    passes.push(...builder.endPass("store side tables"));
    left = left.filter((_, at) => !isNext[at]);
  }
  return passes;
}

function addStatistics(
  builder: PlanBuilder,
  pass: string,
  table: string,
  all: readonly Request[],
  profile?: ProfileRequest,
): void {
  const add = (step: string, stage: Parameters<PlanBuilder["add"]>[1]) => builder.add(`${pass}: ${step}`, stage);
  const matrices = all.flatMap(({ id, kind }) => (kind === "components" ? id : []));
  const requests = all.flatMap(({ id, kind }) => (kind === "components" ? [] : id));
  if (matrices.length > 0) {
    const scattered = add("scatter", { kind: "scatter", progress: pass, from: [table], requests: matrices });
    add("solve", { kind: "solve", progress: pass, from: [scattered] });
  }
  if (requests.length === 0) return;
  const scanned = add("scan", { kind: "scan", progress: pass, from: [table], requests, profile });
  const sampled = add("sample keys", { kind: "sample", progress: pass, from: [scanned] });
  const merged = add("merge counts", { kind: "merge-counts", progress: pass, from: [sampled] });
  add("finish", { kind: "finish", progress: pass, from: [scanned, merged], requests });
}

/** The profile has a pass of its own only where no statistic scans the input. */
function planProfile(builder: PlanBuilder, verb: string, profile: ProfileRequest | undefined): Pass[] {
  if (profile)
    builder.add(`${verb}: profile`, { kind: "scan", progress: verb, from: [builder.source()], requests: [], profile });
  return builder.endPass("profile");
}

/** The passes that compute the pending statistics, after the stages that have `finished`. There are as few as the graph allows. */
export function planFit({ verb, requests, stores, profile }: Pending, finished: readonly Stage[]): Pass[] {
  const builder = new PlanBuilder(finished);
  const later = [...requests.flatMap(({ inputs }) => inputs), ...stores.flatMap(slotsOfStore)];
  const passes = [...planSource(builder), ...planStores(builder, stores, later)];
  const done = new Set(
    finished.flatMap((stage) => (stage.kind === "scan" || stage.kind === "scatter" ? stage.progress : [])),
  ).size;
  let unprofiled = finished.some((stage) => stage.kind === "scan" && stage.profile) ? undefined : profile;
  for (let pass = 1; ; pass++) {
    const all = requests.filter((request) => request.pass === pass);
    if (all.length === 0) return [...passes, ...planProfile(builder, verb, unprofiled)];
    const name = done + pass === 1 ? verb : `${verb}, pass ${done + pass}`;
    // Statistics of different rows each have a scan of their own.
    for (const origin of new Set(all.map(({ inputs }) => inputs[0].rows.origin))) {
      const alike = all.filter(({ inputs }) => inputs[0].rows.origin === origin);
      const table = builder.tableFor(
        alike.flatMap(({ inputs }) => inputs),
        later,
        pass - 1,
      );
      const scansInput = origin.kind === "input" && alike.some(({ kind }) => kind !== "components");
      addStatistics(builder, name, table, alike, scansInput ? unprofiled : undefined);
      if (scansInput) unprofiled = undefined;
    }
    passes.push(...builder.endPass(name));
  }
}
