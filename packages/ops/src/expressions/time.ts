// The parts of dates and timestamps, in UTC.
import { type DataType, type FixedVector, FLOAT64, INT64 } from "@millrace/core";
import { cast, typeNamed } from "./casts.ts";
import { floorDivide, isTemporal, ticksPerDay } from "./conversions.ts";
import { doublesOf, fromDoubles, type Rules, rule, strict, wrongType } from "./term.ts";

const SECONDS_PER_DAY = 86_400;

/** `of` is given the whole seconds since 1970, and the same with their fraction. */
const part = (type: DataType, of: (whole: number, seconds: number) => number) =>
  rule(1, 1, ([given], name) => {
    if (!isTemporal(given.type) && given.type.kind !== "null") throw wrongType(name, "a date or a timestamp", given);
    const term = isTemporal(given.type) ? given : cast(given, typeNamed("DATE"));
    const isDate = term.type.kind === "date";
    const perSecond = ticksPerDay(term.type) / SECONDS_PER_DAY;
    return strict<FixedVector>(type, [term], (scope, [vector], outcome) => {
      const ticks = doublesOf(scope, vector);
      const out = scope.allocate(Float64Array, ticks.length);
      for (let row = 0; row < out.length; row++) {
        const seconds = isDate ? ticks[row] * SECONDS_PER_DAY : ticks[row] / perSecond;
        // Rounding may have carried the last instants of a second into the next.
        const doubtful = !isDate && Math.abs(seconds - Math.round(seconds)) < 1e-3 && Math.abs(ticks[row]) >= 2 ** 52;
        const whole = doubtful
          ? Number(floorDivide(vector.values[row] as bigint, BigInt(perSecond)))
          : Math.floor(seconds);
        out[row] = of(whole, seconds);
      }
      return fromDoubles(scope, type, out, outcome);
    });
  });

const date = new Date(0);

const calendar = (read: () => number) =>
  part(INT64, (whole) => {
    date.setTime(whole * 1000);
    return read();
  });

export const TIME: Rules = {
  year: calendar(() => date.getUTCFullYear()),
  month: calendar(() => date.getUTCMonth() + 1),
  day: calendar(() => date.getUTCDate()),
  hour: calendar(() => date.getUTCHours()),
  minute: calendar(() => date.getUTCMinutes()),
  dayofweek: calendar(() => date.getUTCDay()),
  epoch: part(FLOAT64, (_, seconds) => seconds),
};
