import type { Compression } from "@millrace/formats";
import type { JobOptions } from "../runtime/job.ts";

export interface ShuffleOptions {
  /** Shuffles all the rows: the seed, or true for `seed`. The order is the same on any machine. */
  readonly shuffle?: boolean | number;
  /** The seed of `split`, and of `shuffle: true`. 0 by default. */
  readonly seed?: number;
}

export interface WriteOptions extends JobOptions, ShuffleOptions {
  /** Replace what Millrace wrote there before. With `partitionBy`, only the partitions that are written. */
  readonly overwrite?: boolean;
  /** Add to an output of the same workflow and layout. Inputs that it already holds are skipped, with a warning. */
  readonly append?: boolean;
  /** Snappy by default. */
  readonly compression?: Compression;
  /** The number of files; of each split, if there are splits; and the most in each partition. */
  readonly files?: number;
  /** Columns whose values become `column=value` folders. */
  readonly partitionBy?: string | readonly string[];
  /**
   * Folders with their shares of the rows, such as `{ train: 0.9, valid: 0.1 }`, or with conditions on the input's
   * columns, such as `{ train: "ts < 100", valid: "ts >= 100" }`.
   */
  readonly split?: Readonly<Record<string, number>> | Readonly<Record<string, string>>;
  /** Draws the shares of `split` from the input's rows, as `dataset.split` does, and not from the output's. */
  readonly splitInput?: boolean;
  /** Rows that agree in these columns go to the same split. */
  readonly splitBy?: string | readonly string[];
  /** Called when the output is whole but not yet visible. If it fails, nothing is published. */
  readonly beforePublish?: () => Promise<void>;
}
