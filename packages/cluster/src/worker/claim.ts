import type { Job } from "bullmq";
import { ignore, type Link } from "../redis/link.ts";
import { jobChannel, jobKey, type Reply, type Ticket } from "../redis/protocol.ts";

type News = Reply extends infer Each ? (Each extends Reply ? Omit<Each, "ticket" | "worker"> : never) : never;

export interface Claimant {
  readonly id: string;
  readonly link: Link;
  readonly lockMilliseconds: number;
}

/** A worker's sole right to run one ticket's task. The task is stopped as soon as that right is in doubt. */
export class Claim {
  readonly ticket: Ticket;
  /** Shared with the task's thread, which touches no storage after this time even if this thread is held up. */
  readonly until = new Float64Array(new SharedArrayBuffer(8));
  progress = 0;
  readonly #entry: Job<Ticket>;
  readonly #claimant: Claimant;
  readonly #stop = new AbortController();
  readonly signal = this.#stop.signal;
  #hasStarted = false;

  /** `askedAt` is from before the lock was taken, so the claim ends no later than the lock does. */
  constructor(entry: Job<Ticket>, claimant: Claimant, askedAt: number) {
    this.ticket = entry.data;
    this.#entry = entry;
    this.#claimant = claimant;
    this.until[0] = askedAt + claimant.lockMilliseconds;
  }

  stop(): void {
    this.#stop.abort();
  }

  /** Stops the task if its lock or its job's coordinator is gone. */
  async renew(): Promise<void> {
    const { link, lockMilliseconds } = this.#claimant;
    const askedAt = Date.now();
    if (askedAt > this.until[0]) return this.stop();
    const answers = await Promise.all([
      this.#entry.extendLock(this.#entry.token!, lockMilliseconds),
      link.redis.exists(jobKey(link.prefix, this.ticket.job)),
    ]).catch(ignore);
    if (answers?.includes(0)) this.stop();
    else if (answers) this.until[0] = askedAt + lockMilliseconds;
  }

  /** Takes the ticket out of Redis, whatever came of it: the coordinator decides whether to try again. */
  async release(news: News | undefined): Promise<void> {
    const wasHeld = await this.#entry.moveToCompleted(null, this.#entry.token!, false).then(() => true, ignore);
    if (wasHeld && news) await this.tell(news);
  }

  async tell(news: News): Promise<void> {
    this.#hasStarted ||= news.state === "started";
    // The coordinator takes a start that follows progress for a second start, and the first worker for lost.
    if (news.state === "running" && !this.#hasStarted) return;
    const reply = { ...news, ticket: this.#entry.id, worker: this.#claimant.id };
    await this.#claimant.link.redis.publish(jobChannel(this.ticket.job), JSON.stringify(reply)).catch(ignore);
  }
}
