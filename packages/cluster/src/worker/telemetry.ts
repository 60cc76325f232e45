import type { Hono } from "hono";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { healthRoutes } from "../health.ts";
import type { WorkerStatus } from "../roster.ts";

interface Observed {
  status(): WorkerStatus;
  /** Why it should get no work, if so. */
  trouble(): string | undefined;
}

/** A worker's Prometheus metrics and health check. */
export class Telemetry {
  readonly #registry = new Registry();
  readonly #worker: Observed;
  readonly #seconds = new Histogram({
    name: "millrace_task_duration_seconds",
    help: "Time spent on tasks, by kind and by how they ended",
    labelNames: ["kind", "outcome"],
    buckets: [0.01, 0.1, 1, 10, 60, 300, 1800],
    registers: [this.#registry],
  });
  readonly #read = this.#counter("millrace_read_bytes_total", "Bytes that finished tasks read");
  readonly #spilled = this.#counter("millrace_spilled_bytes_total", "Bytes that finished tasks spilled");

  constructor(worker: Observed) {
    this.#worker = worker;
    this.#gauge("millrace_tasks_running", "Tasks running now", ({ running }) => running);
    this.#gauge("millrace_threads", "Tasks that can run at once", ({ threads }) => threads);
    this.#gauge("millrace_memory_limit_bytes", "The cap on resident memory", ({ memoryBytes }) => memoryBytes);
    this.#gauge("millrace_device_memory_limit_bytes", "The cap on GPU memory", ({ device }) => device.capBytes);
    this.#gauge("millrace_device_memory_peak_bytes", "The most GPU memory held", ({ device }) => device.peakBytes);
  }

  record(kind: string, outcome: string, seconds: number, usage = { bytesRead: 0, spilledBytes: 0 }): void {
    this.#seconds.observe({ kind, outcome }, seconds);
    this.#read.inc(usage.bytesRead);
    this.#spilled.inc(usage.spilledBytes);
  }

  routes(): Hono {
    collectDefaultMetrics({ register: this.#registry });
    return healthRoutes(() => this.#worker.trouble()).get("/metrics", async (context) =>
      context.body(await this.#registry.metrics(), 200, { "content-type": this.#registry.contentType }),
    );
  }

  #counter(name: string, help: string): Counter {
    return new Counter({ name, help, registers: [this.#registry] });
  }

  #gauge(name: string, help: string, read: (status: WorkerStatus) => number): void {
    const gauge: Gauge = new Gauge({
      name,
      help,
      registers: [this.#registry],
      collect: () => gauge.set(read(this.#worker.status())),
    });
  }
}
