import { randomUUID } from "node:crypto";
import { type ErrorCode, errorToData, MillraceError, messageOf, usageError } from "@millrace/core";
import { type JobOptions, Lease, type Progress, type Report, Scratch } from "@millrace/engine";
import { listAll, type ObjectStore, readJson, writeJson } from "@millrace/storage";
import type { Logger } from "../log.ts";
import { type Course, CourseKeeper } from "./course.ts";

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
  /** The whole job, across restarts, whereas `report` is of the last run. Released coordinators kept none. */
  course?: Course;
  /** When it was asked to stop, which may take as long as a dead worker's lock. */
  cancelledAt?: string;
  finishedAt?: string;
  report?: Report;
  error?: { readonly code: ErrorCode; readonly message: string };
}

const FINISHED_KEPT = 100;
const MOST_UNFINISHED = 1000;

const isUnfinished = ({ state }: JobRecord<unknown>) => state === "queued" || state === "running";

/** The coordinator's jobs. Their records are in scratch, not Redis, so that they outlast a restart of either. */
export class JobBoard<Request> {
  #store: ObjectStore;
  readonly #folder: string;
  readonly #runner: JobRunner<Request>;
  readonly #mostAtOnce: number;
  readonly #log: Logger;
  readonly #records = new Map<string, JobRecord<Request>>();
  readonly #running = new Map<string, { readonly stop: AbortController; readonly ended: Promise<void> }>();
  /** The last write of each record that has one under way. */
  readonly #saving = new Map<string, Promise<unknown>>();
  #lease: Lease | undefined;
  readonly #closing = new AbortController();
  #isOpen = false;

  constructor(store: ObjectStore, scratch: string, runner: JobRunner<Request>, mostAtOnce: number, log: Logger) {
    this.#store = store;
    this.#folder = `${scratch}/coordinator`;
    this.#runner = runner;
    this.#mostAtOnce = mostAtOnce;
    this.#log = log;
  }

  /** Once loaded: aborted if another coordinator has taken the records over. */
  get lost(): AbortSignal {
    return this.#lease!.lost;
  }

  /** Takes over the records of an earlier coordinator. */
  async load(signal: AbortSignal): Promise<void> {
    this.#lease = await Lease.acquireUnlessRenewed(this.#store, this.#folder, signal);
    if (!this.#lease)
      throw new MillraceError(
        "cluster",
        `Another coordinator is using ${this.#folder}. Give this one its own --scratch.`,
      );
    this.#store = this.#lease.fence(this.#store);
    const files = (await listAll(this.#store, `${this.#folder}/jobs`)).filter(({ uri }) => uri.endsWith(".json"));
    const records = await Promise.all(files.map(({ uri }) => readJson<JobRecord<Request>>(this.#store, uri)));
    for (const record of records
      .flatMap((each) => each ?? [])
      .sort((a, b) => a.submittedAt.localeCompare(b.submittedAt)))
      this.#records.set(record.id, isUnfinished(record) ? { ...record, state: "queued" } : record);
    for (const record of this.list()) if (isUnfinished(record) && record.cancelledAt) await this.#abandon(record);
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
    if (!isUnfinished(record)) return;
    record.cancelledAt ??= new Date().toISOString();
    // On record before anything stops, so that no later coordinator takes the job up again.
    await this.#save(record).catch((error) => {
      record.cancelledAt = undefined;
      this.#startWaiting();
      throw error;
    });
    const running = this.#running.get(record.id);
    running?.stop.abort();
    if (running) await running.ended;
    else if (isUnfinished(record)) await this.#abandon(record);
  }

  /** Stops the running jobs, leaving their finished tasks and their records for the next coordinator. */
  async close(): Promise<void> {
    this.#isOpen = false;
    this.#closing.abort();
    const running = [...this.#running.values()];
    for (const { stop } of running) stop.abort(new MillraceError("cluster", "The coordinator is stopping."));
    await Promise.all(running.map(({ ended }) => ended));
    await Promise.allSettled(this.#saving.values());
    await this.#lease?.release();
  }

  #startWaiting(): void {
    for (const record of this.#records.values()) {
      if (!this.#isOpen || this.#running.size >= this.#mostAtOnce) return;
      if (record.state !== "queued" || record.cancelledAt) continue;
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
    const keeper = new CourseKeeper(record.course);
    record.course = keeper.course;
    const onEvent: JobOptions["onEvent"] = (event) => {
      // A record that is behind is made up for by the next.
      if (keeper.note(event)) this.#save(record).catch(() => {});
    };
    this.#log.info({ job: record.id, starts: record.starts }, "job started");
    const ending = await this.#save(record)
      .then(() => this.#runner.run(record.request, { signal, onProgress, onEvent, isRerun: record.starts > 1 }))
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

  /** Cancels a job that is not running, and removes what an earlier run of it left in scratch. */
  async #abandon(record: JobRecord<Request>): Promise<void> {
    await this.#finish(record, { state: "cancelled" });
    // Not awaited, since it may have to wait out the lease of a coordinator on another machine.
    for (const folder of new Set(record.course?.stages.map((stage) => stage.folder)))
      void Scratch.removeIfLeft(this.#store, folder, this.#closing.signal).catch((error) =>
        this.#log.warn({ job: record.id, error: messageOf(error) }, "scratch not removed"),
      );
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

  /** In turn, or an older state could land last. */
  #save(record: JobRecord<Request>): Promise<unknown> {
    const write = () => writeJson(this.#store, this.#uriOf(record.id), record);
    const saved: Promise<unknown> = (this.#saving.get(record.id) ?? Promise.resolve())
      .then(write, write)
      .finally(() => this.#saving.get(record.id) === saved && this.#saving.delete(record.id));
    this.#saving.set(record.id, saved);
    return saved;
  }

  #uriOf(id: string): string {
    return `${this.#folder}/jobs/${id}.json`;
  }
}
