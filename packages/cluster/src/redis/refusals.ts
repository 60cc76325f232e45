import { MillraceError, messageOf } from "@millrace/core";
import { ANSWERED_WITHOUT_TLS, certificateAdvice } from "@millrace/storage";

/** The least that a user needs, in the words of `ACL SETUSER`. */
const RIGHTS = "~millrace:* ~{millrace}:* &millrace:* +@all -@dangerous";

const REMEDIES: readonly (readonly [RegExp, string])[] = [
  [/\b(WRONGPASS|NOAUTH)\b|invalid password/, "Check the user and password in --redis or MILLRACE_REDIS."],
  [/\bNOPERM\b|ACL failure|can't (run|access|publish)/, `Give the user these rights: ${RIGHTS}`],
  [/\bREADONLY\b/, "Point --redis at the primary, or at an address that follows it."],
  [/\bOOM\b/, "Raise its maxmemory, or free some."],
  [/\b(LOADING|CLUSTERDOWN|MASTERDOWN|NOREPLICAS)\b/, "Try again once it is ready."],
  [/DB index|SELECT is not allowed/, "Take the database's number out of --redis."],
  [ANSWERED_WITHOUT_TLS, "If it has no TLS, start --redis with redis://."],
  [
    /ECONNRESET|EPIPE|Connection is closed|timeout|ETIMEDOUT/i,
    "Check --redis: it starts with rediss:// if the server wants TLS, and with redis:// if not.",
  ],
];

/** What a server answers while it fails over or starts. Older ones put the word in the middle of a script's error. */
const PASSING = /\b(READONLY|LOADING|CLUSTERDOWN|MASTERDOWN|NOREPLICAS|TRYAGAIN|BUSY|MOVED|ASK)\b/;

export const isPassing = (error: unknown): boolean => PASSING.test(messageOf(error));

/** Whether the server refused a command and would do so again, unlike one that is away or changing roles. */
export const isRefusal = (error: unknown): boolean => (error as Error).name === "ReplyError" && !isPassing(error);

export const isReadOnly = (error: Error): boolean => /\bREADONLY\b/.test(error.message);

/** The server's or the socket's own words, without a script's hash and line. */
export function reasonOf(error: unknown): string {
  const { code, lastNodeError } = error as NodeJS.ErrnoException & { lastNodeError?: Error };
  if (lastNodeError) return reasonOf(lastNodeError);
  if (/enableOfflineQueue/.test(messageOf(error))) return "no connection";
  // A failure to connect to several addresses has a code and no message.
  return (messageOf(error) || (code ?? "no answer")).replace(/\.? ?(script: [\da-f]{40}.*)?\s*$/s, "");
}

/** It has no `cause`: the client's errors carry the command that failed, which may be AUTH with its password. */
export function unusable(address: string, error: unknown): MillraceError {
  const reason = reasonOf(error);
  const remedy =
    certificateAdvice(error) ??
    REMEDIES.find(([pattern]) => pattern.test(reason))?.[1] ??
    "Check the URL, and that Redis is running.";
  return new MillraceError("cluster", `Cannot use Redis at ${address}: ${reason}. ${remedy}`);
}
