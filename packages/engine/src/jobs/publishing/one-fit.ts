// An output folder holds the result of one fit, so partitions that stay must agree with those that are added.

import { posix } from "node:path";
import { type Field, quote, type Schema, sameType, typeName, usageError } from "@millrace/core";
import { readFooter } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, readJson, withReader } from "@millrace/storage";
import * as z from "zod";
import { type Lineage, sharesIds } from "../saved/lineage.ts";
import type { Destination } from "./destination.ts";
import { MERLIN_SCHEMA_PATH } from "./merlin-schema.ts";

export const sameFits = (held: readonly Lineage[], fits: readonly Lineage[]): boolean =>
  held.length === fits.length && held.every((lineage, at) => sharesIds(lineage, fits[at]));

function differenceOf(kept: readonly Field[], added: readonly Field[]): string | undefined {
  const types = new Map(kept.map(({ name, type }) => [name, type]));
  for (const { name, type } of added) {
    const earlier = types.get(name);
    if (!earlier) return `has no column ${quote(name)}`;
    if (!sameType(earlier, type)) return `has ${quote(name)} as ${typeName(earlier)}, not ${typeName(type)}`;
    types.delete(name);
  }
  return [...types.keys()].map((name) => `has a column ${quote(name)} that this job does not write`)[0];
}

const NotedTypes = z.lazy(() =>
  z.object({
    feature: z.array(
      z.object({
        name: z.string(),
        annotation: z.object({ extraMetadata: z.tuple([z.object({ partition_type: z.string().optional() })]) }),
      }),
    ),
  }),
);

/** Partition columns are not in the files, so their types are those that the folder's schema notes, if it does. */
async function partitionDifference(store: ObjectStore, folder: string, schema: Schema): Promise<string | undefined> {
  const noted = NotedTypes.safeParse(await readJson(store, `${folder}/${MERLIN_SCHEMA_PATH}`).catch(() => undefined));
  for (const { name, annotation } of noted.data?.feature ?? []) {
    const [{ partition_type: earlier }] = annotation.extraMetadata;
    const type = earlier && earlier !== "null" ? schema.find((column) => column.name === name)?.type : undefined;
    if (type && type.kind !== "null" && typeName(type) !== earlier)
      return `has ${quote(name)} as ${earlier}, not ${typeName(type)}`;
  }
  return undefined;
}

/**
 * Refuses to add files like `added` beside the one at `keptPath`, unless both have one schema and come from the same
 * fits. Gives the fits that the folder then holds: of each, the later update.
 */
export async function joinFits(
  store: ObjectStore,
  destination: Destination,
  keptPath: string,
  added: ObjectInfo | undefined,
  { schema, fits }: { readonly schema: Schema; readonly fits: readonly Lineage[] },
): Promise<readonly Lineage[]> {
  const { folder } = destination;
  const { fits: held, isAppending } = destination.earlier;
  const partition = keptPath.includes("/") ? `${folder}/${posix.dirname(keptPath)}` : folder;
  if (held && !sameFits(held, fits))
    throw usageError(
      `${partition} would stay, but was written by another fit, whose ids and scales mean something else. Transform with that saved workflow, or with an update of it. Otherwise write to another folder, or write every partition again.`,
    );
  const kept = await store.stat(`${folder}/${keptPath}`);
  if (kept && added) {
    const [earlier, later] = await Promise.all([kept, added].map((file) => withReader(store, file, readFooter)));
    const difference = differenceOf(earlier.fields, later.fields) ?? (await partitionDifference(store, folder, schema));
    if (difference)
      throw usageError(
        isAppending
          ? `--append: ${partition} ${difference}. Give inputs of the same types, or write to another folder.`
          : `${partition} would stay, but ${difference}. Write to another folder, or write every partition again.`,
      );
  }
  if (!held && fits.length > 0)
    destination.warnings.push(
      `${partition} stays, but an earlier release wrote it and did not record its fit. If that was another fit, write every partition again.`,
    );
  return fits.map((lineage, at) => (held && held[at].length > lineage.length ? held[at] : lineage));
}
