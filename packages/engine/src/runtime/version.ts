import { createHash } from "node:crypto";

export const ENGINE_VERSION = "0.1.0";

/** Rises whenever tasks or scratch files change, since only the same format can run or resume them. */
export const TASK_FORMAT = 9;

/** Saved workflows hold fingerprints of the data that they were fitted on, so this never changes. */
const FINGERPRINT_SALT = "0.1.0";

/** A name for some plain data that changes whenever the data does. */
export const fingerprint = (value: unknown): string =>
  createHash("sha256").update(FINGERPRINT_SALT).update(JSON.stringify(value)).digest("hex").slice(0, 24);
