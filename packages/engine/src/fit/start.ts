import { type Definition, droppedInputs } from "@millrace/ops";
import type { Input } from "../input/input.ts";
import type { Runtime } from "../job/job.ts";
import { loadRegistry, pluginsUsed } from "../plugins.ts";
import { openSides, type SideInputs, sideSchemas } from "../stages/side-tables.ts";
import { type LoadedWorkflow, loadWorkflow } from "../tasks/workflow-cache.ts";

/** What a user says of a workflow. The rest of its definition comes from the data. */
export type Unfitted = Pick<Definition, "spec" | "without">;

/** Plans a workflow that has no statistics yet, against the schemas of its input and side tables. */
export async function startWorkflow(
  { store, settings }: Runtime,
  unfitted: Unfitted,
  input: Input,
): Promise<{ start: LoadedWorkflow; sides: SideInputs }> {
  const registry = await loadRegistry(settings.plugins);
  const plugins = pluginsUsed(registry, unfitted.spec);
  const sides = await openSides(store, registry, unfitted.spec);
  const definition = {
    ...unfitted,
    ...sideSchemas(sides),
    ...(plugins.length > 0 && { plugins }),
    input: input.schema,
    fitted: {},
  };
  // A misspelt name would leave the column in.
  droppedInputs(definition, unfitted.without ?? []);
  return { start: loadWorkflow({ definition, tables: {} }, registry), sides };
}
