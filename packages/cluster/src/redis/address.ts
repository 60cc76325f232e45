import { usageError } from "@millrace/core";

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
