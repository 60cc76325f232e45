import * as z from "zod";

/** Overrides by which tests make small data take the paths of large data. They never change a result. */
export const Tuning = z.lazy(() =>
  z.strictObject({
    /** The memory for a task's count tables, sort buffers, lookup tables or waiting pages. */
    tableBytes: z.number().optional(),
    /** The rows of one scan task, output row group or output file. */
    taskRows: z.number().optional(),
    /** The rows of each part of a saved table. */
    partRows: z.number().optional(),
    /** Has threads share every lookup table that they can, whether or not that is quicker. */
    sharesTables: z.boolean().optional(),
    /** How many runs are merged at once. */
    fanIn: z.number().optional(),
    /** Whether transform tasks write a few columns each, or whole rows. */
    byColumns: z.boolean().optional(),
    /** Whether groups are aggregated by hash wherever they can be, or never. */
    byHash: z.boolean().optional(),
    /** Has `--device auto` try a card for input of any size, on this many batches. */
    trialBatches: z.int().min(1).optional(),
    /** The number of threads to plan for, however many there are. */
    parallelism: z.int().min(1).optional(),
  }),
);
export type Tuning = z.output<typeof Tuning>;
