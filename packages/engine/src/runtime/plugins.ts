import { statSync } from "node:fs";
import { basename } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf, usageError } from "@millrace/core";
import {
  type Definition,
  identitiesIn,
  loadOperators,
  operatorsIn,
  type Plugin,
  type Registry,
  stepsOf,
  type WorkflowSpec,
  withPlugins,
} from "@millrace/ops";

async function importPlugin(file: string): Promise<Plugin> {
  try {
    return { name: basename(file), exports: await import(pathToFileURL(file).href) };
  } catch (error) {
    const remedy = /package 'millrace'/.test(messageOf(error))
      ? ". Keep it in a project that has millrace installed."
      : "";
    throw usageError(`The plugin ${file} could not be loaded: ${messageOf(error)}${remedy}`);
  }
}

/**
 * The built-in operators and those of these modules, or at least those that `spec` needs. Only the user names modules:
 * a saved workflow or a task never does.
 */
export async function loadRegistry(files: readonly string[], spec?: WorkflowSpec): Promise<Registry> {
  // A plugin may not take the name of any.
  const builtIn = await loadOperators(files.length > 0 ? undefined : spec);
  return withPlugins(builtIn, await Promise.all(files.map(importPlugin)));
}

/** Changes when the module does. A plugin is the user's own code, so `--allow` does not apply to it. */
export function pluginVersion(file: string): string {
  const stats = statSync(file, { throwIfNoEntry: false });
  return `${file} ${stats?.size} ${stats?.mtimeMs}`;
}

/** The plugins that a spec takes an operator from, or names another export of, as `Kernel` does, as a definition records them. */
export function pluginsUsed(
  { plugins }: Registry,
  spec: WorkflowSpec,
): Pick<Definition, "plugins" | "declaredPlugins"> {
  const mentioned = new Set(stepsOf(spec).flatMap((step) => Object.values(step)));
  const names = ({ exports }: Plugin) => [...operatorsIn(exports).map(({ name }) => name), ...Object.keys(exports)];
  const used = plugins.filter((plugin) => names(plugin).some((name) => mentioned.has(name)));
  const declaredPlugins = used.flatMap(identitiesIn);
  const files = used.filter((plugin) => identitiesIn(plugin).length === 0).map(({ name }) => name);
  return { ...(declaredPlugins.length > 0 && { declaredPlugins }), ...(files.length > 0 && { plugins: files }) };
}
