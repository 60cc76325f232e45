import { randomUUID } from "node:crypto";
import { type ErrorCode, errorToData, MillraceError, messageOf, usageError } from "@millrace/core";
import { type JobOptions, Lease, type Progress, type Report } from "@millrace/engine";
import { listAll, type ObjectStore, readJson, writeJson } from "@millrace/storage";
import type { Logger } from "../log.ts";

/** What the coordinator's jobs are, and how to carry them out. */
export interface JobRunner<Request> {
  /** Checks a request as it arrives. */
  accept(body: unknown): Promise<{ title: string; request: Request }>;
  run(request: Request, options: JobOptions & { isRerun: boolean }): Promise<Report>;
}

export interface JobRecord<Request> {
  readonly id: string;
  readonly title: string;
  readonly request: Request;
  readonly submittedAt: string;
  state: "queued" | "running" | "succeeded" | "failed" | "cancelled";
  /** More than one if a coordinator stopped during it. */
  starts: number;
  stages: Progress[];
  finishedAt?: string;
  report?: Report;
  error?: { readonly code: ErrorCode; readonly message: string };
}

const FINISHED_KEPT = 100;
const MOST_UNFINISHED = 1000;

const isUnfinished = ({ state }: JobRecord<unknown>) => state === "queued" || state === "running";

/** The coordinator's jobs. Their records are in scratch, not Redis, so that they outlast a restart of either. */
export class JobBoard<Request> {
  readonly #store: ObjectStore;
  readonly #folder: string;
  readonly #runner: JobRunner<Request>;
  readonly #mostAtOnce: number;
  readonly #log: Logger;
  readonly #records = new Map<string, JobRecord<Request>>();
  readonly #running = new Map<string, { readonly stop: AbortController; readonly ended: Promise<void> }>();
  #lease: Lease | undefined;
  #isOpen = false;

  constructor(store: ObjectStore, scratch: string, runner: JobRunner<Request>, mostAtOnce: number, log: Logger) {
    this.#store = store;
    this.#folder = `${scratch}/coordinator`;
    this.#runner = runner;
    this.#mostAtOnce = mostAtOnce;
    this.#log = log;
  }

  /** Takes over the records of an earlier coordinator. */
  async load(): Promise<void> {
    this.#lease = await Lease.acquire(this.#store, this.#folder);
    if (!this.#lease)
      throw new MillraceError(
        "cluster",
        `Another coordinator is using ${this.#folder}. Give this one its own --scratch or, if that one has died, wait a minute.`,
      );
    const files = (await listAll(this.#store, `${this.#folder}/jobs`)).filter(({ uri }) => uri.endsWith(".json"));
    const records = await Promise.all(files.map(({ uri }) => readJson<JobRecord<Request>>(this.#store, uri)));
    for (const record of records
      .flatMap((each) => each ?? [])
      .sort((a, b) => a.submittedAt.localeCompare(b.submittedAt)))
      this.#records.set(record.id, isUnfinished(record) ? { ...record, state: "queued" } : record);
  }

  start(): void {
    this.#isOpen = true;
    this.#startWaiting();
  }

  /** Newest first. */
  list(): JobRecord<Request>[] {
    return [...this.#records.values()].reverse();
  }

  get(id: string): JobRecord<Request> | undefined {
    return this.#records.get(id);
  }

  async submit(body: unknown): Promise<JobRecord<Request>> {
    if (this.list().filter(isUnfinished).length >= MOST_UNFINISHED)
      throw usageError(`${MOST_UNFINISHED} jobs are unfinished already. Wait for some, or cancel them.`);
    const accepted = await this.#runner.accept(body);
    const submittedAt = new Date().toISOString();
    const record: JobRecord<Request> = {
      id: randomUUID(),
      ...accepted,
      submittedAt,
      state: "queued",
      starts: 0,
      stages: [],
    };
    await this.#save(record);
    this.#records.set(record.id, record);
    this.#startWaiting();
    return record;
  }

  /** Resolves once the job has stopped and cleaned up. A finished job stays as it is. */
  async cancel(record: JobRecord<Request>): Promise<void> {
    const running = this.#running.get(record.id);
    running?.stop.abort();
    if (running) await running.ended;
    else if (record.state === "queued") await this.#finish(record, { state: "cancelled" });
  }

  /** Stops the running jobs, leaving their finished tasks and their records for the next coordinator. */
  async close(): Promise<void> {
    this.#isOpen = false;
    const running = [...this.#running.values()];
    for (const { stop } of running) stop.abort(new MillraceError("cluster", "The coordinator is stopping."));
    await Promise.all(running.map(({ ended }) => ended));
    await this.#lease?.release();
  }

  #startWaiting(): void {
    for (const record of this.#records.values()) {
      if (!this.#isOpen || this.#running.size >= this.#mostAtOnce) return;
      if (record.state !== "queued") continue;
      const stop = new AbortController();
      const ended = this.#run(record, stop.signal)
        .catch((error) => this.#log.error({ job: record.id, error: messageOf(error) }, "job not recorded"))
        .finally(() => {
          this.#running.delete(record.id);
          this.#startWaiting();
        });
      this.#running.set(record.id, { stop, ended });
    }
  }

  async #run(record: JobRecord<Request>, signal: AbortSignal): Promise<void> {
    Object.assign(record, { state: "running", starts: record.starts + 1, stages: [] });
    const onProgress = (progress: Progress) => {
      const { stages } = record;
      stages[stages.length - (stages.at(-1)?.stage === progress.stage ? 1 : 0)] = progress;
    };
    this.#log.info({ job: record.id, starts: record.starts }, "job started");
    const ending = await this.#save(record)
      .then(() => this.#runner.run(record.request, { signal, onProgress, isRerun: record.starts > 1 }))
      .then(
        (report) => ({ state: "succeeded", report }) as const,
        (thrown: unknown) => {
          if (signal.aborted)
            return signal.reason instanceof MillraceError ? undefined : ({ state: "cancelled" } as const);
          const { code, message } = errorToData(thrown);
          return { state: "failed", error: { code, message } } as const;
        },
      );
    if (ending) await this.#finish(record, ending);
  }

  async #finish(
    record: JobRecord<Request>,
    ending: Pick<JobRecord<Request>, "state" | "report" | "error">,
  ): Promise<void> {
    Object.assign(record, ending, { finishedAt: new Date().toISOString() });
    await this.#save(record);
    this.#log.info({ job: record.id, error: record.error?.message }, `job ${record.state}`);
    const finished = this.list().filter((each) => !isUnfinished(each));
    for (const { id } of finished.sort((a, b) => b.finishedAt!.localeCompare(a.finishedAt!)).slice(FINISHED_KEPT)) {
      this.#records.delete(id);
      await this.#store.remove(this.#uriOf(id));
    }
  }

  #save(record: JobRecord<Request>): Promise<unknown> {
    return writeJson(this.#store, this.#uriOf(record.id), record);
  }

  #uriOf(id: string): string {
    return `${this.#folder}/jobs/${id}.json`;
  }
}
