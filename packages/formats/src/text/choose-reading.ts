import { type DataType, INT64, isFloat, isInteger, isNumeric, quote, STRING } from "@millrace/core";
import type { ColumnProfile } from "./column-profile.ts";
import type { DateOrder } from "./dates.ts";
import { type Notation, type Reading, spell } from "./spellings.ts";

/** What is known of a table's notation, apart from one column's cells. */
export interface Hints {
  /** Set by the user, and so binding. */
  readonly decimal?: "." | ",";
  readonly dateOrder?: DateOrder;
  /** Shown by other columns, or by the delimiter, and so used only to break ties. */
  readonly likely?: { readonly decimalComma?: boolean; readonly dateOrder?: DateOrder };
  readonly delimiter?: string;
}

export interface Choice extends Reading {
  /** Why the reading is a mere guess between two that give different values. A job refuses such a column. */
  readonly doubt?: string;
}

const hasComma = ({ notation }: Reading) => notation?.decimalComma === true;

function isAllowed(reading: Reading, { decimal, dateOrder }: Hints): boolean {
  const order = reading.notation?.dateOrder;
  if (order && dateOrder) return order === dateOrder;
  const hasMarks = reading.notation !== undefined || reading.type.kind.startsWith("float");
  return !decimal || !isNumeric(reading.type) || !hasMarks || hasComma(reading) === (decimal === ",");
}

function chooseDateOrder(name: string, profile: ColumnProfile, readings: readonly Reading[], hints: Hints): Choice {
  const [best] = readings;
  const rival = readings.find(({ notation }) => notation?.dateOrder === "mdy");
  if (!rival || rival === best) return best;
  if (hints.likely?.dateOrder) return hints.likely.dateOrder === "dmy" ? best : rival;
  const { text, place } = profile.counterexample(best.type)!;
  const doubt = `${place}: ${quote(text)} in column ${quote(name)} may have the day or the month first. Pass --date-order dmy or --date-order mdy.`;
  return { ...best, doubt };
}

function chooseDecimal(name: string, profile: ColumnProfile, readings: readonly Reading[], hints: Hints): Choice {
  const [best] = readings;
  const example = profile.counterexample(INT64);
  if (!example || hints.decimal) return best;
  const rival = readings.find((reading) => reading.type.kind !== "string" && hasComma(reading) !== hasComma(best));
  const likely = hints.likely?.decimalComma;
  const doubtful = (meanings: string): Choice => ({
    ...best,
    doubt: `${example.place}: ${quote(example.text)} in column ${quote(name)} ${meanings}, or --type ${quote(`${name}=string`)} to keep it as text.`,
  });
  if (!rival) {
    // Where commas separate cells, "1,2" is as likely a list as a number.
    if (!hasComma(best) || likely || hints.delimiter !== ",") return best;
    if (!example.text.includes(",")) return { type: STRING };
    return doubtful("may be a number with a decimal comma. Pass --decimal , if it is");
  }
  const [ours, theirs] = [best, rival].map((reading) => spell(example.text, reading)?.value);
  if (String(ours) === String(theirs)) return best;
  if (likely !== undefined) return likely === hasComma(best) ? best : rival;
  // Semicolons are the delimiter of those who write a thousand as 1.000.
  return best.notation || hints.delimiter === ";"
    ? doubtful("may have a decimal comma or a thousands separator. Pass --decimal , or --decimal .")
    : best;
}

/** A decimal comma is never guessed where it would make two different cells equal. */
function doubtingTwins(name: string, { twins }: ColumnProfile, choice: Choice, { decimal }: Hints): Choice {
  if (!twins || decimal || !hasComma(choice)) return choice;
  const doubt = `${twins.place}: ${quote(twins.text)} and ${quote(twins.other)} in column ${quote(name)} would be one number with a decimal comma, but may be lists. Pass --decimal , if they are numbers, or --type ${quote(`${name}=string`)} to keep them as text.`;
  return { doubt, ...choice };
}

function choose(name: string, profile: ColumnProfile, all: readonly Reading[], hints: Hints): Choice | undefined {
  const readings = all.filter((reading) => isAllowed(reading, hints));
  const [best] = readings;
  // 01.02.2024 can be read with no order, but one that was given comes first.
  const ordered = hints.dateOrder && readings.find(({ notation }) => notation?.dateOrder);
  if (ordered && ordered.type.kind === best.type.kind) return ordered;
  if (best?.notation?.dateOrder) return chooseDateOrder(name, profile, readings, hints);
  const isNumber = best && (isNumeric(best.type) || best.type.kind === "decimal");
  return isNumber ? doubtingTwins(name, profile, chooseDecimal(name, profile, readings, hints), hints) : best;
}

export const guessReading = (name: string, profile: ColumnProfile, hints: Hints): Choice =>
  choose(name, profile, profile.guesses(), hints)!;

/** How to read a column as `type`, in the notation that was `saved` if its cells allow. Undefined if there is no way. */
export function readingAs(
  name: string,
  profile: ColumnProfile,
  hints: Hints,
  type: DataType,
  saved?: Notation,
): Choice | undefined {
  const readings = profile.readingsAs(type);
  const key = (notation?: Notation) => `${notation?.decimalComma} ${notation?.grouped} ${notation?.dateOrder}`;
  const same = saved && readings.find((reading) => key(reading.notation) === key(saved) && isAllowed(reading, hints));
  if (same) return same;
  const keepsComma = saved?.decimalComma && hints.delimiter !== ",";
  const known = keepsComma ? { ...hints, likely: { ...hints.likely, decimalComma: true } } : hints;
  // A wish for integers is no reason to take the float 1.234 for 1234.
  const guess = guessReading(name, profile, known);
  const hasPoint = isFloat(guess.type) && !hasComma(guess) && !guess.doubt;
  const choice = choose(name, profile, hasPoint ? readings.filter((reading) => !hasComma(reading)) : readings, known);
  // Integers may come back as floats, so a fit that met no such mark does not say what it means.
  return choice && saved && isInteger(type) && guess.doubt ? { ...choice, doubt: guess.doubt } : choice;
}

/** The notation that the columns which can be read in only one way agree on. */
export function likelyNotation(profiles: readonly ColumnProfile[], delimiter: string): Hints["likely"] {
  const commas = new Set<boolean>();
  const orders = new Set<DateOrder | undefined>();
  for (const profile of profiles) {
    const readings = profile.guesses().slice(0, -1);
    if (readings.length === 0) continue;
    const [best] = readings;
    if (readings.every(({ notation }) => notation?.dateOrder && notation.dateOrder === best.notation?.dateOrder))
      orders.add(best.notation?.dateOrder);
    const isEvidence = isNumeric(best.type) && !(hasComma(best) && delimiter === ",");
    if (isEvidence && readings.every((reading) => hasComma(reading) === hasComma(best))) commas.add(hasComma(best));
  }
  return {
    decimalComma: commas.size === 1 ? commas.has(true) : undefined,
    dateOrder: orders.size === 1 ? [...orders][0] : undefined,
  };
}
