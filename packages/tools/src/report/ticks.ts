// Chooses the ticks of a horizontal axis: as many round ones as there is room to label.
import { scaleLinear } from "d3-scale";
import { tickLabel } from "./wording.ts";

/** Wide enough for a digit of any usual font, at the charts' size. */
const CHARACTER_PIXELS = 7;
const GAP_PIXELS = 8;

type Place = (value: number) => number;

/** Of the first choice whose labels do not touch, those that lie within the chart. */
function firstThatFits(choices: readonly number[][], place: Place, width: number): number[] {
  const half = (tick: number) => (tickLabel(tick).length * CHARACTER_PIXELS) / 2;
  const isInside = (tick: number) => place(tick) >= half(tick) && place(tick) + half(tick) <= width;
  const isClear = (tick: number, at: number, all: number[]) =>
    at === 0 || place(tick) - place(all[at - 1]) >= half(tick) + half(all[at - 1]) + GAP_PIXELS;
  return choices.map((ticks) => ticks.filter(isInside)).find((ticks) => ticks.length > 0 && ticks.every(isClear)) ?? [];
}

export function linearTicks(
  [min, max]: readonly number[],
  areIntegers: boolean,
  place: Place,
  width: number,
): number[] {
  const scale = scaleLinear([min, max], [0, 1]);
  // d3 divides by the step between ticks, which must not overflow.
  const counts = max - min < 1e-300 ? [] : [8, 6, 4, 3, 2, 1];
  const choices = counts.map((count) => scale.ticks(count).filter((tick) => !areIntegers || Number.isInteger(tick)));
  return firstThatFits([...choices, [min]], place, width);
}

/** Zero, and powers of ten that are at least `least` from it. */
export function logTicks([min, max]: readonly number[], least: number, place: Place, width: number): number[] {
  const [first, last] = [Math.ceil(Math.log10(least)), Math.floor(Math.log10(Math.max(-min, max)))];
  const choice = (step: number, skipped: number) => {
    const powers = [];
    for (let power = first + skipped; power <= last; power += step) powers.push(Number(`1e${power}`));
    return [...powers.map((tick) => -tick).reverse(), 0, ...powers].filter((tick) => tick >= min && tick <= max);
  };
  const choices = [1, 2, 3, 4, 6, 10, 20].flatMap((step) => [0, 1, step].map((skipped) => choice(step, skipped)));
  return firstThatFits([...choices, [min]], place, width);
}
