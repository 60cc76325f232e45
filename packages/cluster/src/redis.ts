import { MillraceError, messageOf, usageError } from "@millrace/core";
import { Redis } from "ioredis";

const CONNECT_MILLISECONDS = 5000;
const COMMAND_MILLISECONDS = 10_000;

/** A Redis URL without its user and password, for messages. */
export function redisAddress(url: string): string {
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  if (!parsed?.hostname || !["redis:", "rediss:"].includes(parsed.protocol) || !/^\/?\d*$/.test(parsed.pathname))
    throw usageError(
      "The Redis URL must look like redis://[user:password@]host[:port][/database], or rediss:// for TLS.",
    );
  // Such a password would be misread, and its start shown as the port.
  if (/[@#]/.test(parsed.search + parsed.hash) || /%(?![\da-f]{2})/i.test(parsed.username + parsed.password))
    throw usageError("In the Redis URL's password, write # as %23, ? as %3F and % as %25.");
  return `${parsed.protocol}//${parsed.host}${parsed.pathname}`;
}

/** Fails at once if Redis is not there. Later it reconnects by itself, and commands fail, not wait, until it has. */
export async function connectRedis(url: string): Promise<Redis> {
  const address = redisAddress(url);
  let hasConnected = false;
  const redis = new Redis(url, {
    lazyConnect: true,
    enableOfflineQueue: false,
    maxRetriesPerRequest: null,
    connectTimeout: CONNECT_MILLISECONDS,
    commandTimeout: COMMAND_MILLISECONDS,
    // Otherwise a timer holds the process for 2 s after the last use of a broken connection.
    disconnectTimeout: 0,
    retryStrategy: (attempt) => (hasConnected ? Math.min(100 * attempt, 1000) : null),
  });
  let reason: string | undefined;
  redis.on("error", (error) => {
    reason ??= error.message || (error as NodeJS.ErrnoException).code;
  });
  try {
    await redis.connect();
    // A database that does not exist is reported, but leaves the connection open on the first.
    if (reason) throw new Error(reason);
  } catch (error) {
    redis.disconnect();
    // No `cause`: the client's errors carry the command that failed, which may be AUTH with its password.
    throw new MillraceError(
      "cluster",
      `Cannot use Redis at ${address}: ${reason ?? messageOf(error)}. Check the URL, and that Redis is running.`,
    );
  }
  hasConnected = true;
  return redis;
}

/** One connection for commands and one for messages, since a subscriber can do nothing else. */
export async function connectPair(url: string): Promise<{ redis: Redis; subscriber: Redis }> {
  const redis = await connectRedis(url);
  try {
    return { redis, subscriber: await connectRedis(url) };
  } catch (error) {
    redis.disconnect();
    throw error;
  }
}

export const ignore = (): undefined => undefined;
