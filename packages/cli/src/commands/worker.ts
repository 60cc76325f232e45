import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { usageError } from "@millrace/core";
import {
  checkDevice,
  chooseCard,
  type GpuSettings,
  listCards,
  MEMORY_FLOOR,
  resolveSettings,
  type Settings,
  shareDevice,
} from "@millrace/engine";
import type { Command } from "commander";
import { runCopies, untilParentLeaves } from "../cluster/copies.ts";
import { addMachineFlags, executionOptions, type ResourceFlags } from "../flags/resources.ts";
import { addServiceFlags, allowedPrefixes, type ServiceFlags, serviceOption } from "../flags/service.ts";
import { seconds, wholeNumber } from "../flags/values.ts";

interface Flags extends Omit<ResourceFlags, "redis" | "gpu">, ServiceFlags {
  readonly name?: string;
  readonly gpu?: number | "all";
  readonly lockDuration: number;
}

const cardSelection = (text: string) => (text === "all" ? text : wholeNumber(text));

/** One for each worker to start. */
async function devicesFor({ gpu, deviceMemory }: Flags, device: Settings["device"]): Promise<GpuSettings[]> {
  if (gpu !== undefined && device.kind === "cpu")
    throw usageError("--gpu and --device cpu contradict each other. Give one.");
  if (gpu !== undefined || device.kind === "gpu") {
    if (typeof gpu === "number") return [await chooseCard({ ...device, index: gpu })];
    const cards = await listCards(device);
    // Every worker that was started this way would take the first.
    if (gpu === undefined && cards.length > 1)
      throw usageError(`This machine has ${cards.length} GPUs. Choose with --gpu INDEX, or --gpu all.`);
    return Promise.all(cards.map(({ index }) => chooseCard({ ...device, index })));
  }
  if (deviceMemory !== undefined)
    throw usageError("--device-memory is for a GPU worker. Add --gpu 0, or leave it out.");
  return [{ ...device, kind: "cpu" }];
}

/** What sets one card's worker apart. Limits that were left to their defaults are the machine's, and so are divided. */
function flagsForCard(flags: Flags, settings: Settings, name: string, index: number, cards: number): string[] {
  const changes = {
    gpu: index,
    name: `${name}-gpu${index}`,
    port: flags.port && flags.port + index,
    memory: flags.memory ?? `${Math.max(MEMORY_FLOOR, Math.floor(settings.memoryBytes / cards))}B`,
    threads: flags.threads ?? Math.ceil(settings.threads / cards),
  };
  return Object.entries(changes).flatMap(([flag, value]) => (value === undefined ? [] : `--${flag}=${value}`));
}

export function worker(program: Command, signal: AbortSignal): Command {
  const command = program.command("worker").description("run a cluster's tasks, until stopped");
  addServiceFlags(command, "serve /healthz and /metrics on this port")
    .addOption(
      serviceOption("--gpu <index|all>", "work on this card, or start one worker for each").argParser(cardSelection),
    )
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
    const machine = resolveSettings(executionOptions({ ...flags, redis: undefined, gpu: undefined }));
    const devices = await devicesFor(flags, machine.device);
    if (devices.length > 1)
      return runCopies(
        devices.map((_, index) => flagsForCard(flags, machine, name, index, devices.length)),
        signal,
      );
    const settings = { ...machine, device: devices[0], allow };
    // Refuses a limit that leaves no room for the driver, before the driver is loaded.
    shareDevice(settings);
    const device = await checkDevice(settings.device);
    const { runWorker } = await (await import("@millrace/cluster")).loadWorker();
    await runWorker(
      { id: name, device, settings, redis, host, port, lockSeconds: lockDuration },
      untilParentLeaves(signal),
    );
  });
}
