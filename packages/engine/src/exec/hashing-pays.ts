import { KiB } from "@millrace/core";

/** Exchanging a group's states takes about as long as sorting this many rows, less the time to hash them. */
const LEAST_ROWS_PER_GROUP = 4;
/** With this many rows for each group, hashing is well ahead even though its states miss the processor's cache. */
const AMPLE_ROWS_PER_GROUP = 12;
const PROMISING_GROWTH = 1.05;
const MOST_PROBE_ROWS = 256 * KiB;
/** A large task doubles its probe until it has this part of the rows, which is work lost if it then sorts them. */
const MOST_PROBE_SHARE = 1 / 32;

/** How many groups a task had after some of its rows. */
export interface GroupCount {
  readonly rows: number;
  readonly groups: number;
}

/** For rows that are drawn evenly from some keys. */
const expectedGroups = (rows: number, keys: number): number => keys * -Math.expm1(-rows / keys);

/** The power of the rows as which the groups have grown. */
export const growthPower = (earlier: GroupCount, now: GroupCount): number =>
  earlier.rows < now.rows ? Math.log(now.groups / earlier.groups) / Math.log(now.rows / earlier.rows) : 1;

/**
 * Whether a task with room for `mostGroups` should go on hashing. It takes groups to keep growing as the same power
 * of the rows, which errs towards sorting, since their growth slows.
 */
export function hashingPays(earlier: GroupCount, now: GroupCount, taskRows: number, mostGroups: number): boolean {
  const power = growthPower(earlier, now);
  const growth = Math.min(taskRows / now.rows, Math.max(1, mostGroups / now.groups) ** (1 / Math.max(power, 0.01)));
  return now.rows * growth >= LEAST_ROWS_PER_GROUP * now.groups * growth ** power;
}

/**
 * Whether a longer probe might overturn `hashingPays`. It might if the rows for each group are growing fast, or as fast
 * as they would if the keys were drawn evenly from a number that is well worth hashing.
 */
export function isPromising(earlier: GroupCount, now: GroupCount, taskRows: number, mostGroups: number): boolean {
  const keys = Math.min(taskRows / AMPLE_ROWS_PER_GROUP, mostGroups);
  const evenly = (rows: number) => rows / expectedGroups(rows, keys);
  const growth = now.rows / now.groups / (earlier.rows / earlier.groups);
  const mayGoOn = now.rows < Math.max(MOST_PROBE_ROWS, taskRows * MOST_PROBE_SHARE);
  return mayGoOn && growth > Math.min(PROMISING_GROWTH, evenly(now.rows) / evenly(earlier.rows));
}

/** Whether the rows so far repeat more than they would if they were drawn evenly from this many keys. */
export const drawsOnFewerThan = ({ rows, groups }: GroupCount, keys: number): boolean =>
  groups < expectedGroups(rows, keys);
