export const DATE_ORDERS = ["dmy", "mdy"] as const;
export type DateOrder = (typeof DATE_ORDERS)[number];

const MONTHS = "january february march april may june july august september october november december".split(" ");
const CLOCK = /[T ]\s*(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?\s?([ap]m)?\s?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$/i;
const YEAR_FIRST = /^(\d{4})([-/.])(\d\d?)\2(\d\d?)$/;
/** Dots with a short year are left out: 1.2.10 is more often a version. */
const YEAR_LAST = /^(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<=\/)\d\d|(?<=^\d\d[-.]\d\d[-.])\d\d)$/;
const DAY_THEN_NAME = /^(\d\d?)(?:st|nd|rd|th)?[- ]([a-z]{3,9})\.?,?[- ](\d{4}|\d\d)$/i;
const NAME_THEN_DAY = /^([a-z]{3,9})\.? (\d\d?)(?:st|nd|rd|th)?,? (\d{4})$/i;

const pad = (value: string | number) => String(value).padStart(2, "0");
const monthNamed = (name: string) => MONTHS.findIndex((month) => month.startsWith(name.toLowerCase())) + 1;

function isoDay(year: string, month: string | number, day: string): string {
  // The rule of POSIX for years of two digits.
  const century = year.length > 2 ? "" : Number(year) < 69 ? "20" : "19";
  return `${century}${year}-${pad(month)}-${pad(day)}`;
}

function toIsoDay(text: string, order: DateOrder | undefined): string | undefined {
  let match = YEAR_FIRST.exec(text);
  if (match) return isoDay(match[1], match[3], match[4]);
  match = YEAR_LAST.exec(text);
  // Dots mean that the day is first, unless the order is known.
  if (match && (order ? order === "dmy" : match[2] === ".")) return isoDay(match[4], match[3], match[1]);
  if (match) return order && isoDay(match[4], match[1], match[3]);
  match = DAY_THEN_NAME.exec(text);
  if (match) return isoDay(match[3], monthNamed(match[2]), match[1]);
  match = NAME_THEN_DAY.exec(text);
  return match ? isoDay(match[3], monthNamed(match[1]), match[2]) : undefined;
}

/** Whether the date is three numbers of at most two digits, any of which may be the year. */
export const hasShortYear = (text: string): boolean => /^\d\d([-/.])\d\d?\1\d\d(?!\d)/.test(text);

/** Respells a date or time as ISO 8601, without checking that the day exists. 01/02/2024 needs an `order`. */
export function toIsoTime(text: string, order: DateOrder | undefined) {
  const clock = text.length < 64 ? CLOCK.exec(text) : null;
  const day = toIsoDay(clock ? text.slice(0, clock.index).replace(/,$/, "") : text, order);
  if (!day) return undefined;
  if (!clock) return { iso: day, hasClock: false, hasZone: false };
  const [, hours, minutes, seconds = "00", fraction = "0", half, zone] = clock;
  if (half && Number(hours) > 12) return undefined;
  const hour = half ? (Number(hours) % 12) + (/p/i.test(half) ? 12 : 0) : hours;
  const offset = /\d/.test(zone ?? "") ? `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : "00"}` : "Z";
  const iso = `${day}T${pad(hour)}:${minutes}:${seconds}.${fraction}${offset}`;
  return { iso, hasClock: true, hasZone: zone !== undefined };
}
