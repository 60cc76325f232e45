import { loadRegistry, type PoolSettings, type WorkerIdentity } from "@millrace/engine";
import { listen } from "../http.ts";
import { createLog } from "../log.ts";
import { openLink } from "../redis/link.ts";
import { QueueWorker } from "./queue-worker.ts";

export interface WorkerOptions extends WorkerIdentity {
  readonly redis: string;
  readonly settings: PoolSettings;
  /** How long a silent worker keeps its tasks. */
  readonly lockSeconds: number;
  readonly host: string;
  /** For the health check and metrics. With none, nothing listens. */
  readonly port: number | undefined;
}

/** Serves a cluster until `signal` is aborted, and then finishes the tasks that it has. */
export async function runWorker(options: WorkerOptions, signal: AbortSignal): Promise<void> {
  const { id, device, settings, host, port } = options;
  // A plugin that cannot load is the worker's fault, and must not wait to fail someone's job.
  await loadRegistry(settings.plugins);
  const log = createLog({ worker: id });
  using link = await openLink(options.redis);
  const lockMilliseconds = Math.ceil(1000 * options.lockSeconds);
  const worker = new QueueWorker({ id, device, settings, link, lockMilliseconds, log });
  const drain = () => {
    log.info({ running: worker.status().running }, "draining");
    worker.drain();
  };
  if (signal.aborted) drain();
  else signal.addEventListener("abort", drain);
  using server =
    port === undefined
      ? undefined
      : await listen(worker.telemetry.routes(), host, port).catch(async (error) => {
          worker.drain();
          await worker.run(() => {});
          throw error;
        });
  const { threads, memoryBytes, allow } = settings;
  await worker.run(() =>
    log.info({ redis: link.address, url: server?.url, threads, memoryBytes, device, allow }, "ready"),
  );
  log.info("stopped");
}
