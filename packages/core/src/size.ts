import { usageError } from "./errors.ts";

export const KiB = 2 ** 10;
export const MiB = 2 ** 20;
export const GiB = 2 ** 30;

/** Bytes, from a number or text such as `512MiB`, `2 GB` or `4g`. A bare letter is binary, as in Docker. */
export function parseSize(size: number | string, option: string): number {
  const match = /^\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?b|i)?|b)?\s*$/i.exec(String(size));
  if (!match)
    throw usageError(`${option} is ${JSON.stringify(size)}, which is not a size. Write it like "512MiB" or "4GB".`);
  const [, amount, prefix, suffix] = match;
  const power = prefix ? "kmgt".indexOf(prefix.toLowerCase()) + 1 : 0;
  return Math.floor(Number(amount) * (suffix?.toLowerCase() === "b" ? 1000 : 1024) ** power);
}

export function formatSize(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const amount = bytes / 1024 ** power;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${units[power]}`;
}

export const clamp = (value: number, low: number, high: number): number => Math.min(Math.max(value, low), high);
