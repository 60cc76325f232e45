import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { promisify } from "node:util";
import { formatSize, GiB, messageOf, throwIfAborted } from "@millrace/core";
import type { Card } from "@millrace/gpu";
import { type GpuSettings, loadGpu, MOST_FED_THREADS, shareDevice } from "./cards.ts";
import { MemoryBudget, type Reservation } from "./memory-budget.ts";
import type { Settings } from "./settings.ts";

interface Resources extends Pick<Settings, "memoryBytes" | "threads" | "device"> {
  readonly reservations?: readonly Reservation[];
}

export interface TrialRequest {
  readonly memory: GpuSettings["memory"];
  readonly batches?: number;
}

export type Trial = { readonly card: Card; readonly speedUp: number } | { readonly failure: string };

export interface DeviceChoice {
  readonly device: GpuSettings;
  /** What was chosen and why, for the report. */
  readonly reason: string;
}

const TRIAL_MILLISECONDS = 30_000;
/** The part of a fit that stays on the host with any card. One thread beside an H200 takes 0.54 of its time alone. */
const HOST_SHARE = 0.5;
/** A forecast is rough, so a card must promise this much. */
const LEAST_GAIN = 1.15;
/** With less, the driver's part might make a job fail that fits on the CPU. */
const LEAST_MEMORY_BYTES = 2 * GiB;

/** How many times as fast a fit should be on a card, whose statistics run `speedUp` times as fast as a thread's. */
export function forecastGain(speedUp: number, gpuThreads: number, cpuThreads: number): number {
  return gpuThreads / cpuThreads / (HOST_SHARE + (1 - HOST_SHARE) / speedUp);
}

const onCpu = ({ device }: Resources, why: string): DeviceChoice => ({
  device,
  reason: `--device auto chose the CPU: ${why}`,
});

export function judgeTrial(settings: Resources, trial: Trial): DeviceChoice {
  if ("failure" in trial) return onCpu(settings, `no card could be tried. ${trial.failure}`);
  const { card, speedUp } = trial;
  const device: GpuSettings = { ...settings.device, kind: "gpu", card, statisticsOnly: true };
  const [besideCard, cpuThreads] = [shareDevice({ ...settings, device }), settings].map((each) =>
    new MemoryBudget(each.memoryBytes, each.reservations).threadsUpTo(each.threads),
  );
  const gpuThreads = Math.min(besideCard, MOST_FED_THREADS);
  const gain = forecastGain(speedUp, gpuThreads, cpuThreads);
  const why =
    `${card.name} computed statistics ${speedUp.toFixed(2)} times as fast as one CPU thread. Fed by ${gpuThreads} ` +
    `of ${cpuThreads} threads, it should fit ${gain.toFixed(2)} times as fast as the CPU, and needs ${LEAST_GAIN}.`;
  return gain >= LEAST_GAIN ? { device, reason: `--device auto chose the GPU: ${why}` } : onCpu(settings, why);
}

async function mayHaveCard(): Promise<boolean> {
  const { nvidiaCards } = await loadGpu();
  if (process.platform !== "linux") return true;
  return existsSync("/dev/dri") || existsSync("/dev/dxg") || (await nvidiaCards()).length > 0;
}

/** Times a card against the CPU, and takes it if the fit should be faster there. Never a software driver. */
export async function chooseDevice(
  settings: Resources,
  trialScript: string,
  batches: number | undefined,
  signal?: AbortSignal,
): Promise<DeviceChoice> {
  if (!(await mayHaveCard())) return onCpu(settings, "this machine has no card.");
  if (settings.memoryBytes < LEAST_MEMORY_BYTES)
    return onCpu(settings, `it tries a card only with a --memory of ${formatSize(LEAST_MEMORY_BYTES)} or more.`);
  const request: TrialRequest = { memory: settings.device.memory, batches };
  const options = { timeout: TRIAL_MILLISECONDS, killSignal: "SIGKILL", signal } as const;
  const trial = await promisify(execFile)(process.execPath, [trialScript, JSON.stringify(request)], options)
    .then(({ stdout }): Trial => JSON.parse(stdout.split("\n").findLast((line) => line.startsWith("{")) ?? ""))
    .catch((error: { killed?: boolean; signal?: string }): Trial => {
      const ending = error.signal ? `ended with ${error.signal}` : `failed (${messageOf(error).split("\n")[0]})`;
      const what = error.killed ? `took over ${TRIAL_MILLISECONDS / 1000} seconds` : ending;
      return { failure: `Its trial ${what}. Check the driver with "millrace doctor".` };
    });
  throwIfAborted(signal);
  return judgeTrial(settings, trial);
}
