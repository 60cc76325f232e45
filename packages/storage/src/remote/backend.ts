import { usageError } from "@millrace/core";
import type { ByteRange } from "../object-store.ts";
import { isWebUri } from "../uri.ts";
import type { Part } from "./part.ts";
import type { Attempt } from "./retry.ts";

export interface Location {
  readonly uri: string;
  readonly bucket: string;
  readonly key: string;
}

export interface Entry {
  readonly key: string;
  readonly size: number;
  readonly version: string;
  /** The tag that the object was written with. Listings may lack it. */
  readonly tag?: string;
}

/** The name of the custom metadata by which a writer whose answer was lost recognises its own object. */
export const TAG = "millrace-write";

/** An object that is sent in parts. Each method may be called again after it fails. */
export interface Upload {
  send(part: Part, attempt: Attempt): Promise<void>;
  /** Sends the last part unless `send` has, publishes the object, and resolves to its version. */
  finish(part: Part, attempt: Attempt): Promise<string>;
  abort(attempt: Attempt): Promise<void>;
}

/** What a cloud adds to `RemoteStore`: single tries at its calls, which fail with a `RequestError`. */
export interface Backend {
  /** How to supply credentials, as a sentence. */
  readonly credentialsAdvice: string;
  /** Set if every part of an upload but the last must have this size. */
  readonly partBytes?: number;
  /** Set if the parts of an upload may arrive in any order, and so be sent side by side. */
  readonly takesPartsInAnyOrder?: boolean;
  head(at: Location, attempt: Attempt): Promise<Entry>;
  /** One page of the objects whose key starts with `at.key`. */
  list(at: Location, page: string | undefined, attempt: Attempt): Promise<{ entries: Entry[]; next?: string }>;
  get(at: Location, version: string, range: ByteRange, attempt: Attempt): Promise<RangeResponse>;
  /** Resolves to the new version. */
  put(at: Location, part: Part, options: { tag: string; ifAbsent: boolean }, attempt: Attempt): Promise<string>;
  startUpload(at: Location, tag: string, attempt: Attempt): Promise<Upload>;
  /** Copies on the server. False if the server has no such call. */
  copy(from: Location, source: Entry, to: Location, attempt: Attempt): Promise<boolean>;
  remove(at: Location, attempt: Attempt): Promise<void>;
  /** Removes up to a page of one bucket's objects in one request. Gives those that may still be there. */
  removeTogether?(this: void, places: readonly Location[], attempt: Attempt): Promise<readonly Location[]>;
  /** For how many seconds the bucket keeps, and bills, an object that has been removed. */
  keptAfterRemoval?(at: Location): Promise<number>;
}

export interface RangeResponse {
  readonly contentRange: string | undefined;
  readonly body: AsyncIterable<Uint8Array>;
}

export function locationOf(uri: string): Location {
  const [, bucket, key = ""] = /^\w+:\/\/([^/]*)(?:\/(.*))?$/s.exec(uri) ?? [];
  if (isWebUri(uri)) {
    if (!URL.canParse(uri)) throw usageError(`${uri} is not a valid address.`);
  } else if (!/^\w[\w.-]*$/.test(bucket ?? "")) throw usageError(`${uri} does not start with a bucket's name.`);
  // HTTP libraries and servers resolve these, each in its own way, and so would reach some other object.
  if (/(^|\/)\.\.?(\/|$)/.test(key)) throw usageError(`${uri} has "." or ".." in it. Write the location in full.`);
  return { uri, bucket, key };
}
