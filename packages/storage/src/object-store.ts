import { MillraceError } from "@millrace/core";

/** One version of a file or object. A `uri` is an absolute path, or starts with a scheme such as `s3://`. */
export interface ObjectInfo {
  readonly uri: string;
  readonly size: number;
  /** Changes whenever the contents do. */
  readonly version: string;
  /** From the listing of a local folder: the symbolic links on the way from there, itself included, if there are any. */
  readonly links?: readonly string[];
}

export interface ByteRange {
  readonly offset: number;
  readonly length: number;
}

/** The version that was being read is no longer there. */
export class ChangedError extends MillraceError {
  constructor(uri: string) {
    super("data", `${uri} changed after it was opened. Run the job again once nothing is writing to it.`);
  }
}

/** Reads one version of an object, never a mix: if that cannot be had, `read` or `close` throws a `ChangedError`. */
export interface ObjectReader {
  readonly info: ObjectInfo;
  /** Fills all of `target`. It gives a promise unless that is done already, as it is from a disk. */
  read(target: Uint8Array, offset: number): Promise<void> | undefined;
  /**
   * Says which ranges will be read next, each forwards, so that a remote store can join them and fetch ahead. It
   * starts with the first read, or `now`.
   */
  expect?(ranges: readonly ByteRange[], now?: boolean): void;
  close(): Promise<void>;
}

/** Nothing is visible until `commit`, and then all of it is. */
export interface ObjectWriter {
  /** The caller may reuse the arrays once this resolves. */
  write(parts: readonly Uint8Array[]): Promise<void>;
  commit(): Promise<ObjectInfo>;
  /** Discards what was written. Does nothing after `commit`. */
  abort(): Promise<void>;
}

/** Failures are MillraceErrors with the code `storage`, and name the object. */
export interface ObjectStore {
  /** Undefined if there is no such object. A folder is not an object. */
  stat(uri: string): Promise<ObjectInfo | undefined>;
  /** Every object under a folder, at any depth and in any order. `prefix` is the start of a name directly in it. */
  list(folder: string, prefix?: string): AsyncIterable<ObjectInfo>;
  open(info: ObjectInfo): Promise<ObjectReader>;
  /** Starts an object, which replaces any other of that name when it is committed. */
  create(uri: string): Promise<ObjectWriter>;
  /** Creates a small object unless it exists. Of several callers at once, exactly one gets true. */
  createIfAbsent(uri: string, bytes: Uint8Array): Promise<boolean>;
  /** Renames within one store, replacing the target. */
  move(from: string, to: string): Promise<void>;
  /** Does nothing if there is no such object. */
  remove(uri: string): Promise<void>;
  /** Removes a folder and everything under it. The subfolder `last` goes only once all else has. */
  removeFolder(folder: string, last?: string): Promise<void>;
}
