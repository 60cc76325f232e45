import { randomUUID } from "node:crypto";
import { errorToData } from "@millrace/core";
import { ENGINE_VERSION, type PoolSettings, TASK_FORMAT, type WorkerIdentity } from "@millrace/engine";
import { Worker as Consumer, type Job } from "bullmq";
import { Health } from "../health.ts";
import type { Logger } from "../log.ts";
import { ignore } from "../redis/link.ts";
import {
  BEAT_MILLISECONDS,
  CANCEL_CHANNEL,
  isTransient,
  queueName,
  type Ticket,
  WAKE_CHANNEL,
} from "../redis/protocol.ts";
import { queueOptions } from "../redis/queues.ts";
import { isRefusal, unusable } from "../redis/refusals.ts";
import { announceWorker, retireWorker, type WorkerStatus } from "../roster.ts";
import { Claim, type Claimant } from "./claim.ts";
import { Telemetry } from "./telemetry.ts";
import { WorkerThreads } from "./worker-threads.ts";

type Device = WorkerIdentity["device"];

export interface WorkerSetup extends Claimant {
  readonly settings: PoolSettings;
  readonly device: Device;
  readonly log: Logger;
}

/** Longer than a coordinator waits to retry, so that a worker in trouble leaves the retry to another. */
const COOL_OFF_MILLISECONDS = 800;

/** Takes tickets from the queues of its device, one for each free thread. Tasks compute in threads, so locks are renewed on time. */
export class QueueWorker {
  readonly telemetry: Telemetry;
  readonly #setup: WorkerSetup;
  readonly #threads: WorkerThreads;
  readonly #consumers: Consumer<Ticket | null>[];
  readonly #claims = new Map<Claim, string>();
  readonly #counts = { completed: 0, failed: 0 };
  readonly #health: Health<"announce" | "listen" | "take">;
  #device: Device;
  #isDraining = false;
  #pausedUntil = 0;
  #wake = () => {};

  constructor(setup: WorkerSetup) {
    const { link, settings, device, lockMilliseconds } = setup;
    this.#setup = setup;
    this.#health = new Health(link, setup.log);
    this.#device = device;
    this.#threads = new WorkerThreads({ ...settings, namePrefix: `${setup.id}/` });
    this.telemetry = new Telemetry(this);
    // Tickets are fetched by hand: BullMQ's own loop would take a full load from each of the two queues.
    this.#consumers = [device.kind, "auto" as const].map((kind) =>
      new Consumer<Ticket | null>(queueName(kind), null, {
        ...queueOptions(link),
        lockDuration: lockMilliseconds,
        stalledInterval: Math.ceil(lockMilliseconds / 4),
        // The coordinator counts lost workers, and can name them.
        maxStalledCount: Number.MAX_SAFE_INTEGER,
      }).on("error", ignore),
    );
    link.subscriber.on("message", (channel: string, ticket: string) => {
      if (channel === WAKE_CHANNEL) this.#wake();
      else for (const [claim, id] of this.#claims) if (id === ticket) claim.stop();
    });
  }

  status(): WorkerStatus {
    const { id, settings } = this.#setup;
    return {
      id,
      version: ENGINE_VERSION,
      taskFormat: TASK_FORMAT,
      device: this.#device,
      threads: this.#threads.most,
      deviceSettings: settings.device,
      allow: settings.allow,
      memoryBytes: settings.memoryBytes,
      residentBytes: process.memoryUsage.rss(),
      running: this.#claims.size,
      ...this.#counts,
      draining: this.#isDraining,
      trouble: this.#health.refusalOf("take"),
    };
  }

  trouble(): string | undefined {
    return this.#isDraining ? "draining" : this.#health.trouble;
  }

  /** Stops taking tasks. `run` ends once those that it has are done. */
  drain(): void {
    this.#isDraining = true;
    this.#wake();
  }

  async run(onReady: () => void): Promise<void> {
    const { id, link, lockMilliseconds } = this.#setup;
    const heart = setInterval(() => this.#beat().catch(ignore), Math.min(BEAT_MILLISECONDS, lockMilliseconds / 4));
    try {
      const timers = this.#consumers.map((consumer) => consumer.startStalledCheckTimer());
      // A beat that meets a failover is made up for by the next.
      const beat = this.#beat().catch((error) => isRefusal(error) && Promise.reject(error));
      await Promise.all([beat, ...timers]).catch((error) => Promise.reject(unusable(link.address, error)));
      onReady();
      while (!this.#isDraining || this.#claims.size > 0) {
        const woken = new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
        while (this.#hasRoom() && (await this.#health.watch("take", this.#take()).catch(ignore)));
        await woken;
      }
    } finally {
      clearInterval(heart);
      await retireWorker(link, id).catch(ignore);
      await Promise.all([this.#threads.close(), ...this.#consumers.map((consumer) => consumer.close(true))]);
    }
  }

  #hasRoom(): boolean {
    return !this.#isDraining && Date.now() >= this.#pausedUntil && this.#claims.size < this.#threads.count;
  }

  async #beat(): Promise<void> {
    this.#wake();
    if (this.#claims.size === 0) this.#threads.rest();
    const { link, lockMilliseconds } = this.#setup;
    await Promise.all([
      this.#health.watch("announce", announceWorker(link, this.status(), lockMilliseconds)),
      // Asked again each time, since only a connection that awaits an answer notices silence.
      this.#health.watch("listen", link.subscriber.subscribe(WAKE_CHANNEL, CANCEL_CHANNEL)),
      ...[...this.#claims.keys()].flatMap((claim) => [
        claim.renew(),
        claim.tell({ state: "running", progress: claim.progress }),
      ]),
    ]);
  }

  /** False if both queues are empty. They take turns to be asked first. */
  async #take(): Promise<boolean> {
    for (const consumer of this.#consumers.reverse()) {
      const askedAt = Date.now();
      const entry = await consumer.getNextJob(randomUUID(), { block: false });
      if (!entry) continue;
      const claim = new Claim(entry as Job<Ticket>, this.#setup, askedAt);
      if (entry.data?.task) void this.#serve(claim, entry.id!);
      else await claim.release(undefined);
      return true;
    }
    return false;
  }

  async #serve(claim: Claim, id: string): Promise<void> {
    const { job, task, limits } = claim.ticket;
    const [startedAt, cpuAtStart] = [performance.now(), process.cpuUsage()];
    const finish = (outcome: string, usage?: { bytesRead: number; spilledBytes: number }) => {
      const seconds = Math.round(performance.now() - startedAt) / 1000;
      this.telemetry.record(task.kind, outcome, seconds, usage);
      const { user, system } = process.cpuUsage(cpuAtStart);
      const processCpuSeconds = (user + system) / 1e6;
      return { job, task: task.id, kind: task.kind, seconds, processCpuSeconds, bytesRead: usage?.bytesRead };
    };
    const { log } = this.#setup;
    this.#claims.set(claim, id);
    log.info({ job, task: task.id, kind: task.kind }, "task started");
    try {
      await claim.renew();
      if (!claim.signal.aborted) void claim.tell({ state: "started" });
      const options = { signal: claim.signal, onProgress: (amount: number) => (claim.progress = amount) };
      const outcome = await this.#threads.run(
        { ...task, input: undefined, claimedUntil: claim.until },
        limits,
        options,
      );
      this.#counts.completed++;
      if (outcome.worker.id.startsWith(`${this.#setup.id}/`)) {
        const { capBytes, peakBytes } = outcome.worker.device;
        this.#device = { ...this.#device, capBytes, peakBytes };
      }
      log.info(finish("done", outcome), "task done");
      await claim.release({ state: "done", retries: outcome.retries ?? 0 });
    } catch (thrown) {
      const error = errorToData(thrown);
      if (error.code === "aborted") log.info(finish("stopped"), "task stopped");
      else {
        this.#counts.failed++;
        if (isTransient(error)) this.#pausedUntil = Date.now() + COOL_OFF_MILLISECONDS;
        log.error({ ...finish("failed"), code: error.code, error: error.message }, "task failed");
      }
      await claim.release(error.code === "aborted" ? undefined : { state: "failed", error });
    } finally {
      this.#claims.delete(claim);
      this.#wake();
    }
  }
}
