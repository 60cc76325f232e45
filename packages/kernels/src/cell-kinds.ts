/** What the `parseCells` kernel reads cells as: the numbers of assembly/cell-values.ts. */
export const CELL_KIND = { signed: 0, unsigned: 1, float: 2, time: 3, utcTime: 4, truth: 5 } as const;

/** The spellings of dates that it takes. The last two also say how to read 01/02/2024. */
export const DATE_STYLE = { iso: 0, unambiguous: 1, dmy: 2, mdy: 3 } as const;
