import { setTimeout as sleep } from "node:timers/promises";
import { MillraceError, messageOf, usageError } from "@millrace/core";
import { ANSWERED_WITHOUT_TLS, certificateAdvice } from "../certificates.ts";

const FIRST_DELAY_MILLISECONDS = 100;
const LONGEST_DELAY_MILLISECONDS = 20_000;

/** A request that the server refused. With no status, one that got no whole answer. */
export class RequestError extends Error {
  readonly status: number | undefined;
  readonly isTransient: boolean;
  /** What to change, where the refusal says more than its status does. */
  readonly remedy: string | undefined;

  constructor(message: string, status?: number, isTransient = false, remedy?: string) {
    super(message);
    this.status = status;
    this.remedy = remedy;
    this.isTransient =
      remedy === undefined && (isTransient || status === undefined || [408, 429, 500, 502, 503, 504].includes(status));
  }
}

/** A request that got no answer. Only one that could not be made, or a connection that is not secure, will fail again. */
export function unanswered(error: unknown): RequestError {
  const { code } = error as NodeJS.ErrnoException;
  // A failure to connect to several addresses has a code and no message.
  const reason = messageOf(error) || (code ?? "no answer");
  const failure = (message: string, remedy?: string) => new RequestError(message, undefined, false, remedy);
  if (code === "ERR_INVALID_CHAR")
    return failure(reason, "Look for a line break in the credentials, such as at the end of AWS_SESSION_TOKEN.");
  if (ANSWERED_WITHOUT_TLS.test(reason))
    return failure("the server does not speak TLS", "If that is intended, start its address or endpoint with http://.");
  return failure(reason, certificateAdvice(error));
}

export const hasStatus = (error: unknown, ...statuses: number[]): boolean =>
  error instanceof RequestError && statuses.includes(error.status ?? 0);

/** One try at a request. */
export interface Attempt {
  /** Aborts when the try has failed, timed out or is no longer wanted. */
  readonly signal: AbortSignal;
  /** Restarts the timeout, which counts silence and not the whole transfer. */
  touch(): void;
  /** Allows for a call that the server works on in silence, such as a copy. */
  bePatient(): void;
  /** Says that a further try would not start over, so that the failures so far are forgiven. */
  advance(): void;
}

function setting(name: string, fallback: number): number {
  const text = process.env[name];
  if (text && !(Number(text) > 0 && Number(text) <= 100_000))
    throw usageError(`${name} must be a number above 0 and up to 100000.`);
  return text ? Number(text) : fallback;
}

async function tryOnce<T>(
  work: (attempt: Attempt) => Promise<T>,
  advance: () => void,
  cancel: AbortSignal | undefined,
): Promise<T> {
  const controller = new AbortController();
  const { signal } = controller;
  const seconds = setting("MILLRACE_STORAGE_TIMEOUT", 30);
  const timeOut = (after: number) =>
    setTimeout(() => controller.abort(new RequestError(`the server was silent for ${after} s`)), after * 1000);
  let timer: NodeJS.Timeout | undefined = timeOut(seconds);
  const bePatient = () => {
    clearTimeout(timer);
    timer &&= timeOut(10 * seconds);
  };
  const abort = () => controller.abort(cancel?.reason);
  cancel?.addEventListener("abort", abort);
  try {
    // Some calls of the clients take no signal, and some never settle once their connection has dropped.
    return await new Promise<T>((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason));
      work({ signal, advance, bePatient, touch: () => void timer?.refresh() }).then(resolve, reject);
    });
  } catch (error) {
    controller.abort(error);
    throw error;
  } finally {
    clearTimeout(timer);
    timer = undefined;
    cancel?.removeEventListener("abort", abort);
  }
}

/** Tries a request until it succeeds, fails for good, or has failed too often, with jittered exponential backoff. */
export async function retrying<T>(work: (attempt: Attempt) => Promise<T>, cancel?: AbortSignal): Promise<T> {
  const mostAttempts = setting("MILLRACE_STORAGE_ATTEMPTS", 8);
  let failures = 0;
  for (;;) {
    try {
      return await tryOnce(work, () => (failures = 0), cancel);
    } catch (error) {
      if (error instanceof MillraceError || cancel?.aborted) throw error;
      const failure = error instanceof RequestError ? error : unanswered(error);
      if (!failure.isTransient) throw failure;
      if (++failures >= mostAttempts)
        throw new RequestError(`${failure.message} (tried ${failures} times)`, failure.status, true);
      const delay = Math.min(FIRST_DELAY_MILLISECONDS * 2 ** (failures - 1), LONGEST_DELAY_MILLISECONDS);
      await sleep((delay * (1 + Math.random())) / 2, undefined, { signal: cancel });
    }
  }
}
