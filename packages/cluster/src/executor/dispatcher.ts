import { setTimeout as sleep } from "node:timers/promises";
import { MillraceError, messageOf, throwIfAborted } from "@millrace/core";
import { Queue } from "bullmq";
import type { Redis } from "ioredis";
import {
  CANCEL_CHANNEL,
  type DeviceKind,
  jobKey,
  PREFIX,
  queueName,
  type Reply,
  type Ticket,
  WAKE_CHANNEL,
} from "../protocol.ts";
import { ignore } from "../redis.ts";

/** Workers drop the tasks of a job whose coordinator has been silent for this long. */
const JOB_LIFE_MILLISECONDS = 30_000;
const CANCEL_MILLISECONDS = 50;
const EVENTS_KEPT = 100;
/** Finished tickets are removed, since adding an id that BullMQ has retained does nothing. */
const LEAVE_NOTHING = { removeOnComplete: true, removeOnFail: true };

/** `lost` is a ticket that left Redis with no reply: its task may or may not have finished. */
export type Ending = Extract<Reply, { state: "done" | "failed" }> | { readonly state: "lost" };

interface Listener {
  hear(reply: Reply | Ending): void;
  isSent: boolean;
}

/** The coordinator's end of the queue. It trusts Redis to keep nothing, and replies to arrive only mostly. */
export class Dispatcher {
  readonly #redis: Redis;
  readonly #subscriber: Redis;
  readonly #queue: Queue<Ticket | null>;
  readonly #listeners = new Map<string, Listener>();
  readonly #jobs = new Set<string>();
  #wake: NodeJS.Immediate | undefined;

  constructor(redis: Redis, subscriber: Redis, device: DeviceKind) {
    this.#redis = redis;
    this.#subscriber = subscriber;
    const streams = { events: { maxLen: EVENTS_KEPT } };
    this.#queue = new Queue(queueName(device), { connection: redis, prefix: PREFIX, streams, skipVersionCheck: true });
    this.#queue.on("error", ignore);
    subscriber.on("message", (_channel, text) => {
      const reply = JSON.parse(text) as Reply;
      this.#listeners.get(reply.ticket)?.hear(reply);
    });
  }

  /** Keeps an empty ticket in the queue during `wait`, so that what scales workers on its length starts the first. */
  async showDemand<T>(id: string, wait: () => Promise<T>): Promise<T> {
    await this.#queue.add("demand", null, { jobId: id, ...LEAVE_NOTHING }).catch(ignore);
    try {
      return await wait();
    } finally {
      await this.#queue.remove(id).catch(ignore);
    }
  }

  /** Queues a ticket, unless it is there already, and follows it to its end. After an abort it waits for it to stop. */
  async dispatch(id: string, ticket: Ticket, signal: AbortSignal, onReply: (reply: Reply) => void): Promise<Ending> {
    throwIfAborted(signal);
    const listener: Listener = { hear: ignore, isSent: false };
    const stop = () => listener.hear({ state: "lost" });
    const ended = new Promise<Ending>((resolve) => {
      listener.hear = (reply) =>
        reply.state === "started" || reply.state === "running" ? onReply(reply) : resolve(reply);
    });
    this.#listeners.set(id, listener);
    signal.addEventListener("abort", stop);
    try {
      await this.#send(id, ticket);
      listener.isSent = true;
      const ending = await ended;
      if (signal.aborted) await this.withdraw(id);
      throwIfAborted(signal);
      return ending;
    } finally {
      signal.removeEventListener("abort", stop);
      this.#listeners.delete(id);
    }
  }

  /** Takes a ticket out of the queue, stopping its task first. Without Redis, the worker's claim lapses by itself. */
  async withdraw(id: string): Promise<void> {
    while ((await this.#queue.remove(id).catch(ignore)) === 0) {
      await this.#redis.publish(CANCEL_CHANNEL, id).catch(ignore);
      await sleep(CANCEL_MILLISECONDS);
    }
  }

  /** Keeps the jobs alive, and ends the wait for tickets that Redis no longer has. */
  async reconcile(): Promise<void> {
    await Promise.all([...this.#jobs].map((job) => this.#keepAlive(job)));
    const sent = [...this.#listeners].filter(([, { isSent }]) => isSent);
    const present = await Promise.all(sent.map(([id]) => this.#redis.exists(this.#queue.toKey(id))));
    // A reply follows its ticket's removal, so one may be on its way.
    if (present.includes(0)) await sleep(CANCEL_MILLISECONDS);
    for (const [at, [, listener]] of sent.entries()) if (!present[at]) listener.hear({ state: "lost" });
  }

  async close(): Promise<void> {
    clearImmediate(this.#wake);
    await Promise.all([...this.#jobs].map((job) => this.#redis.del(jobKey(job)).catch(ignore)));
    await this.#queue.close().catch(ignore);
  }

  #keepAlive(job: string): Promise<unknown> {
    return this.#redis.set(jobKey(job), "", "PX", JOB_LIFE_MILLISECONDS);
  }

  async #send(id: string, ticket: Ticket): Promise<void> {
    try {
      await Promise.all([this.#keepAlive(ticket.job), this.#subscriber.subscribe(jobKey(ticket.job))]);
      this.#jobs.add(ticket.job);
      await this.#queue.add(ticket.task.kind, ticket, { jobId: id, ...LEAVE_NOTHING });
    } catch (error) {
      // With the connection down, the ticket is found to be lost once it is up again.
      if ((error as Error).name !== "ReplyError") return;
      throw new MillraceError("cluster", `Redis refused a task: ${messageOf(error)}`);
    }
    this.#wake ??= setImmediate(() => {
      this.#wake = undefined;
      this.#redis.publish(WAKE_CHANNEL, "").catch(ignore);
    });
  }
}
