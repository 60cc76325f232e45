import type { ExecutionOptions, WorkflowSpec } from "@millrace/api";
import { Workflow } from "@millrace/api/classes";
import { located } from "@millrace/core";
import { loadRegistry, PROFILE_DETAILS, resolveSettings } from "@millrace/engine";
import { mapSpecPaths, parseSpec } from "@millrace/ops";
import { parentOf, resolveUri, storage } from "@millrace/storage";
import { type Command, Option } from "commander";
import { readSpecFile } from "./spec-file.ts";
import { collect } from "./values.ts";

export interface WorkflowFlags {
  readonly workflow: string;
  readonly without?: readonly string[];
}

export const withoutOption = (): Option =>
  new Option("--without <column>", "leave out an input and the outputs that need it; may be repeated").argParser(
    collect,
  );

export function addWorkflowFlags(command: Command, meaning: string): Command {
  return command.requiredOption("--workflow <path>", meaning).addOption(withoutOption());
}

export const profileFlag = (): Option =>
  new Option("--profile <detail>", "what to save of the input's columns, for reports (default: standard)").choices(
    PROFILE_DETAILS,
  );

const narrowed = (workflow: Workflow, { without }: WorkflowFlags) => (without ? workflow.without(without) : workflow);

export async function loadSaved(flags: WorkflowFlags, options: ExecutionOptions): Promise<Workflow> {
  return narrowed(await Workflow.load(flags.workflow, options), flags);
}

/** A spec file, checked, with its paths resolved from where it lies. */
export async function readSpec(location: string, options: ExecutionOptions): Promise<WorkflowSpec> {
  const uri = resolveUri(location);
  const written = await readSpecFile(uri, resolveSettings({ memory: options.memory }).memoryBytes);
  const registry = await loadRegistry(
    options.plugins ?? [],
    located(location, () => parseSpec(undefined, written)),
  );
  return located(location, () =>
    mapSpecPaths(registry, parseSpec(registry, written), (path) => resolveUri(path, parentOf(uri))),
  );
}

/** A spec file, or the folder of a saved workflow. */
export async function loadSpecOrSaved(flags: WorkflowFlags, options: ExecutionOptions): Promise<Workflow> {
  if (await storage.stat(`${resolveUri(flags.workflow)}/workflow.json`)) return loadSaved(flags, options);
  return narrowed(Workflow.fromSpec(await readSpec(flags.workflow, options), options), flags);
}

export const isSavedWorkflow = async (inputs: readonly string[]): Promise<boolean> =>
  inputs.length === 1 && Boolean(await storage.stat(`${resolveUri(inputs[0])}/workflow.json`));
