/** The numbers among some spellings of a missing value, such as -999. One like 000 is a code, and does not stand for 0. */
export const nullNumbers = (spellings: readonly string[]): number[] =>
  spellings.filter((text) => /^[+-]?(?!0\d)\.?\d/.test(text) && Number.isFinite(Number(text))).map(Number);
