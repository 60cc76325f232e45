import { listNames, quote, typeName, usageError } from "@millrace/core";
import { compile, idOriginOf, type Program, type Request, sourcesBehind } from "@millrace/ops";
import { allCountsOf } from "../plan/stages/statistics.ts";
import type { LoadedWorkflow } from "../runtime/loaded-workflow.ts";
import type { FittedWorkflow, UpdatePart } from "./saved/saved-workflow.ts";

const resultOf = (request: Request) => (request.kind === "keyed" ? request.statistic.result : undefined);

function isFinal(request: Request): boolean {
  if (request.kind === "summary") return request.statistic.isFinal === true;
  const result = resultOf(request);
  return request.kind === "components" || (result?.kind === "fold" && result.allCounts === undefined);
}

/** One warning for the statistics that share a reason, since a workflow may have thousands. */
export function warningAbout(requests: readonly Request[], finding: string): string[] {
  const labels = [...new Set(requests.map(({ label }) => label))];
  const more = labels.length > 4 ? ` and ${labels.length - 4} more` : "";
  return labels.length > 0 ? [`${labels.slice(0, 4).join(", ")}${more}: ${finding}`] : [];
}

/** The statistics that the update may add to, and warnings about those that were asked for but cannot merge. */
export function chooseRequests({ program, definition, fit }: FittedWorkflow, only: UpdatePart | undefined) {
  const all = [...program.requests.values()];
  const vocabularies = new Set(
    all
      .filter((request) => resultOf(request)?.kind === "ranked")
      .flatMap((request) => [request, allCountsOf(request, all)]),
  );
  let requests = all
    // Those of side tables read no input.
    .filter(({ inputs }) => sourcesBehind(inputs).length > 0)
    .filter((request) => !only || vocabularies.has(request) === (only === "vocabularies"));
  const warnings: string[] = [];
  const setAside = (reason: string, test: (request: Request) => boolean) => {
    warnings.push(...warningAbout(requests.filter(test), `left as it was, since ${reason}.`));
    requests = requests.filter((request) => !test(request));
  };
  setAside("it cannot be merged. Fit again to renew it", isFinal);
  setAside("its vocabulary was supplied", (request) => {
    const result = resultOf(request);
    return result?.kind === "ranked" && result.suppliedBy !== undefined;
  });
  setAside("it was imported without its counts", ({ id }) => fit.fixed?.includes(id) ?? false);
  setAside(`the workflow does without ${listNames(definition.without ?? [])}`, ({ inputs }) =>
    sourcesBehind(inputs).some(({ name }) => definition.without?.includes(name)),
  );
  return { requests, warnings };
}

/** The `pending` statistics, each with its pass as if they and those that have `changed` were not fitted. */
export function awaitedRequests(
  { registry, definition }: LoadedWorkflow,
  pending: readonly string[],
  changed: readonly string[],
): Request[] {
  if (pending.length === 0) return [];
  const unsettled = new Set([...pending, ...changed]);
  const fitted = Object.fromEntries(Object.entries(definition.fitted).filter(([id]) => !unsettled.has(id)));
  const { requests } = compile(registry, { ...definition, fitted });
  return pending.flatMap((id) => requests.get(id) ?? []);
}

/** Refuses a result under which a trained model's ids would mean something else, and warns of other changes. */
export function compareOutputs(before: Program, after: Program): string[] {
  const earlier = new Map(before.outputs.map((column) => [column.name, column]));
  const remedy = "Use --update-only statistics, or fit again and retrain.";
  if (after.outputs.length !== earlier.size || after.outputs.some(({ name }) => !earlier.has(name)))
    throw usageError(`The update would change which columns the workflow outputs. ${remedy}`);
  return after.outputs.flatMap(({ name, slot, type }) => {
    const old = earlier.get(name)!;
    const [from, to] = [old.slot, slot].map((side) => idOriginOf(side)?.firstId);
    if (from !== to) {
      throw usageError(
        `The update would renumber ${quote(name)}: with singleTable, new values in the columns before it move its first id from ${from} to ${to}. ${remedy}`,
      );
    }
    const [was, is] = [old.type, type].map(typeName);
    return was === is ? [] : [`The output ${quote(name)} was ${was}, and is now ${is}.`];
  });
}
