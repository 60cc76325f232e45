import { usageError } from "@millrace/core";
import type { TableSource } from "@millrace/engine";
import { validateGiven } from "@millrace/ops";
import { InputOptions, openInput } from "@millrace/sources";
import { storage } from "@millrace/storage";
import type * as z from "zod";
import { refuseExecutionOptions } from "./runtime.ts";

/** How to read the files, where that cannot be detected or is detected wrongly. */
export type OpenOptions = z.input<typeof InputOptions>;

export async function openLocations(locations: string | readonly string[], options: OpenOptions): Promise<TableSource> {
  refuseExecutionOptions(options, "Dataset.open");
  const checked = validateGiven(InputOptions, options, "The options of Dataset.open");
  const list = [locations].flat();
  if (list.length === 0) throw usageError("Dataset.open needs at least one path or URI.");
  return openInput(storage, list, checked);
}
