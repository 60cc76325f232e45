import type { Check } from "./drift.ts";

const formatter = (options: Intl.NumberFormatOptions) => new Intl.NumberFormat("en", options).format;

const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const whole = formatter({ maximumFractionDigits: 0 });
const plain = formatter({ maximumSignificantDigits: 4 });
const unrounded = formatter({ maximumSignificantDigits: 21 });
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 4 });
const oneDecimal = formatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });

export const shareLabel = formatter({ style: "percent", maximumSignificantDigits: 3 });

/** To at least four digits, and with all of those before the point. */
export function figure(value: number): string {
  const size = Math.abs(value);
  return (size !== 0 && (size < 1e-3 || size >= 1e15) ? scientific : size >= 1000 ? whole : plain)(value);
}

/** With every digit that the value has. A float32 has those that tell it from its neighbours. */
export function exact(value: number | bigint, isSingle = false): string {
  if (typeof value === "bigint") return unrounded(value);
  for (let digits = 1; isSingle && digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return exact(short);
  }
  const size = Math.abs(value);
  return size !== 0 && Number.isFinite(size) && (size < 1e-4 || size >= 1e19)
    ? value.toExponential()
    : unrounded(value + 0);
}

/** Short where that loses no digit. */
export function tickLabel(value: number): string {
  const size = Math.abs(value);
  if (size < 1000 || Number(value.toPrecision(3)) !== value) return exact(value);
  return size < 1e15 ? compact(value) : value.toExponential();
}

export function percent(share: number): string {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share < 1 && share >= 0.9995 ? ">99.9%" : oneDecimal(share);
}

export const shorten = (text: string, most: number): string =>
  text.length > most ? `${text.slice(0, most - 1)}…` : text;

export const MEASURE_NAMES = {
  nullShare: "null",
  unseenShare: "unseen",
  meanShift: "mean",
  distance: "distance",
} as const;

export function valueText({ measure, drifted }: Check, value: number | null): string {
  // What is not known never drifts.
  if (value === null) return drifted ? "infinite" : "–";
  return measure === "distance" ? value.toFixed(3) : (measure === "meanShift" ? figure : percent)(value);
}

export function describeCheck(check: Check): string {
  const { measure, expected, found, change, limit } = check;
  if (measure === "distance")
    return `distance ${valueText(check, found)}, over the limit of ${valueText(check, limit)}`;
  const shift = measure === "meanShift" && change !== null ? ` (${change.toFixed(2)} standard deviations)` : "";
  return `${MEASURE_NAMES[measure]} ${valueText(check, found)}, against ${valueText(check, expected)}${shift}`;
}
