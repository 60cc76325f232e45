import { availableParallelism, totalmem } from "node:os";
import { formatSize, MiB } from "@millrace/core";
import {
  checkDevice,
  type DeviceSettings,
  MemoryBudget,
  type Settings,
  shareDevice,
  usableCards,
} from "@millrace/engine";
import type { Adapter } from "@millrace/gpu";
import { createArena } from "@millrace/kernels";
import { examine, type Finding, failed, ok, type Verdict, warning } from "./finding.ts";

export function checkNode(): Verdict {
  const [major, minor] = process.versions.node.split(".").map(Number);
  const detail = `${process.versions.node} on ${process.platform} ${process.arch}`;
  if (major === 20 ? minor < 19 : major < 20) return failed(detail, "Install Node 20.19 or later.");
  createArena(MiB);
  return ok(`${detail}, with WebAssembly SIMD`);
}

export function checkMemory(settings: Settings): Verdict {
  const containerBytes = process.constrainedMemory() || Number.POSITIVE_INFINITY;
  const [allowedBytes, owner] = containerBytes < totalmem() ? [containerBytes, "container"] : [totalmem(), "machine"];
  const detail = `a limit of ${formatSize(settings.memoryBytes)}, of the ${owner}'s ${formatSize(allowedBytes)}`;
  if (settings.memoryBytes > allowedBytes)
    return failed(detail, `Lower --memory, or give the ${owner} more. The system would kill the job.`);
  const { memoryBytes, threads, reservations } = shareDevice(settings);
  // Only address space, but a cap on virtual memory refuses even that.
  createArena(new MemoryBudget(memoryBytes, reservations).arenaBytes(threads));
  return ok(`${detail}; threads: ${threads}, cores: ${availableParallelism()}`);
}

async function checkAdapter({ name, driver, software }: Adapter, settings: DeviceSettings): Promise<Verdict> {
  const { capBytes } = await checkDevice({ ...settings, kind: "gpu", allowSoftware: true, adapter: name });
  return ok(`${name} (${software ? "software, " : ""}${driver}) passed the self-test; cap ${formatSize(capBytes)}`);
}

/** Trouble with a GPU is a failure only where one is asked for. */
export async function checkGpus(settings: DeviceSettings): Promise<Finding[]> {
  if (settings.kind === "cpu") return [];
  let adapters: Adapter[] = [];
  const findings = [
    await examine("GPU", async () => {
      adapters = await (await import("@millrace/gpu")).listAdapters();
      const { length } = usableCards(adapters, settings);
      if (new Set(adapters.map(({ name }) => name)).size === adapters.length) return ok(`${length} usable`);
      const remedy =
        "Only the first can be used here. Run one container for each card: docker run --gpus device=INDEX --runtime nvidia.";
      return warning("several cards have the same name", remedy);
    }),
  ];
  for (const [index, adapter] of adapters.entries())
    findings.push(await examine(`Adapter ${index}`, () => checkAdapter(adapter, settings)));
  const isOptional = ({ status }: Finding) => status === "failed" && settings.kind === "auto";
  return findings.map((finding) => (isOptional(finding) ? { ...finding, status: "warning" } : finding));
}
