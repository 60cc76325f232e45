import { createCipheriv } from "node:crypto";
import { readBytes, storage, writeObject } from "@millrace/storage";

export const KiB = 1024;
export const MiB = 1024 * KiB;

/** Bytes that never repeat, so that one read from the wrong place shows. */
export const noise = (length, seed = 0) =>
  createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(length));

export const put = (uri, bytes) => writeObject(storage, uri, (writer) => writer.write([Buffer.from(bytes)]));
export const holds = async (uri, bytes) => Buffer.from(bytes).equals(await readBytes(storage, uri));
