// Clients that fail at once if Redis is not there. Later they reconnect, and commands fail, not wait, until they have.
import { isIP } from "node:net";
import { Cluster, Redis, type RedisOptions } from "ioredis";
import { isReadOnly, isRefusal } from "./refusals.ts";

export type Client = Redis | Cluster;

/** A server that owes an answer for this long has gone, perhaps without closing its connections. */
const SILENCE_MILLISECONDS = 5000;
const COMMAND_MILLISECONDS = 10_000;

const reconnectDelay = (attempt: number): number => Math.min(100 * attempt, 1000);

const refusals = new WeakMap<Client, Error>();

/** Why the server has refused to let a client back in, as after a change of password. Its commands say only that it is offline. */
export const refusedConnection = (client: Client): Error | undefined => refusals.get(client);

function optionsFor(url: string) {
  const { protocol, hostname } = new URL(url);
  // Node sends no server name by itself, and managed services route by it. An address may not be sent as one.
  const servername = isIP(hostname.replace(/^\[|\]$/g, "")) ? undefined : hostname;
  return {
    ...(protocol === "rediss:" && { tls: { servername } }),
    maxRetriesPerRequest: null,
    connectTimeout: SILENCE_MILLISECONDS,
    socketTimeout: SILENCE_MILLISECONDS,
    commandTimeout: COMMAND_MILLISECONDS,
    // Otherwise a timer holds the process for 2 s after the last use of a broken connection.
    disconnectTimeout: 0,
    // It needs INFO, which restricted users lack.
    enableReadyCheck: false,
    // A request for a ticket that is repeated after its sender has given up would take one for nobody.
    autoResendUnfulfilledCommands: false,
  } satisfies RedisOptions;
}

async function connected<Kind extends Client>(make: (retry: (attempt: number) => number | null) => Kind) {
  let hasConnected = false;
  const client = make((attempt) => (hasConnected ? reconnectDelay(attempt) : null));
  let reason: Error | undefined;
  client.on("error", (error: Error) => {
    reason ??= error;
    if (isRefusal(error)) refusals.set(client, error);
  });
  client.on("ready", () => refusals.delete(client));
  try {
    await client.connect();
    // A database that does not exist is reported, but leaves the connection open on the first.
    if (reason) throw reason;
  } catch (error) {
    client.disconnect();
    throw reason ?? error;
  }
  hasConnected = true;
  return client;
}

export const connectServer = (url: string): Promise<Redis> =>
  connected(
    (retryStrategy) =>
      new Redis(url, {
        ...optionsFor(url),
        lazyConnect: true,
        enableOfflineQueue: false,
        retryStrategy,
        // After a failover the name leads to the new primary, while this connection is still to the old.
        reconnectOnError: isReadOnly,
      }),
  );

/** `seed` is a connection to one of the nodes, which has already made sense of the URL. */
export function connectCluster(url: string, seed: Redis): Promise<Cluster> {
  const { host, port, username, password, family } = seed.options;
  return connected(
    (clusterRetryStrategy) =>
      new Cluster([{ host, port }], {
        redisOptions: { ...optionsFor(url), username, password, family },
        lazyConnect: true,
        enableOfflineQueue: false,
        clusterRetryStrategy,
        slotsRefreshTimeout: SILENCE_MILLISECONDS,
        // The name is kept, so that each connection resolves it anew.
        dnsLookup: (name, answer) => answer(null, name),
      }),
  );
}
