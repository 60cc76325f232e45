// Names and numbers as messages show them.
import { closest, distance } from "fastest-levenshtein";

export const formatCount = (count: number): string => String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");

export const quote = (name: string): string => JSON.stringify(name);

/** Quoted names, cut short so that a message about a wide table stays readable. */
export function listNames(names: readonly string[], most = 12): string {
  const shown = names.slice(0, most).map(quote).join(", ");
  return names.length > most ? `${shown} and ${names.length - most} more` : shown;
}

const plain = (name: string) => name.toLowerCase().replace(/[-_\s]/g, "");

export function nearestName(wrong: string, valid: readonly string[]): string {
  const candidates = valid.map(plain);
  return valid[candidates.indexOf(closest(plain(wrong), candidates))];
}

/** A sentence that offers the nearest valid name or, when none is near, the valid ones. */
export function suggest(wrong: string, valid: readonly string[]): string {
  if (valid.length === 0) return "There are none to choose from.";
  const nearest = nearestName(wrong, valid);
  return distance(plain(wrong), plain(nearest)) <= Math.max(1, wrong.length / 2.5)
    ? `Did you mean ${quote(nearest)}?`
    : `Choose from ${listNames(valid)}.`;
}

/** Names and values come from data, and must not be able to drive the terminal. */
export const printable = (text: string): string =>
  text.replace(/[^\P{Cc}\n\t]/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);
