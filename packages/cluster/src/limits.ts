import { MiB } from "@millrace/core";
import { CLOUD_CLIENTS, type PoolSettings, type Reservation } from "@millrace/engine";
import { schemeOf } from "@millrace/storage";
import type { Limits } from "./redis/protocol.ts";

const SERVICE: Reservation = {
  owner: "the queue's client, the log and the metrics",
  processBytes: 24 * MiB,
  threadBytes: 0,
};

/** What a worker gives a job: the lower of their limits. */
export function shareOf(worker: PoolSettings, job: Limits): PoolSettings {
  return {
    ...worker,
    memoryBytes: Math.min(worker.memoryBytes, job.memoryBytes ?? worker.memoryBytes),
    threads: Math.min(worker.threads, job.threads ?? worker.threads),
    device: worker.device.kind === "gpu" ? { ...worker.device, jobMemory: job.deviceMemory } : worker.device,
    reservations: [SERVICE, ...(worker.allow?.some(schemeOf) ? [CLOUD_CLIENTS] : []), ...(job.reservations ?? [])],
  };
}
