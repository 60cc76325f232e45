import { clamp, GiB } from "@millrace/core";
import { hasCompiledPatterns } from "@millrace/ops";
import { storage } from "@millrace/storage";
import { SMALL_JOB_BYTES, startSpareWorker, trialScript } from "#workers";
import type { DeviceChoice } from "../auto-device.ts";
import { chooseCard, devicesFor, type GpuSettings, loadGpu } from "../cards.ts";
import type { JobSize, Runtime } from "../job.ts";
import { BYTES_PER_THREAD } from "../machine.ts";
import { MEMORY_FLOOR, MemoryBudget } from "../memory-budget.ts";
import { CLOUD_CLIENTS } from "../reservations.ts";
import { watchingSaves } from "../saved-tables.ts";
import type { DeviceSettings, Settings } from "../settings.ts";
import { isCardLingering, openLocalExecutor, stopIdleThreads } from "./local-executor.ts";
import { OWN_THREAD, type OwnThread } from "./own-thread.ts";

/** For each thread. A smaller fit would be over before a card had paid for its trial and its start. */
const LEAST_TRIAL_BYTES = 2 * GiB;

const threadsWorth = ({ inputBytes }: JobSize): number => Math.ceil(inputBytes / BYTES_PER_THREAD);

/** The card of the latest job that asked for one. */
let lastCard: { readonly asked: DeviceSettings; readonly chosen: GpuSettings } | undefined;

/** Listing the cards loads their driver, which takes as long as starting the threads that will open one. */
async function prepareCard({ device, threads, memoryBytes }: Settings, size: JobSize): Promise<GpuSettings> {
  if (isCardLingering() && lastCard?.asked === device) return lastCard.chosen;
  await Promise.all([loadGpu(), stopIdleThreads()]);
  startSpareWorker(
    devicesFor(clamp(threadsWorth(size), 1, Math.min(threads, memoryBytes / MEMORY_FLOOR))),
    "gpu-thread",
  );
  lastCard = { asked: device, chosen: await chooseCard(device) };
  return lastCard.chosen;
}

/** `auto` leaves transforms on the CPU, since a card makes them wait for every batch. */
async function deviceFor(settings: Settings, size: JobSize, signal?: AbortSignal): Promise<Partial<DeviceChoice>> {
  const { device, tuning } = settings;
  if (device.kind === "gpu") return { device: await prepareCard(settings, size) };
  // Input that has no size yet is given the largest.
  const isLarge = size.inputBytes >= settings.threads * LEAST_TRIAL_BYTES && size.inputBytes < Number.MAX_SAFE_INTEGER;
  if (device.kind === "cpu" || !size.isFit || !(isLarge || tuning.trialBatches)) return {};
  const { chooseDevice } = await import("../auto-device.ts");
  return chooseDevice({ ...settings, reservations: size.reservations }, trialScript(), tuning.trialBatches, signal);
}

let ownThread: OwnThread | undefined;

export function useOwnThread(thread: OwnThread): void {
  ownThread = thread;
}

/** Tasks that wait for a network, a card, or a user's code or patterns are not small, whatever they read. */
function isSmall({ totalBytes = Number.POSITIVE_INFINITY, reservations }: JobSize, { device, plugins }: Settings) {
  return (
    totalBytes < SMALL_JOB_BYTES &&
    !reservations.includes(CLOUD_CLIENTS) &&
    device.kind !== "gpu" &&
    plugins.length === 0 &&
    !hasCompiledPatterns()
  );
}

export function localRuntime(settings: Settings): Runtime {
  return {
    settings,
    store: watchingSaves(storage),
    async openExecutor(size, signal) {
      const { reservations } = size;
      const { device = settings.device, reason } = await deviceFor(settings, size, signal);
      const chosen = { ...settings, device, reservations };
      const budget = new MemoryBudget(settings.memoryBytes, reservations);
      const own = isSmall(size, chosen) && budget.covers(OWN_THREAD, settings.threads) ? ownThread : undefined;
      const workers = await openLocalExecutor(
        chosen,
        own ? 0 : threadsWorth(size),
        size.isFollowed && settings.device.kind === "gpu",
      );
      return { ...(own?.before(workers, budget) ?? workers), deviceChoice: reason };
    },
  };
}
