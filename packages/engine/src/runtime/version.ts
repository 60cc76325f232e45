import { createHash } from "node:crypto";

/** Tasks and scratch files are understood only by the release that made them. */
export const ENGINE_VERSION = "0.1.0";

/** A name for some plain data that changes whenever the data does. */
export const fingerprint = (value: unknown): string =>
  createHash("sha256").update(ENGINE_VERSION).update(JSON.stringify(value)).digest("hex").slice(0, 24);
