import { Dataset } from "@millrace/api";
import type { Command } from "commander";

export type InputFlags = Record<never, never>;

export function addInputFlags(command: Command): Command {
  return command.argument("<input...>", "files, folders, globs or URIs");
}

export function openDataset(inputs: readonly string[], _flags: InputFlags): Promise<Dataset> {
  return Dataset.open(inputs);
}
