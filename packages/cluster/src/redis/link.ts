import { setTimeout as sleep } from "node:timers/promises";
import type { Redis } from "ioredis";
import { redisAddress } from "./address.ts";
import { type Client, connectCluster, connectServer } from "./clients.ts";
import { CANCEL_CHANNEL, jobChannel, PREFIX, WAKE_CHANNEL } from "./protocol.ts";
import { isPassing, unusable } from "./refusals.ts";

/** A process's connections to the cluster's Redis. */
export interface Link extends Disposable {
  /** Fit for messages. */
  readonly address: string;
  /** What every key starts with. */
  readonly prefix: string;
  readonly redis: Client;
  /** For messages, since a connection that subscribes can do nothing else. */
  readonly subscriber: Client;
}

/** How long a new process waits for a server that says it is starting or failing over. */
const PATIENCE_MILLISECONDS = 3000;
const RETRY_MILLISECONDS = 250;

export const ignore = (): undefined => undefined;

/** Asked by trying, since some managed services divide their keys into slots but speak as one server. */
const hasSlots = (redis: Redis): Promise<boolean> =>
  redis.exists(`${PREFIX}:a`, `${PREFIX}:b`).then(
    () => false,
    (error: Error) => /CROSSSLOT/.test(error.message) || Promise.reject(error),
  );

const isClusterNode = (redis: Redis): Promise<boolean> => redis.cluster("SLOTS").then(Boolean, () => false);

/** Tries each kind of right. Without the right to publish, for one, a failed task would be queued again for ever. */
async function checkRights({ prefix, redis, subscriber }: Link): Promise<void> {
  const channels = [WAKE_CHANNEL, CANCEL_CHANNEL, jobChannel("probe")];
  await Promise.all([
    redis.eval("return redis.call('DEL', KEYS[1])", 1, `${prefix}:probe`),
    redis.publish(jobChannel("probe"), ""),
    subscriber.subscribe(...channels).then(() => subscriber.unsubscribe(...channels)),
  ]);
}

/** Fails within seconds, with the server's reason and a remedy, unless a job could use this Redis. */
export async function openLink(url: string): Promise<Link> {
  const address = redisAddress(url);
  for (const deadline = performance.now() + PATIENCE_MILLISECONDS; ; await sleep(RETRY_MILLISECONDS)) {
    try {
      return await tryLink(url, address);
    } catch (error) {
      if (!isPassing(error) || performance.now() > deadline) throw unusable(address, error);
    }
  }
}

async function tryLink(url: string, address: string): Promise<Link> {
  const clients: Client[] = [];
  const kept = <Kind extends Client>(client: Kind) => {
    clients.push(client);
    return client;
  };
  const close = () => {
    for (const client of clients) client.disconnect();
  };

  async function connect(first: Redis, isSlotted: boolean): Promise<Pick<Link, "redis" | "subscriber">> {
    if (isSlotted && (await isClusterNode(first))) {
      const cluster = kept(await connectCluster(url, first));
      first.disconnect();
      // It makes a connection of its own for messages.
      return { redis: cluster, subscriber: cluster };
    }
    const subscriber = kept(await connectServer(url));
    // A subscriber writes nothing, and so would never learn that its server is no longer the primary.
    first.on("ready", () => subscriber.status === "ready" && subscriber.disconnect(true));
    return { redis: first, subscriber };
  }

  try {
    const first = kept(await connectServer(url));
    const isSlotted = await hasSlots(first);
    // A queue's scripts need all its keys in one slot. Elsewhere the keys keep the names that autoscalers watch.
    const prefix = isSlotted ? `{${PREFIX}}` : PREFIX;
    const link = { address, prefix, ...(await connect(first, isSlotted)), [Symbol.dispose]: close };
    await checkRights(link);
    return link;
  } catch (error) {
    close();
    throw error;
  }
}
