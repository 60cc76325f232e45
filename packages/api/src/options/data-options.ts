import { parseSize, quote, sumOf, usageError } from "@millrace/core";
import type {
  InputSplit,
  JobOptions,
  ShuffleOptions,
  StreamOptions,
  WriteOptions,
  WriteSettings,
} from "@millrace/engine";
import { COMPRESSIONS } from "@millrace/formats";
import { validate } from "@millrace/ops";
import * as z from "zod";
import { callback, JobOptionsSchema } from "./job-options.ts";

const MOST_FILES = 100_000;
const MOST_SPLITS = 100;
const DEFAULT_BATCH_ROWS = 8192;

export interface BatchOptions extends JobOptions, ShuffleOptions {
  /** The rows of every batch but the last. 8,192 by default, or fewer if that many would pass 16 MiB. */
  readonly size?: number;
  /** Read only one of `count` parts, which are disjoint and together hold every row. */
  readonly shard?: { readonly index: number; readonly count: number };
  /** Leave out a last batch that has fewer than `size` rows. */
  readonly dropLast?: boolean;
  /** About the most that waits in scratch for the loop: `"512MiB"` by default. */
  readonly prefetch?: number | string;
}

/** Names with their conditions, or with their shares of the rows beside `by` and `seed`, as for `toParquet`. */
export type SplitOptions<Name extends string> = {
  readonly [Key in Name]: Key extends "by" ? string | readonly string[] : Key extends "seed" ? number : number | string;
};

const Columns = z.union([z.string(), z.array(z.string()).min(1)]).transform((names) => [names].flat());
const Parts = z.record(z.string(), z.union([z.number().positive().max(1), z.string()]));
const Shuffled = JobOptionsSchema.extend({
  shuffle: z.union([z.boolean(), z.int()]).optional(),
  seed: z.int().optional(),
});

const Write = Shuffled.extend({
  overwrite: z.boolean().optional(),
  append: z.boolean().optional(),
  compression: z.enum(COMPRESSIONS).optional(),
  files: z.int().min(1).max(MOST_FILES).optional(),
  partitionBy: Columns.optional(),
  split: Parts.optional(),
  splitInput: z.boolean().optional(),
  splitBy: Columns.optional(),
  beforePublish: callback<WriteOptions["beforePublish"]>().optional(),
});

const Batches = z.lazy(() =>
  Shuffled.extend({
    size: z
      .int()
      .min(1)
      .max(2 ** 30)
      .optional(),
    shard: z
      .strictObject({ index: z.int().min(0), count: z.int().min(1) })
      .refine(({ index, count }) => index < count, "index counts from 0, so it must be less than count")
      .optional(),
    dropLast: z.boolean().optional(),
    prefetch: z.union([z.number().positive(), z.string()]).optional(),
  }),
);

const Split = z.lazy(() => z.object({ by: Columns.optional(), seed: z.int().optional() }).catchall(Parts.valueType));

function checkNames(names: readonly string[]): void {
  if (names.length > MOST_SPLITS)
    throw usageError(`There are ${names.length} splits, past the limit of ${MOST_SPLITS}.`);
  const unfit = names.find((name) => !/^[\p{L}\d][\p{L}\w.-]{0,63}$/u.test(name));
  if (unfit !== undefined)
    throw usageError(
      `${quote(unfit)} cannot name a split. Start with a letter or digit, and add only those, "_", "-" and ".".`,
    );
}

function splitRule(given: Readonly<Record<string, number | string>>, by: readonly string[] = [], seed = 0): InputSplit {
  const entries = Object.entries(given);
  const parts = entries.filter((entry): entry is [string, number] => typeof entry[1] === "number");
  const conditions = entries.filter((entry): entry is [string, string] => typeof entry[1] === "string");
  checkNames(Object.keys(given));
  if (conditions.length > 0) {
    if (parts.length > 0)
      throw usageError(
        `The split gives ${quote(parts[0][0])} a share, but ${quote(conditions[0][0])} a condition. Use one kind for all parts.`,
      );
    if (by.length > 0) throw usageError("A split by conditions has no columns to split by. Leave those out.");
    // JavaScript puts such keys first, in order of their values.
    const numbered = conditions.length > 1 ? conditions.find(([name]) => /^\d+$/.test(name)) : undefined;
    if (numbered)
      throw usageError(`${quote(numbered[0])} cannot name a split by conditions, whose order matters. Add a letter.`);
    return { conditions };
  }
  const total = sumOf(parts, ([, share]) => share);
  if (Math.abs(total - 1) > 1e-6)
    throw usageError(`The shares of the split add up to ${Number(total.toFixed(6))}. Make them add up to 1.`);
  return { parts, by, seed };
}

function shuffleSeed({ shuffle, seed }: ShuffleOptions, seedsSplit = false): number | undefined {
  if (seed !== undefined && !seedsSplit && typeof shuffle !== "boolean")
    throw usageError(
      shuffle === undefined
        ? "seed has no effect without shuffle or split. Add one, or leave it out."
        : "shuffle and seed both give a seed. Leave one out.",
    );
  return typeof shuffle === "number" ? shuffle : shuffle ? (seed ?? 0) : undefined;
}

export function writeSettings(given: object, method = "toParquet"): WriteSettings {
  const options = validate(Write, given, `The options of ${method}`);
  const { shuffle, seed, files, partitionBy, split, splitBy, splitInput, ...rest } = options;
  if (rest.append && rest.overwrite)
    throw usageError("append keeps what is in the folder, and overwrite replaces it. Leave one out.");
  if (splitBy && !split) throw usageError("splitBy needs split, which names the parts and their shares.");
  if (splitInput && !split) throw usageError("splitInput needs split, which names the parts and their shares.");
  const rule = split && splitRule(split, splitBy, seed);
  const isDrawn = rule !== undefined && "parts" in rule;
  const parts = isDrawn && !splitInput ? { split: rule } : { inputSplit: rule };
  return { ...rest, layout: { shuffle: shuffleSeed(options, isDrawn), files, partitionBy, ...parts } };
}

export interface BatchSettings extends StreamOptions {
  readonly size: number;
  /** A batch also ends when it has about this many bytes. */
  readonly mostBytes: number;
  readonly dropLast?: boolean;
}

export function batchSettings(given: object): BatchSettings {
  const options = validate(Batches, given, "The options of batches");
  const { size, seed, prefetch, ...rest } = options;
  return {
    ...rest,
    size: size ?? DEFAULT_BATCH_ROWS,
    mostBytes: size === undefined && !rest.dropLast ? 16 * 2 ** 20 : Number.POSITIVE_INFINITY,
    shuffle: shuffleSeed(options),
    prefetchBytes: prefetch === undefined ? undefined : Math.max(1, parseSize(prefetch, "prefetch")),
  };
}

export function splitSettings(given: object): InputSplit {
  const { by, seed, ...parts } = validate(Split, given, "The options of split");
  const rule = splitRule(parts, by, seed);
  if (seed !== undefined && "conditions" in rule) throw usageError("A split by conditions has no seed. Leave it out.");
  return rule;
}
