import { type DataType, dataError, elementType, isFloat, MiB, quote, type Value, valueAt } from "@millrace/core";
import * as z from "zod";
import { fittedTypeOf } from "../graph/fitted-type.ts";
import type { Fitted, Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import type { KeyFold } from "../graph/statistic.ts";
import { requireKeys } from "../spec/options.ts";
import { SavedNumber, saveNumber } from "./numbers.ts";

/** Every thread holds the values on its heap, as does the saved document. */
export const MOST_VALUE_BYTES = 2 * MiB;

const sizeOf = (value: Value) => (typeof value === "string" || value instanceof Uint8Array ? value.length : 0);

export interface Frequent {
  /** How many values to keep. */
  readonly limit: number;
  readonly minCount: number;
  /** Saves the count of every value too, which lets an update choose again. */
  readonly keepCounts?: boolean;
}

function saveValue(value: Value) {
  if (value instanceof Uint8Array) return [...value];
  return typeof value === "number" || typeof value === "bigint"
    ? saveNumber(value)
    : (value as string | boolean | null);
}

const Digits = z.lazy(() => z.union([z.int(), z.string().regex(/^-?\d+$/)]));
const HELD_AS_BIGINT = ["int64", "uint64", "timestamp", "time", "decimal"];

function savedValueOf(type: DataType): z.ZodType<Value> {
  if (type.kind === "string") return z.string();
  if (type.kind === "bool") return z.boolean();
  if (type.kind === "binary" || type.kind === "fixedBinary")
    return z.array(z.int().min(0).max(255)).transform((bytes) => Uint8Array.from(bytes));
  if (isFloat(type)) return SavedNumber;
  return HELD_AS_BIGINT.includes(type.kind) ? Digits.transform(BigInt) : Digits.transform(Number);
}

/** Keys arrive in order, so a stable sort leaves ties in that order. Only decimals do not: their bytes are signed. */
function mostFrequent({ kind }: DataType, { limit, minCount }: Frequent): KeyFold {
  const isDecimal = kind === "decimal";
  const kept: { value: Value; readonly count: number; readonly size: number }[] = [];
  let least = minCount;
  let addedBytes = 0;
  function trim(): void {
    kept.sort((a, b) => b.count - a.count || (isDecimal ? Number((a.value as bigint) - (b.value as bigint)) : 0));
    kept.length = Math.min(kept.length, limit);
    if (kept.length === limit) least = kept[limit - 1].count + (isDecimal ? 0 : 1);
    // More can only come before a value, so one that is past the bound now will be so at the end.
    let bytes = 0;
    for (const [at, entry] of kept.entries()) {
      bytes += entry.size;
      if (at > 0 && bytes > MOST_VALUE_BYTES) entry.value = null;
    }
    addedBytes = 0;
  }
  return {
    add(_scope, keys, counts) {
      for (let row = 0; row < keys.length; row++) {
        if (counts[row] < least) continue;
        const value = valueAt(keys, row);
        const size = sizeOf(value);
        addedBytes += size;
        if (kept.push({ value, count: counts[row], size }) >= 2 * limit || addedBytes > MOST_VALUE_BYTES) trim();
      }
    },
    finish() {
      trim();
      return kept.map(({ value }) => saveValue(value));
    },
  };
}

/**
 * The most frequent scalars or list elements in their fitted type, exactly and at any size. Ties go by value. After
 * the first, those that take the total past `MOST_VALUE_BYTES` are null.
 */
export function fitFrequentValues(graph: Graph, column: Column, frequent: Frequent): Fitted<readonly Value[]> {
  requireKeys(column);
  const keyType = elementType(column.type);
  const counting = { keyType, measures: [] };
  const allCounts = frequent.keepCounts ? `${column.name}/all counts` : undefined;
  if (allCounts) graph.countKeys(allCounts, [column], { ...counting, result: { kind: "table" } });
  const { pass, result } = graph.countKeys(column.name, [column], {
    ...counting,
    result: { kind: "fold", start: () => mostFrequent(keyType, frequent), allCounts },
  });
  if (!result) return { pass, result };
  const { data: values } = z.array(savedValueOf(fittedTypeOf(column)).nullable()).safeParse(result.folded);
  if (!values) throw dataError(`The saved values of ${quote(column.name)} are damaged. Fit the workflow again.`);
  return { pass, result: values };
}
