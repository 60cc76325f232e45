import { MillraceError, usageError } from "@millrace/core";
import type { Backend, Location } from "../remote/backend.ts";
import { type Attempt, RequestError, unanswered } from "../remote/retry.ts";
import { isWebUri, withoutQuery } from "../uri.ts";
import { redirects } from "./redirects.ts";

const MOST_REDIRECTS = 10;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];

const refuseWrite = ({ uri }: Location) =>
  Promise.reject(usageError(`${uri} can only be read. Write to a local path, s3:// or gs://.`));

async function follow(uri: string, range: string, { signal }: Attempt): Promise<Response> {
  // A compressed answer would have other sizes and offsets than the file.
  const headers = { range: `bytes=${range}`, "accept-encoding": "identity" };
  for (let [url, hops] = [uri, 0]; hops <= MOST_REDIRECTS; hops++) {
    const response = await fetch(url, { headers, signal, redirect: "manual" }).catch((error: Error) =>
      Promise.reject(unanswered(error.cause ?? error)),
    );
    const location = response.headers.get("location");
    if (!location || !REDIRECT_STATUSES.includes(response.status)) return response;
    await response.body?.cancel();
    url = new URL(location, url).href;
    if (!isWebUri(url)) throw new RequestError("the server redirects to something other than a web address", 400);
    redirects.check(withoutQuery(url));
  }
  throw new RequestError(`the server redirects more than ${MOST_REDIRECTS} times`, 400);
}

/** Every answer states the size and the validators, so a change shows whether or not the server honours conditions. */
async function getRange({ uri }: Location, first: number, last: number, attempt: Attempt) {
  const response = await follow(uri, `${first}-${last}`, attempt);
  const { status, headers, body } = response;
  const contentRange = headers.get("content-range") ?? undefined;
  const isEmpty =
    status === 416 ? contentRange === "bytes */0" : status === 200 && headers.get("content-length") === "0";
  if (!response.ok && !isEmpty) throw new RequestError(`the server answered ${status}`, status);
  const size = isEmpty ? 0 : Number(/^bytes \d+-\d+\/(\d+)$/.exec(contentRange ?? "")?.[1]);
  if (
    !isEmpty &&
    (status !== 206 || Number.isNaN(size) || (headers.get("content-encoding") ?? "identity") !== "identity")
  )
    throw new MillraceError("storage", `The server of ${uri} does not send parts of the file. Download it first.`);
  const version = `${size} ${headers.get("etag") ?? headers.get("last-modified") ?? ""}`;
  return { response, size, version, contentRange, body: body as AsyncIterable<Uint8Array> };
}

/** Files on a web server, which can be read by ranges but neither listed nor written. */
export const webBackend: Backend = {
  credentialsAdvice: "Millrace sends no credentials to web servers. Use a public or signed address.",

  // Not by HEAD, which a signed address does not allow, and which would not show whether ranges are served.
  async head(at, attempt) {
    const { response, size, version } = await getRange(at, 0, 0, attempt);
    await response.arrayBuffer();
    return { key: at.key, size, version };
  },

  async get(at, version, { offset, length }, attempt) {
    const answer = await getRange(at, offset, offset + length - 1, attempt);
    if (answer.version !== version) throw new RequestError("the file has changed", 412);
    return answer;
  },

  list: async () => ({ entries: [] }),
  put: refuseWrite,
  startUpload: refuseWrite,
  copy: refuseWrite,
  remove: refuseWrite,
};
