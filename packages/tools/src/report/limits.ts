/** The largest change in each measure that is not drift. */
export const DEFAULT_LIMITS = { unseenShare: 0.1, nullShare: 0.05, meanShift: 0.5, distance: 0.1 };

export type Limits = Readonly<typeof DEFAULT_LIMITS>;
export type Measure = keyof Limits;
