import type { JobOptions } from "@millrace/engine";
import * as z from "zod";

export const callback = <Callback>() =>
  z.custom<Callback>((value) => typeof value === "function", "expected a function");

/** What every call that starts a job takes. */
export const JobOptionsSchema = z.strictObject({
  signal: z.instanceof(AbortSignal).optional(),
  onProgress: callback<JobOptions["onProgress"]>().optional(),
  onEvent: callback<JobOptions["onEvent"]>().optional(),
});
