import { randomUUID } from "node:crypto";
import { Queue, Worker } from "bullmq";
import { ignore, type Link } from "./link.ts";
import { unusable } from "./refusals.ts";

/** What BullMQ's queues and workers take to use a link. Its check of the version needs INFO. */
export const queueOptions = ({ redis, prefix }: Link) => ({ connection: redis, prefix, skipVersionCheck: true });

/** Takes a ticket through a queue of its own, which runs the scripts and the commands that a job would. */
export async function rehearse(link: Link): Promise<void> {
  const name = `doctor-${randomUUID()}`;
  const queue = new Queue(name, queueOptions(link)).on("error", ignore);
  const consumer = new Worker(name, null, queueOptions(link)).on("error", ignore);
  try {
    await queue.add("rehearsal", null, { removeOnComplete: true });
    const entry = await consumer.getNextJob(name, { block: false });
    await entry?.extendLock(name, 10_000);
    await entry?.moveToCompleted(null, name, false);
  } catch (error) {
    throw unusable(link.address, error);
  } finally {
    await consumer.close(true);
    await queue.obliterate({ force: true }).catch(ignore);
    await link.redis.del(Object.values(queue.keys)).catch(ignore);
    await queue.close();
  }
}
