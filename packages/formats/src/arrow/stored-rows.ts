import { dataError } from "@millrace/core";
import type * as Arrow from "apache-arrow";

/** Some rows of an Arrow array. It may come from a file, so its lengths and offsets are yet to be checked. */
export interface Rows {
  readonly data: Arrow.Data;
  readonly start: number;
  readonly length: number;
}

export const invalidArrow = (finding: string) => dataError(`The Arrow data is corrupt: ${finding}. Write it again.`);

export function check(holds: boolean, finding = "a buffer is shorter than its rows need"): void {
  if (!holds) throw invalidArrow(finding);
}
