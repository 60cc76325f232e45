import { usageError } from "@millrace/core";
import { ExecutionOptions as LocalOptions, localRuntime, type Runtime, resolveSettings } from "@millrace/engine";

/** Where and how a job runs. */
export type ExecutionOptions = LocalOptions;

const EXECUTION_KEYS = new Set([...Object.keys(LocalOptions.shape), "cluster"]);

export function runtimeFor(options: ExecutionOptions): Runtime {
  return localRuntime(resolveSettings(options));
}

/** Separates the options that say where a job runs from the rest. */
export function splitExecutionOptions<Options extends object>(
  options: Options,
): [ExecutionOptions, Omit<Options, keyof ExecutionOptions>] {
  const entries = Object.entries(options).filter(([, value]) => value !== undefined);
  const part = (execution: boolean) =>
    Object.fromEntries(entries.filter(([key]) => EXECUTION_KEYS.has(key) === execution));
  return [part(true), part(false) as Omit<Options, keyof ExecutionOptions>];
}

/** An option in the wrong place is an error, never ignored: a cluster that was asked for must not be silently off. */
export function refuseExecutionOptions(options: object, method: string): void {
  const [key] = Object.keys(splitExecutionOptions(options)[0]);
  if (key)
    throw usageError(
      `${method} does not take "${key}". Where a job runs is set in one place: new Workflow(branches, { ${key} }).`,
    );
}
