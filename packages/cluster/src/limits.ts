import { MiB } from "@millrace/core";
import type { PoolSettings } from "@millrace/engine";
import type { Limits } from "./protocol.ts";

/** Resident in a worker beyond what a local job has: the queue's client, the logger and the metrics. */
const SERVICE_BYTES = 24 * MiB;

/** What a worker gives a job: the lower of their limits. */
export function shareOf(worker: PoolSettings, job: Limits): PoolSettings {
  return {
    ...worker,
    memoryBytes: Math.min(worker.memoryBytes, job.memoryBytes ?? worker.memoryBytes),
    threads: Math.min(worker.threads, job.threads ?? worker.threads),
    device: worker.device.kind === "gpu" ? { ...worker.device, jobMemory: job.deviceMemory } : worker.device,
    reservedBytes: SERVICE_BYTES,
  };
}
