import { usageError } from "@millrace/core";
import { resolveUri } from "@millrace/storage";
import type { Command } from "commander";
import { resourceOption } from "./resources.ts";
import { wholeNumber } from "./values.ts";

export interface ServiceFlags {
  readonly redis: string;
  readonly allow?: readonly string[];
  readonly host: string;
  readonly port?: number;
}

export const serviceOption = (flags: string, description: string) =>
  resourceOption(flags, description).helpGroup("Service:");

export function addServiceFlags(command: Command, portMeaning: string): Command {
  return command
    .addOption(serviceOption("--redis <url>", "the cluster's Redis").makeOptionMandatory())
    .addOption(serviceOption("--allow <prefix...>", "the only folders and URI prefixes to read or write (required)"))
    .addOption(serviceOption("--host <address>", "the address to listen on").default("127.0.0.1"))
    .addOption(serviceOption("--port <n>", portMeaning).argParser(wholeNumber));
}

export function allowedPrefixes(command: Command): string[] {
  const given = [command.opts<ServiceFlags>().allow ?? []].flat();
  const prefixes = command.getOptionValueSource("allow") === "env" ? given.flatMap((list) => list.split(",")) : given;
  if (prefixes.length === 0)
    throw usageError(
      "--allow is required: name the folders or URI prefixes that jobs may use, such as --allow /data s3://bucket.",
    );
  return prefixes.map((prefix) => resolveUri(prefix.trim()));
}
