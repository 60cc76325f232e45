import { usageError } from "@millrace/core";
import { type Input, openInput } from "@millrace/engine";
import { validate } from "@millrace/ops";
import { storage } from "@millrace/storage";
import * as z from "zod";
import { refuseExecutionOptions } from "./runtime.ts";

const OpenOptions = z.strictObject({});
export type OpenOptions = z.input<typeof OpenOptions>;

export async function openLocations(locations: string | readonly string[], options: OpenOptions): Promise<Input> {
  refuseExecutionOptions(options, "Dataset.open");
  validate(OpenOptions, options, "The options of Dataset.open");
  const list = [locations].flat();
  if (list.length === 0) throw usageError("Dataset.open needs at least one path or URI.");
  return openInput(storage, list);
}
