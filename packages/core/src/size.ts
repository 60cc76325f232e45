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

export function sumOf<T>(items: Iterable<T>, amount: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += amount(item);
  return total;
}

export const formatCount = (count: number): string => String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");

/** Cuts a list into consecutive packs whose sizes add up to no more than `most`, though each has at least one item. */
export function packInOrder<Item>(items: readonly Item[], sizeOf: (item: Item) => number, most: number): Item[][] {
  const packs: Item[][] = [];
  let size = 0;
  for (const item of items) {
    if (packs.length === 0 || size + sizeOf(item) > most) {
      packs.push([]);
      size = 0;
    }
    packs.at(-1)!.push(item);
    size += sizeOf(item);
  }
  return packs;
}

/** Cuts a list into consecutive packs of about `size`, as equal as its items allow, so that none is left to finish last. */
export function packEvenly<Item>(items: readonly Item[], sizeOf: (item: Item) => number, size: number): Item[][] {
  const total = sumOf(items, sizeOf);
  // A little more than a whole number of packs is spread over them.
  const count = Math.max(1, Math.ceil(total / size - 0.1));
  const packs: Item[][] = Array.from({ length: count }, () => []);
  let before = 0;
  for (const item of items) {
    const middle = before + sizeOf(item) / 2;
    packs[Math.min(count - 1, Math.floor((count * middle) / (total || 1)))].push(item);
    before += sizeOf(item);
  }
  return packs.filter((pack) => pack.length > 0);
}
