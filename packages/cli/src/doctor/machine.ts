import { availableParallelism, totalmem } from "node:os";
import { formatSize, MiB } from "@millrace/core";
import {
  checkDevice,
  chooseCard,
  type DeviceSettings,
  listCards,
  MemoryBudget,
  type Settings,
  shareDevice,
} from "@millrace/engine";
import { createArena } from "@millrace/kernels";
import { examine, type Finding, failed, ok, type Verdict } from "./finding.ts";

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

async function checkAdapter(settings: DeviceSettings): Promise<Verdict> {
  const chosen = await chooseCard(settings);
  const { name, capBytes } = await checkDevice(chosen);
  const { software, driver, memory } = chosen.card;
  const free = memory ? ` of ${formatSize(memory.freeBytes)} free` : "";
  return ok(
    `${name} (${software ? "software, " : ""}${driver}) passed the self-test; cap ${formatSize(capBytes)}${free}`,
  );
}

/** Trouble with a GPU is a failure only where one is asked for. */
export async function checkGpus(settings: DeviceSettings): Promise<Finding[]> {
  if (settings.kind === "cpu") return [];
  const findings = [await examine("GPU", async () => ok(`${(await listCards(settings)).length} usable`))];
  const lenient = { ...settings, allowSoftware: true };
  const all = (await listCards(lenient).catch(() => [])).map(({ index }) => index);
  for (const index of settings.index === undefined ? all : [settings.index])
    findings.push(await examine(`Adapter ${index}`, () => checkAdapter({ ...lenient, index })));
  const isOptional = ({ status }: Finding) => status === "failed" && settings.kind === "auto";
  return findings.map((finding) => (isOptional(finding) ? { ...finding, status: "warning" } : finding));
}
