import { INTEGER_KINDS, quote, suggest, usageError } from "@millrace/core";
import * as z from "zod";
import type { Column } from "../../graph/nodes.ts";
import { Constant, perColumn } from "../../spec/options.ts";
import { groupsOf } from "../../spec/selectors.ts";

export const Options = () =>
  z
    .strictObject({
      freqThreshold: perColumn(z.int().min(0)).default(0),
      maxSize: perColumn(z.int().min(0)).default(0),
      numBuckets: perColumn(
        z
          .int()
          .min(1)
          .max(2 ** 30),
      ).optional(),
      encodeType: z.enum(["joint", "combo"]).default("joint"),
      vocabs: z.record(z.string(), z.union([z.array(Constant()), z.string()])).optional(),
      singleTable: z.boolean().default(false),
      dtype: z.enum(INTEGER_KINDS).default("int64"),
      nameSep: z.string().default("_"),
      keepCounts: z.boolean().default(false),
    })
    .refine(({ vocabs, encodeType }) => !vocabs || encodeType !== "combo", "vocabs cannot be used with combo");
export type Options = z.output<ReturnType<typeof Options>>;

/** Id 0 is left for padding. Then come the missing value, the buckets for unknown values, and the vocabulary. */
export const MISSING_ID = 1;
export const FIRST_BUCKET = 2;

/** The columns that share a vocabulary. */
interface Unit {
  readonly name: string;
  readonly columns: readonly Column[];
}

export interface Settings extends Unit {
  /** Whether the category is the tuple of the columns. */
  readonly combined: boolean;
  readonly freqThreshold: number;
  readonly maxSize: number;
  readonly numBuckets: number | undefined;
  /** The number of ids below the vocabulary's. */
  readonly reserved: number;
  /** The vocabulary's values, or the file that has them. */
  readonly supplied: readonly unknown[] | string | undefined;
}

function firstRepeat(names: readonly string[]): string | undefined {
  const seen = new Set<string>();
  return names.find((name) => seen.size === seen.add(name).size);
}

function unitsOf(columns: readonly Column[], { encodeType, nameSep }: Options): Unit[] {
  const units = groupsOf(columns).map((group) => ({
    name: group.columns.map(({ name }) => name).join(nameSep),
    columns: group.columns,
  }));
  const shared = firstRepeat(units.flatMap((unit) => unit.columns.map(({ name }) => name)));
  if (encodeType === "joint" && shared !== undefined)
    throw usageError(`${quote(shared)} is listed twice, but a column may be in one joint group only.`);
  const twin = firstRepeat(units.map(({ name }) => name));
  if (twin !== undefined)
    throw usageError(`Two vocabularies would be named ${quote(twin)}. List each group once, or change nameSep.`);
  return units;
}

/** Reads a map whose keys are the names of groups, or of their columns. A column left out is an error if `required`. */
function byUnit<Setting>(
  option: string,
  given: Readonly<Record<string, Setting>>,
  units: readonly Unit[],
  required: boolean,
): (Setting | undefined)[] {
  const map = new Map(Object.entries(given));
  const known = new Set(units.flatMap((unit) => [unit, ...unit.columns].map(({ name }) => name)));
  const stray = [...map.keys()].find((name) => !known.has(name));
  if (stray !== undefined)
    throw usageError(
      `${option} has an entry for ${quote(stray)}, which is not selected. ${suggest(stray, [...known])}`,
    );
  return units.map(({ name, columns }) => {
    if (map.has(name)) return map.get(name);
    const omitted = columns.find((column) => !map.has(column.name));
    if (required && omitted)
      throw usageError(`${option} has no entry for ${quote(omitted.name)}. Give every column one.`);
    const settings = columns.filter((column) => map.has(column.name)).map((column) => map.get(column.name));
    if (new Set(settings.map((setting) => JSON.stringify(setting))).size > 1)
      throw usageError(
        `The columns of ${quote(name)} share a vocabulary, but differ in ${option}. Give the group one entry.`,
      );
    return settings[0];
  });
}

/** Each vocabulary that the selection asks for, in order, with its checked settings. */
export function settingsOf(columns: readonly Column[], options: Options): Settings[] {
  const units = unitsOf(columns, options);
  const [thresholds, sizes, buckets] = (["freqThreshold", "maxSize", "numBuckets"] as const).map((option) => {
    const given = options[option];
    return typeof given === "object" ? byUnit(option, given, units, true) : units.map(() => given);
  });
  const supplied = byUnit("vocabs", options.vocabs ?? {}, units, false);
  return units.map((unit, at) => {
    const [freqThreshold, maxSize, numBuckets] = [thresholds[at]!, sizes[at]!, buckets[at]];
    const reserved = FIRST_BUCKET + (numBuckets ?? 1);
    if (freqThreshold > 0 && maxSize > 0)
      throw usageError(`${quote(unit.name)} has both freqThreshold and maxSize. Give one of them.`);
    if (maxSize > 0 && maxSize < reserved)
      throw usageError(`maxSize for ${quote(unit.name)} is ${maxSize}, but ${reserved} ids are reserved. Raise it.`);
    const entries = supplied[at];
    const repeated = Array.isArray(entries) ? firstRepeat(entries.map(String)) : undefined;
    if (repeated !== undefined)
      throw usageError(`vocabs for ${quote(unit.name)} has ${quote(repeated)} twice. Entries must be distinct.`);
    const combined = options.encodeType === "combo" && unit.columns.length > 1;
    return { ...unit, combined, freqThreshold, maxSize, numBuckets, reserved, supplied: entries };
  });
}
