/** Exchanging a group's states takes about as long as sorting this many rows, less the time to hash them. */
const LEAST_ROWS_PER_GROUP = 4;

/** How many groups a task had after some of its rows. */
export interface GroupCount {
  readonly rows: number;
  readonly groups: number;
}

/**
 * Whether a task with room for `mostGroups` should go on hashing. It takes groups to keep growing as the same power
 * of the rows, which errs towards sorting, since their growth slows.
 */
export function hashingPays(earlier: GroupCount, now: GroupCount, taskRows: number, mostGroups: number): boolean {
  const power = earlier.rows < now.rows ? Math.log(now.groups / earlier.groups) / Math.log(now.rows / earlier.rows) : 1;
  const growth = Math.min(taskRows / now.rows, Math.max(1, mostGroups / now.groups) ** (1 / Math.max(power, 0.01)));
  return now.rows * growth >= LEAST_ROWS_PER_GROUP * now.groups * growth ** power;
}
