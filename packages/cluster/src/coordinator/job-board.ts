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
  /** Removes what a killed run left, besides the scratch folders of its stages. Gives warnings. */
  clear(request: Request, signal: AbortSignal): Promise<string[]>;
}

export interface BoardSetup<Request> {
  readonly store: ObjectStore;
  readonly scratch: string;
  readonly runner: JobRunner<Request>;
  readonly mostAtOnce: number;
  readonly log: Logger;
  /** Has workers drop the tasks of the job with this scratch folder. */
  readonly stopTasks: (folder: string) => Promise<void>;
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
  readonly #stopTasks: BoardSetup<Request>["stopTasks"];
  readonly #records = new Map<string, JobRecord<Request>>();
  readonly #running = new Map<string, { readonly stop: AbortController; readonly ended: Promise<void> }>();
  /** The last write of each record that has one under way. */
  readonly #saving = new Map<string, Promise<unknown>>();
  #lease: Lease | undefined;
  readonly #closing = new AbortController();
  #isOpen = false;

  constructor({ store, scratch, runner, mostAtOnce, log, stopTasks }: BoardSetup<Request>) {
    this.#store = store;
    this.#folder = `${scratch}/coordinator`;
    this.#runner = runner;
    this.#mostAtOnce = mostAtOnce;
    this.#log = log;
    this.#stopTasks = stopTasks;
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
  }

  start(): void {
    this.#isOpen = true;
    for (const record of this.list())
      if (isUnfinished(record) && record.cancelledAt) this.#occupy(record, () => this.#abandon(record));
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
    if (isUnfinished(record) && !this.#running.has(record.id)) this.#occupy(record, () => this.#abandon(record));
    const running = this.#running.get(record.id);
    running?.stop.abort();
    await running?.ended;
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
      if (record.state === "queued" && !record.cancelledAt) this.#occupy(record, (signal) => this.#run(record, signal));
    }
  }

  #occupy({ id }: JobRecord<Request>, work: (signal: AbortSignal) => Promise<void>): void {
    const stop = new AbortController();
    const ended = work(stop.signal)
      .catch((error) => this.#log.error({ job: id, error: messageOf(error) }, "job not recorded"))
      .finally(() => {
        this.#running.delete(id);
        this.#startWaiting();
      });
    this.#running.set(id, { stop, ended });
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
    // A rerun that is stopped early has not yet come to what the earlier run left.
    if (ending?.state === "cancelled" && record.starts > 1) await this.#abandon(record);
    else if (ending) await this.#finish(record, ending);
  }

  /** Cancels a job that is not running. It stays unfinished until its leavings are gone, in case we stop too. */
  async #abandon(record: JobRecord<Request>): Promise<void> {
    const { signal } = this.#closing;
    const { course, request } = record;
    if (course) {
      const folders = [...new Set(course.stages.map((stage) => stage.folder))];
      await Promise.all(folders.map(this.#stopTasks));
      const results = await Promise.allSettled([
        this.#runner.clear(request, signal).then((warnings) => course.warnings.push(...warnings)),
        ...folders.map((folder) => Scratch.removeIfLeft(this.#store, folder, signal)),
      ]);
      if (signal.aborted) return;
      for (const result of results)
        if (result.status === "rejected") course.warnings.push(`Some files are left: ${messageOf(result.reason)}`);
    }
    await this.#finish(record, { state: "cancelled" });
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
