import { GiB, MiB } from "@millrace/core";
import { hasCompiledPatterns } from "@millrace/ops";
import { storage } from "@millrace/storage";
import { SMALL_JOB_BYTES, trialScript } from "#workers";
import type { DeviceChoice } from "../auto-device.ts";
import { chooseCard } from "../cards.ts";
import type { JobSize, Runtime } from "../job.ts";
import { MemoryBudget } from "../memory-budget.ts";
import { CLOUD_CLIENTS } from "../reservations.ts";
import { watchingSaves } from "../saved-tables.ts";
import type { Settings } from "../settings.ts";
import { openLocalExecutor } from "./local-executor.ts";
import { OWN_THREAD, type OwnThread } from "./own-thread.ts";

/** Starting a thread takes about as long as working through this much input. */
const BYTES_PER_THREAD = 4 * MiB;

/** A smaller fit would be over before a card had paid for its trial and its start. */
const LEAST_TRIAL_BYTES = 2 * GiB;

/** `auto` leaves transforms on the CPU, since a card makes them wait for every batch. */
async function deviceFor(settings: Settings, size: JobSize, signal?: AbortSignal): Promise<Partial<DeviceChoice>> {
  const { device, tuning } = settings;
  if (device.kind === "gpu") return { device: await chooseCard(device) };
  // Input that has no size yet is given the largest.
  const isLarge = size.inputBytes >= LEAST_TRIAL_BYTES && size.inputBytes < Number.MAX_SAFE_INTEGER;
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
      const { inputBytes, reservations } = size;
      const { device = settings.device, reason } = await deviceFor(settings, size, signal);
      const chosen = { ...settings, device, reservations };
      const budget = new MemoryBudget(settings.memoryBytes, reservations);
      const own = isSmall(size, chosen) && budget.covers(OWN_THREAD, settings.threads) ? ownThread : undefined;
      const workers = await openLocalExecutor(chosen, own ? 0 : Math.ceil(inputBytes / BYTES_PER_THREAD));
      return { ...(own?.before(workers, budget) ?? workers), deviceChoice: reason };
    },
  };
}
