import type { Check } from "./drift.ts";

const formatter = (options: Intl.NumberFormatOptions) => new Intl.NumberFormat("en", options).format;

export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const plain = formatter({ maximumSignificantDigits: 4 });
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 4 });
const oneDecimal = formatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });

export const figure = (value: number): string =>
  (value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e7) ? plain : scientific)(value);

export const percent = (share: number): string => (share > 0 && share < 0.0005 ? "<0.1%" : oneDecimal(share));

export const shorten = (text: string, most: number): string =>
  text.length > most ? `${text.slice(0, most - 1)}…` : text;

export const MEASURE_NAMES = { nullShare: "null", unseenShare: "unseen", meanShift: "mean" } as const;

export const valueText = ({ measure }: Check, value: number | null): string =>
  value === null ? "–" : (measure === "meanShift" ? figure : percent)(value);

export function describeCheck(check: Check): string {
  const { measure, expected, found, change } = check;
  const shift = measure === "meanShift" && change !== null ? ` (${change.toFixed(2)} standard deviations)` : "";
  return `${MEASURE_NAMES[measure]} ${valueText(check, found)}, against ${valueText(check, expected)}${shift}`;
}
