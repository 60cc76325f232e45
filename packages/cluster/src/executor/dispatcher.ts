import { setTimeout as sleep } from "node:timers/promises";
import { throwIfAborted } from "@millrace/core";
import { Queue } from "bullmq";
import { ignore, type Link } from "../redis/link.ts";
import {
  CANCEL_CHANNEL,
  type DeviceKind,
  jobChannel,
  jobKey,
  queueName,
  type Reply,
  type Ticket,
  WAKE_CHANNEL,
} from "../redis/protocol.ts";
import { queueOptions } from "../redis/queues.ts";
import { isRefusal, unusable } from "../redis/refusals.ts";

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
  readonly #link: Link;
  readonly #queue: Queue<Ticket | null>;
  readonly #listeners = new Map<string, Listener>();
  readonly #jobs = new Set<string>();
  #wake: NodeJS.Immediate | undefined;

  constructor(link: Link, device: DeviceKind) {
    this.#link = link;
    this.#queue = new Queue(queueName(device), { ...queueOptions(link), streams: { events: { maxLen: EVENTS_KEPT } } });
    this.#queue.on("error", ignore);
    link.subscriber.on("message", (_channel: string, text: string) => {
      const reply = JSON.parse(text) as Reply;
      this.#listeners.get(reply.ticket)?.hear(reply);
    });
  }

  /** Puts an empty ticket in the queue, unless it is there, so that what scales workers on its length starts the first. */
  async showDemand(id: string): Promise<void> {
    await this.#queue.add("demand", null, { jobId: id, ...LEAVE_NOTHING }).catch(ignore);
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
      await this.#link.redis.publish(CANCEL_CHANNEL, id).catch(ignore);
      await sleep(CANCEL_MILLISECONDS);
    }
  }

  /** Keeps the jobs alive, and ends the wait for tickets that Redis no longer has. */
  async reconcile(): Promise<void> {
    await Promise.all([...this.#jobs].map((job) => this.#keepAlive(job)));
    const sent = [...this.#listeners].filter(([, { isSent }]) => isSent);
    const present = await Promise.all(sent.map(([id]) => this.#link.redis.exists(this.#queue.toKey(id))));
    // A reply follows its ticket's removal, so one may be on its way.
    if (present.includes(0)) await sleep(CANCEL_MILLISECONDS);
    for (const [at, [, listener]] of sent.entries()) if (!present[at]) listener.hear({ state: "lost" });
  }

  async close(): Promise<void> {
    clearImmediate(this.#wake);
    await Promise.all([...this.#jobs].map((job) => this.#link.redis.del(jobKey(this.#link.prefix, job)).catch(ignore)));
    await this.#queue.close().catch(ignore);
  }

  #keepAlive(job: string): Promise<unknown> {
    const { redis, subscriber, prefix } = this.#link;
    return Promise.all([
      redis.set(jobKey(prefix, job), "", "PX", JOB_LIFE_MILLISECONDS),
      // Asked again each time, since only a connection that awaits an answer notices silence.
      subscriber.subscribe(jobChannel(job)),
    ]);
  }

  async #send(id: string, ticket: Ticket): Promise<void> {
    try {
      this.#jobs.add(ticket.job);
      await this.#keepAlive(ticket.job);
      await this.#queue.add(ticket.task.kind, ticket, { jobId: id, ...LEAVE_NOTHING });
    } catch (error) {
      if (isRefusal(error)) throw unusable(this.#link.address, error);
      // With Redis away or failing over, the ticket is found to be lost once it is back.
      return;
    }
    this.#wake ??= setImmediate(() => {
      this.#wake = undefined;
      this.#link.redis.publish(WAKE_CHANNEL, "").catch(ignore);
    });
  }
}
