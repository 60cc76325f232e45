import { createHash } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { Upload } from "../remote/backend.ts";
import type { Part } from "../remote/part.ts";
import { type Attempt, hasStatus, RequestError } from "../remote/retry.ts";
import { generationIn, transfer } from "./transfer.ts";

const INCOMPLETE = 308;

/** How many bytes the server says that it has kept. */
function keptBytes(response: IncomingMessage): number {
  response.resume();
  return Number(/-(\d+)$/.exec(response.headers.range ?? "")?.[1] ?? -1) + 1;
}

/** After a failure it asks the server how far it got, and sends the rest. The session's URL is its credential. */
export class ResumableUpload implements Upload {
  readonly #url: string;
  readonly #hash = createHash("md5");
  /** The part being sent, and where it lies in the object. */
  #part: Part | undefined;
  #start = 0;
  #end = 0;

  constructor(url: string) {
    this.#url = url;
  }

  async send(part: Part, attempt: Attempt): Promise<void> {
    await this.#send(part, attempt, false);
  }

  async finish(part: Part, attempt: Attempt): Promise<string> {
    return (await this.#send(part, attempt, true))!;
  }

  async abort(attempt: Attempt): Promise<void> {
    try {
      (await transfer({ method: "DELETE", url: this.#url, headers: { "content-length": 0 } }, attempt)).resume();
    } catch (error) {
      if (!hasStatus(error, 499)) throw error; // Its answer to a cancellation that worked.
    }
  }

  /** Resolves to the object's generation once it is whole. */
  async #send(part: Part, attempt: Attempt, isLast: boolean): Promise<string | undefined> {
    const put = (headers: Record<string, string | number>, body?: Iterable<Uint8Array>) =>
      transfer({ method: "PUT", url: this.#url, headers, body }, attempt);
    let kept = this.#end;
    if (part === this.#part) {
      const status = await put({ "content-range": "bytes */*", "content-length": 0 });
      if (status.statusCode !== INCOMPLETE) return generationIn(status);
      kept = keptBytes(status);
    } else {
      [this.#part, this.#start, this.#end] = [part, this.#end, this.#end + part.length];
      for (const chunk of part.chunks(attempt)) this.#hash.update(chunk);
    }
    const end = this.#end;
    if (kept < this.#start) throw new RequestError("GCS lost bytes of the upload that it had accepted", 410);
    if (kept === end && !isLast) return undefined;
    const response = await put(
      {
        "content-range": `bytes ${kept < end ? `${kept}-${end - 1}` : "*"}/${isLast ? end : "*"}`,
        "content-length": end - kept,
        ...(isLast && { "x-goog-hash": `md5=${this.#hash.copy().digest("base64")}` }),
      },
      part.chunks(attempt, kept - this.#start),
    );
    if (response.statusCode !== INCOMPLETE) return generationIn(response);
    const nowKept = keptBytes(response);
    if (nowKept === end && !isLast) return undefined;
    if (nowKept > kept) attempt.advance();
    throw new RequestError("GCS kept only some of the bytes that were sent");
  }
}
