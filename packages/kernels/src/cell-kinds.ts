/** What the `parseCells` kernel reads cells as: the numbers of assembly/cell-values.ts. */
export const CELL_KIND = { signed: 0, unsigned: 1, float: 2, time: 3, utcTime: 4 } as const;
