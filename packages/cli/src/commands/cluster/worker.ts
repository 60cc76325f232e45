import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { usageError } from "@millrace/core";
import { resolveSettings } from "@millrace/engine";
import { cpuDevice } from "@millrace/kernels";
import type { Command } from "commander";
import { addMachineFlags, executionOptions, type ResourceFlags, seconds } from "../../flags/resources.ts";
import { addServiceFlags, allowedPrefixes, type ServiceFlags, serviceOption } from "./service-flags.ts";

interface Flags extends Omit<ResourceFlags, "redis">, ServiceFlags {
  readonly name?: string;
  readonly lockDuration: number;
}

export function worker(program: Command, signal: AbortSignal): Command {
  const command = program.command("worker").description("run a cluster's tasks, until stopped");
  addServiceFlags(command, "serve /healthz and /metrics on this port")
    .addOption(serviceOption("--name <name>", "its name in reports (default: the host's, with a random suffix)"))
    .addOption(
      serviceOption("--lock-duration <seconds>", "how long it keeps its tasks if it falls silent")
        .argParser(seconds)
        .default(15),
    )
    .addHelpText("after", "\nExample:\n  millrace worker --redis redis://queue:6379 --allow s3://clicks --memory 8GiB");
  return addMachineFlags(command).action(async (flags: Flags) => {
    const { redis, host, port, lockDuration, name = `${hostname()}-${randomBytes(3).toString("hex")}` } = flags;
    const allow = allowedPrefixes(command);
    if (lockDuration < 1) throw usageError("--lock-duration must be at least 1 second.");
    const settings = resolveSettings(executionOptions({ ...flags, redis: undefined }));
    const { runWorker } = await (await import("@millrace/cluster")).loadWorker();
    await runWorker(
      {
        id: name,
        device: cpuDevice.report(),
        settings: { ...settings, allow },
        redis,
        host,
        port,
        lockSeconds: lockDuration,
      },
      signal,
    );
  });
}
