import { usageError } from "@millrace/core";
import { allowedBy, confineStorage, loadRegistry } from "@millrace/engine";
import { resolveUri } from "@millrace/storage";
import type { Command } from "commander";
import { pluginOption } from "../flags/resources.ts";
import { addServiceFlags, allowedPrefixes, type ServiceFlags, serviceOption } from "../flags/service.ts";
import { seconds, wholeNumber } from "../flags/values.ts";

const DEFAULT_PORT = 8420;

interface Flags extends ServiceFlags {
  readonly scratch: string;
  readonly token?: string;
  readonly maxJobs: number;
  readonly waitForWorkers?: number;
  readonly plugin?: string[];
}

export function coordinator(program: Command, signal: AbortSignal): Command {
  const command = program
    .command("coordinator")
    .description("take a cluster's jobs over HTTP, and show them on a page");
  return addServiceFlags(command, `the port to listen on (default: ${DEFAULT_PORT})`)
    .addOption(
      serviceOption("--scratch <dir|uri>", "for jobs and their records; workers must reach it").makeOptionMandatory(),
    )
    .addOption(serviceOption("--token <text>", "what clients must send; needed beyond loopback"))
    .addOption(serviceOption("--max-jobs <n>", "how many jobs run at once").argParser(wholeNumber).default(4))
    .addOption(
      serviceOption(
        "--wait-for-workers <seconds>",
        "fail a job after this long with no worker (default: 30)",
      ).argParser(seconds),
    )
    .addOption(pluginOption())
    .addHelpText(
      "after",
      "\nExample:\n  millrace coordinator --redis redis://queue:6379 --scratch s3://clicks/scratch --allow s3://clicks",
    )
    .action(async (flags: Flags) => {
      const { redis, host, port = DEFAULT_PORT, token, maxJobs, waitForWorkers } = flags;
      const allow = allowedPrefixes(command);
      const scratch = resolveUri(flags.scratch);
      if (!allowedBy(allow)(scratch))
        throw usageError(`--scratch ${scratch} must be under one of the --allow prefixes.`);
      const plugins = (flags.plugin ?? []).map((file) => resolveUri(file));
      const registry = await loadRegistry(plugins);
      confineStorage(allow);
      const { jobRunner } = await import("../cluster/submitted-job.ts");
      const { runCoordinator } = await (await import("@millrace/cluster")).loadCoordinator();
      const runner = jobRunner({ cluster: { redis, scratch, waitForWorkers }, plugins }, registry, allow);
      await runCoordinator({ redis, scratch, host, port, token, maxJobs }, runner, signal);
    });
}
