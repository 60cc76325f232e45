// Readers of flags' values.
import { InvalidArgumentError } from "commander";

/** For a flag that may be repeated. */
export const collect = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

export function integer(text: string): number {
  const value = Number(text.replaceAll("_", ""));
  if (!/^-?\d[\d_]*$/.test(text) || !Number.isSafeInteger(value))
    throw new InvalidArgumentError("It must be a whole number, below 2^53.");
  return value;
}

export function wholeNumber(text: string): number {
  if (!/^\d[\d_]*$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text.replaceAll("_", ""));
}

export function seconds(text: string): number {
  if (!(Number(text) > 0 && Number(text) <= 1e6)) throw new InvalidArgumentError("It must be a number of seconds.");
  return Number(text);
}

export const numberUpTo = (most: number) => (text: string) => {
  if (text.trim() !== "" && Number(text) >= 0 && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`It must be a number from 0 to ${most}.`);
};
