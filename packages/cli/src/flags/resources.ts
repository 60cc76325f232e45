import type { ExecutionOptions } from "@millrace/api";
import { type Command, InvalidArgumentError, Option } from "commander";

export interface ResourceFlags {
  readonly memory?: string;
  readonly threads?: number;
  readonly scratch?: string;
  readonly device?: "auto" | "cpu" | "gpu";
  readonly deviceMemory?: string;
  readonly allowSoftwareGpu?: boolean;
  readonly plugin?: string[];
}

export const collect = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

export function wholeNumber(text: string): number {
  if (!/^\d[\d_]*$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text.replaceAll("_", ""));
}

/** A flag that can also be set as `MILLRACE_<FLAG>`. */
export function resourceOption(flags: string, description: string): Option {
  const option = new Option(flags, description).helpGroup("Resources:");
  return option.env(`MILLRACE_${option.name().toUpperCase().replaceAll("-", "_")}`);
}

export function addResourceFlags(command: Command): Command {
  return command
    .option("--plugin <file>", "a module that exports operators; may be repeated", collect)
    .addOption(resourceOption("--memory <size>", "the most memory to use, such as 2GiB (default: half the machine's)"))
    .addOption(
      resourceOption("--threads <n>", "the most threads to use (default: one for each core)").argParser(wholeNumber),
    )
    .addOption(resourceOption("--scratch <dir>", "where spilled data goes (default: the temporary folder)"))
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

export function executionOptions({
  memory,
  threads,
  scratch,
  device,
  deviceMemory,
  allowSoftwareGpu,
  plugin,
}: ResourceFlags): ExecutionOptions {
  return {
    memory,
    threads,
    scratch,
    device,
    plugins: plugin,
    deviceMemory: deviceMemory !== undefined && Number(deviceMemory) <= 1 ? Number(deviceMemory) : deviceMemory,
    // Commander would take any value of the variable, even "0", as yes.
    allowSoftwareGpu:
      allowSoftwareGpu ?? (/^(1|true|yes)$/i.test(process.env.MILLRACE_ALLOW_SOFTWARE_GPU ?? "") || undefined),
  };
}
