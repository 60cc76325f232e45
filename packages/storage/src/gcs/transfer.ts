import { type IncomingMessage, request as requestHttp } from "node:http";
import { request as requestHttps } from "node:https";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { type Attempt, RequestError } from "../remote/retry.ts";

export interface Transfer {
  readonly method: string;
  readonly url: string;
  readonly headers: Readonly<Record<string, string | number>>;
  readonly body?: Iterable<Uint8Array>;
}

/** An object as the JSON API describes it. */
export interface GcsObject {
  readonly name?: string;
  readonly size?: string | number;
  readonly generation?: string | number;
  readonly metadata?: Readonly<Record<string, unknown>>;
}

export const refusal = (status: number, message: string): RequestError =>
  new RequestError(`GCS answered ${status}${message && `: ${message}`}`, status);

function messageIn(body: string): string {
  try {
    return String(JSON.parse(body).error.message);
  } catch {
    return body.trim();
  }
}

/**
 * Moves an object's bytes. The client's own streams cannot be aborted, never settle when a connection drops mid-body,
 * and on an error close the sockets of every other transfer. Status 308 is how an upload says "go on".
 */
export async function transfer(
  { method, url, headers, body }: Transfer,
  { signal }: Attempt,
): Promise<IncomingMessage> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const request = (url.startsWith("https:") ? requestHttps : requestHttp)(url, { method, headers, signal }, resolve);
    request.on("error", reject);
    Readable.from(body ?? [], { objectMode: false })
      .on("error", reject)
      .pipe(request);
  });
  const status = response.statusCode!;
  if (status < 300 || status === 308) return response;
  throw refusal(status, messageIn(await text(response)));
}

export const generationIn = async (response: IncomingMessage): Promise<string> =>
  String((JSON.parse(await text(response)) as GcsObject).generation);
