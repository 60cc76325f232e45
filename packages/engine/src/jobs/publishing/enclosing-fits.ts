// A folder such as `day=2` is read as one table with the folders around it, so their fits must agree with its own.

import { listNames, usageError } from "@millrace/core";
import { listAll, nameOf, type ObjectStore, parentOf, pathWithin, readJson, realUri } from "@millrace/storage";
import { parsePartition } from "../../table/hive.ts";
import type { Lineage } from "../saved/lineage.ts";
import { Fits, SUCCESS } from "./folder-survey.ts";
import { sameFits } from "./one-fit.ts";

/** A table may have thousands of partitions, and each was compared with others when it was written. */
const MOST_SIBLINGS = 16;

const isPartition = (name: string): boolean => parsePartition(name) !== undefined;

/** The folders that it is a partition of, nearest first. */
const foldersAbove = (folder: string): string[] =>
  isPartition(nameOf(folder)) ? [parentOf(folder), ...foldersAbove(parentOf(folder))] : [];

// A job may have no right to look outside its own folder, so failures to read or list are passed over.
async function recordedFits(store: ObjectStore, folder: string): Promise<readonly Lineage[] | undefined> {
  const marker = await readJson<{ fits?: unknown } | null>(store, `${folder}/${SUCCESS}`).catch(() => undefined);
  return Fits.parse(marker?.fits);
}

/** The last of the other partitions under `root` that are outputs in their own right. */
async function siblingsOf(store: ObjectStore, root: string, folder: string): Promise<string[]> {
  const prefix = `${pathWithin(root, folder)!.split("=")[0]}=`;
  return (await listAll(store, root, prefix).catch(() => []))
    .filter(({ uri }) => nameOf(uri) === SUCCESS && pathWithin(folder, uri) === undefined)
    .map(({ uri }) => parentOf(uri))
    .filter((other) => pathWithin(root, other)?.split("/").every(isPartition))
    .sort()
    .slice(-MOST_SIBLINGS);
}

/**
 * Refuses to write a partition of another fit's output. Of other fits beside it, it only warns: `fold=1` and `fold=2`
 * may never be read together. Nor does it refuse on account of a plain copy, whose rows may be from any fit.
 */
export async function checkEnclosingFits(
  store: ObjectStore,
  given: string,
  fits: readonly Lineage[],
): Promise<string[]> {
  const folder = [given, realUri(given)].find((uri) => isPartition(nameOf(uri)));
  if (!folder) return [];
  const above = foldersAbove(folder);
  const root = above.at(-1)!;
  const others = [...new Set([...above, ...(await siblingsOf(store, root, folder))])];
  const held = await Promise.all(others.map((other) => recordedFits(store, other)));
  const parent = above.find((_, at) => fits.length > 0 && held[at]?.length && !sameFits(held[at], fits));
  if (parent)
    throw usageError(
      `${folder} would be a partition of ${parent}, which was written by another fit, whose ids and scales mean something else. Transform with that saved workflow, or with an update of it. Otherwise write to another folder.`,
    );
  const differing = others.filter((_, at) => held[at] && !sameFits(held[at], fits));
  if (differing.length === 0) return [];
  return [
    `${folder} does not record the same fit as ${listNames(differing, 3)}, so ids and scales may differ between them. To read ${root} as one table, transform every partition with one saved workflow, or with updates of it.`,
  ];
}
