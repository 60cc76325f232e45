// A lineage tells which workflows give a value the same id. A fit starts one, and each update that gives out new ids
// adds to it. So two workflows agree on every id that both have if one's lineage is the start of the other's.
import { createHash } from "node:crypto";
import type { Definition } from "@millrace/ops";
import { FIT_FILES } from "../../plan/fit-rows.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";

export type Lineage = readonly string[];

/** It is saved, so it must not depend on the release, nor on where the data lay. */
function digestOf({ spec, fitted }: Definition): string {
  const statistics = Object.entries(fitted)
    .filter(([id]) => id !== FIT_FILES)
    .sort(([a], [b]) => (a < b ? -1 : 1));
  return createHash("sha256")
    .update(JSON.stringify([spec, statistics]))
    .digest("hex")
    .slice(0, 32);
}

/** The lineage with the present statistics as its latest entry. */
export const nextLineage = (definition: Definition): Lineage => [...(definition.lineage ?? []), digestOf(definition)];

export const extendLineage = <Workflow extends LoadedWorkflow>(workflow: Workflow): Workflow => ({
  ...workflow,
  definition: { ...workflow.definition, lineage: nextLineage(workflow.definition) },
});

export const sharesIds = (a: Lineage, b: Lineage): boolean =>
  a.slice(0, b.length).every((entry, at) => entry === b[at]);
