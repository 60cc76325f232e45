import { MillraceError, messageOf } from "@millrace/core";
import { ChangedError, type ObjectInfo } from "../object-store.ts";
import { type Backend, type Entry, type Location, locationOf } from "./backend.ts";
import { received } from "./blocks.ts";
import type { Destination } from "./read-ahead.ts";
import { type Attempt, hasStatus, RequestError, retrying } from "./retry.ts";

const SECRET_VARIABLES = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/** Servers and clients may quote a request. An upload's URL, with its query, is as good as a credential. */
function redact(text: string): string {
  for (const name of SECRET_VARIABLES) if (process.env[name]) text = text.replaceAll(process.env[name], "***");
  return text.replace(/(https?:\/\/)(?:[^\s/@]*@)?([^\s?]*)\S*/g, "$1$2").replace(/Bearer \S+/g, "Bearer ***");
}

/** The calls that a store's parts share, with retries and with errors fit for users. */
export class Client {
  readonly backend: Backend;

  constructor(backend: Backend) {
    this.backend = backend;
  }

  /** The client's own error is not kept as the cause, because it holds the signed request. */
  async call<T>(
    action: string,
    at: Location,
    work: (attempt: Attempt) => Promise<T>,
    cancel?: AbortSignal,
  ): Promise<T> {
    try {
      return await retrying(work, cancel);
    } catch (error) {
      if (error instanceof MillraceError) throw error;
      const reason = redact(messageOf(error)).replace(/\.$/, "").slice(0, 400);
      throw new MillraceError("storage", `Cannot ${action} ${at.uri}: ${reason}. ${this.#remedy(error, at)}`.trimEnd());
    }
  }

  /** Undefined if there is no such object. */
  async head(at: Location, attempt: Attempt): Promise<Entry | undefined> {
    try {
      return await this.backend.head(at, attempt);
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  /** Reads one version only. After a body that is cut short, it asks for just the rest. */
  async fetch(info: ObjectInfo, destinations: readonly Destination[], cancel?: AbortSignal): Promise<void> {
    const at = locationOf(info.uri);
    const last = destinations.at(-1)!;
    const end = last.offset + last.bytes.length;
    if (end > info.size) throw new ChangedError(info.uri);
    let position = destinations[0].offset;
    let next = 0;

    const scatter = (chunk: Uint8Array) => {
      const chunkEnd = position + chunk.length;
      for (; next < destinations.length && destinations[next].offset < chunkEnd; next++) {
        const { offset, bytes } = destinations[next];
        const start = Math.max(offset, position);
        bytes.set(chunk.subarray(start - position, offset + bytes.length - position), start - offset);
        if (offset + bytes.length > chunkEnd) break;
      }
      position = chunkEnd;
    };

    const fetchRest = async (attempt: Attempt) => {
      if (position >= end) return;
      const { contentRange, body } = await this.backend
        .get(at, info.version, { offset: position, length: end - position }, attempt)
        .catch((error: unknown) => {
          throw hasStatus(error, 404, 412, 416) ? new ChangedError(info.uri) : error;
        });
      if (contentRange ? !contentRange.startsWith(`bytes ${position}-`) : position > 0 || end < info.size)
        throw new RequestError("the server did not answer with the range that was asked for", 200);
      for await (const chunk of body) {
        attempt.signal.throwIfAborted();
        scatter(chunk);
        received.listener?.(chunk.length);
        attempt.touch();
        attempt.advance();
      }
      if (position < end) throw new RequestError("the answer was cut short");
    };
    await this.call("read", at, fetchRest, cancel);
  }

  #remedy(error: unknown, { bucket }: Location): string {
    if (error instanceof RequestError && error.remedy) return error.remedy;
    if (hasStatus(error, 401, 403)) return this.backend.credentialsAdvice;
    if (hasStatus(error, 404)) return `Check the location, and that the bucket ${bucket} exists.`;
    return error instanceof RequestError && error.isTransient
      ? "Check the network and the store's endpoint, then run the job again."
      : "";
  }
}
