import type { ExecutionOptions } from "@millrace/api";
import { usageError, withoutUndefined } from "@millrace/core";
import { type Command, Option } from "commander";
import { collect, seconds, wholeNumber } from "./values.ts";

export interface ResourceFlags {
  readonly memory?: string;
  readonly threads?: number;
  readonly scratch?: string;
  readonly redis?: string;
  readonly waitForWorkers?: number;
  readonly device?: "auto" | "cpu" | "gpu";
  readonly gpu?: number;
  readonly deviceMemory?: string;
  readonly allowSoftwareGpu?: boolean;
  readonly plugin?: string[];
}

/** A flag that can also be set as `MILLRACE_<FLAG>`. */
export function resourceOption(flags: string, description: string): Option {
  const option = new Option(flags, description).helpGroup("Resources:");
  return option.env(`MILLRACE_${option.name().toUpperCase().replaceAll("-", "_")}`);
}

export const memoryOption = () =>
  resourceOption("--memory <size>", "the most memory to use, such as 2GiB (default: half the machine's)");
export const threadsOption = () =>
  resourceOption("--threads <n>", "the most threads to use (default: one for each core)").argParser(wholeNumber);
export const pluginOption = () =>
  new Option("--plugin <file>", "a module that exports operators; may be repeated").argParser(collect);

/** What one process may use. */
export function addMachineFlags(command: Command): Command {
  return command
    .addOption(pluginOption())
    .addOption(memoryOption())
    .addOption(threadsOption())
    .addOption(resourceOption("--device <kind>", "where statistics are computed").choices(["auto", "cpu", "gpu"]))
    .addOption(
      resourceOption("--device-memory <size>", "the most GPU memory to use: a size, or a fraction of the card"),
    )
    .addOption(
      new Option(
        "--allow-software-gpu",
        "accept a software Vulkan driver as the GPU (env: MILLRACE_ALLOW_SOFTWARE_GPU)",
      ).helpGroup("Resources:"),
    );
}

export function addResourceFlags(command: Command): Command {
  // With no variable, since MILLRACE_GPU is a worker's and may be "all".
  const gpu = new Option("--gpu <index>", "use this card (default: the first discrete one)").argParser(wholeNumber);
  return addMachineFlags(command)
    .addOption(gpu.helpGroup("Resources:"))
    .addOption(resourceOption("--scratch <dir|uri>", "where spilled data goes (default: the temporary folder)"))
    .addOption(resourceOption("--redis <url>", "run on the workers of this cluster, which must reach --scratch"))
    .addOption(
      resourceOption("--wait-for-workers <seconds>", "fail after this long with no worker (default: 30)").argParser(
        seconds,
      ),
    );
}

export function executionOptions({
  redis,
  waitForWorkers,
  memory,
  threads,
  scratch,
  device,
  gpu,
  deviceMemory,
  allowSoftwareGpu,
  plugin,
}: ResourceFlags): ExecutionOptions {
  if (redis === undefined && waitForWorkers !== undefined) throw usageError("--wait-for-workers needs --redis.");
  return withoutUndefined({
    ...(redis !== undefined && { cluster: { redis, waitForWorkers } }),
    memory,
    threads,
    scratch,
    device,
    gpu,
    plugins: plugin,
    deviceMemory: deviceMemory !== undefined && Number(deviceMemory) <= 1 ? Number(deviceMemory) : deviceMemory,
    // Commander would take any value of the variable, even "0", as yes.
    allowSoftwareGpu:
      allowSoftwareGpu ?? (/^(1|true|yes)$/i.test(process.env.MILLRACE_ALLOW_SOFTWARE_GPU ?? "") || undefined),
  });
}
