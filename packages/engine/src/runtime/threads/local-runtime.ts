import { MiB } from "@millrace/core";
import { storage } from "@millrace/storage";
import type { Runtime } from "../job.ts";
import type { Settings } from "../settings.ts";
import { openLocalExecutor } from "./local-executor.ts";

/** Starting a thread takes about as long as working through this much input. */
const BYTES_PER_THREAD = 4 * MiB;

export function localRuntime(settings: Settings): Runtime {
  return {
    settings,
    store: storage,
    openExecutor: ({ inputBytes, reservations }) =>
      openLocalExecutor({ ...settings, reservations }, Math.ceil(inputBytes / BYTES_PER_THREAD)),
  };
}
