// Time zones, from the platform's own database. It loads on first use.
import { clamp, quote, suggest, usageError } from "@millrace/core";

const SECONDS_PER_DAY = 86_400;
/** The range of a Date. */
const MOST_SECONDS = 8.64e12;
const MOST_KNOWN_DAYS = 50_000;

/** The offset, in seconds, before and from the one second of a day in which it may change. */
type Day = readonly [before: number, change: number, after: number];

export class Zone {
  readonly #format: Intl.DateTimeFormat;
  /** The platform takes microseconds to answer, so it is asked about each day only once. */
  readonly #days = new Map<number, Day>();

  constructor(name: string) {
    this.#format = new Intl.DateTimeFormat("en-US", { timeZone: name, timeZoneName: "longOffset", hour: "numeric" });
  }

  /** What the zone's clocks are ahead of UTC by, in seconds, at a time given in whole seconds from 1970. */
  offsetAt(seconds: number): number {
    const number = Math.floor(seconds / SECONDS_PER_DAY);
    const day = this.#days.get(number) ?? this.#learn(number);
    return seconds < day[1] ? day[0] : day[2];
  }

  /** The same for a time on its clocks. One that they show twice is the later, and one that they skip is read as before. */
  offsetOfLocal(seconds: number): number {
    const before = this.offsetAt(seconds - SECONDS_PER_DAY);
    const after = this.offsetAt(seconds + SECONDS_PER_DAY);
    return before === after || this.offsetAt(seconds - after) === after ? after : before;
  }

  #ask(seconds: number): number {
    const text = this.#format.format(1000 * clamp(seconds, -MOST_SECONDS, MOST_SECONDS));
    const [, sign, hours = 0, minutes = 0, rest = 0] = /GMT([+−-])(\d+):(\d+)(?::(\d+))?/.exec(text) ?? [];
    return (sign === "+" || !sign ? 1 : -1) * (3600 * Number(hours) + 60 * Number(minutes) + Number(rest));
  }

  #learn(number: number): Day {
    let [low, high] = [number * SECONDS_PER_DAY, (number + 1) * SECONDS_PER_DAY];
    const [before, after] = [this.#ask(low), this.#ask(high)];
    while (before !== after && high - low > 1) {
      const middle = Math.floor((low + high) / 2);
      if (this.#ask(middle) === before) low = middle;
      else high = middle;
    }
    if (this.#days.size >= MOST_KNOWN_DAYS) this.#days.clear();
    const day: Day = [before, high, after];
    this.#days.set(number, day);
    return day;
  }
}

const MOST_KNOWN_ZONES = 64;
const known = new Map<string, Zone>();

export function findZone(name: string): Zone | undefined {
  // Only some platforms take an offset for a name.
  if (known.has(name) || !/^[a-z]/i.test(name)) return known.get(name);
  if (known.size >= MOST_KNOWN_ZONES) known.clear();
  try {
    return known.set(name, new Zone(name)).get(name);
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

export function zoneNamed(name: string): Zone {
  const zone = findZone(name);
  if (zone) return zone;
  throw usageError(
    `${quote(name)} is not a time zone. ${suggest(name, ["UTC", ...Intl.supportedValuesOf("timeZone")])}`,
  );
}
