import { quote, usageError } from "@millrace/core";
import type { OperatorSpec } from "@millrace/ops";
import { type GraphNode, tagNamed, typeNamed } from "./graph-file.ts";

type Params = Readonly<Record<string, unknown>>;

/** Options that say how NVTabular computes, and not what. */
const TUNING = ["cat_cache", "on_host", "search_sorted", "cardinality_memory_limit", "split_out", "split_every"];
const LONGEST_LIST = 2 ** 31 - 1;

const PYTHON = "it calls a Python function. Write it as an expression in a spec";
const STATISTICS = "NVTabular counts missing values and keys differently, so its outputs would change";
const REFUSED: ReadonlyMap<string, string> = new Map([
  ["LambdaOp", PYTHON],
  ["UDF", PYTHON],
  ["Filter", PYTHON],
  ["HashBucket", "NVTabular's hash depends on the device and its version, so values would move between buckets"],
  ["TargetEncoding", STATISTICS],
  ["JoinGroupby", STATISTICS],
]);

export const operatorName = ({ op_class }: GraphNode): string => op_class.slice(op_class.lastIndexOf(".") + 1);

function dtypeOf(given: unknown): string | undefined {
  const name = (given as { name?: string } | undefined)?.name;
  return given === undefined ? undefined : (typeNamed(String(name))?.kind ?? String(name));
}

function refuseIf(condition: unknown, reason: string): void {
  if (condition) throw usageError(reason);
}

/** A bound that is infinite clips nothing. */
const finite = (bound: unknown) => (typeof bound === "number" && !Number.isFinite(bound) ? undefined : bound);

function categorify(params: Params): Params {
  const { freq_threshold, max_size, num_buckets, single_table, encode_type, name_sep, dtype } = params;
  const buckets = num_buckets instanceof Object ? Object.values(num_buckets) : [num_buckets];
  refuseIf(
    buckets.some((count) => Number(count) > 1),
    "with num_buckets, NVTabular's own hash chooses the ids of unknown values",
  );
  refuseIf(single_table, "with single_table, NVTabular gives missing and unknown values the ids of real ones");
  refuseIf(encode_type === "combo", "NVTabular does not save which columns form each combo");
  return {
    freqThreshold: freq_threshold || undefined,
    maxSize: max_size || undefined,
    nameSep: name_sep === "_" ? undefined : name_sep,
    dtype: dtypeOf(dtype),
  };
}

function listSlice({ start, end, pad, pad_value }: Params): Params {
  // An absent end is saved as the largest int64.
  const isOpen = end === undefined || Number(end) >= LONGEST_LIST;
  const openEnd = Number(start) > 0 && end !== undefined ? LONGEST_LIST : undefined;
  return { start, end: isOpen ? openEnd : end, pad, padValue: pad ? pad_value : undefined };
}

function rename({ f, postfix, name }: Params): Params {
  refuseIf(f, PYTHON);
  return { postfix, name };
}

const scaling = { keys: ["out_dtype"], options: ({ out_dtype }: Params) => ({ outDtype: dtypeOf(out_dtype) }) };
const plain = { keys: [], options: () => ({}) };

/** For each operator, the parameters that it may have, and our options for them. */
const TRANSLATIONS: ReadonlyMap<string, { keys: readonly string[]; options: (params: Params) => Params }> = new Map(
  Object.entries({
    AddMetadata: {
      keys: ["tags", "properties"],
      options: ({ tags, properties }: Params) => ({
        tags: Array.isArray(tags) ? tags.map((tag) => tagNamed(String(tag))) : tags,
        properties,
      }),
    },
    Bucketize: { keys: ["boundaries"], options: ({ boundaries }: Params) => ({ boundaries }) },
    Categorify: {
      keys: [
        ...TUNING,
        "freq_threshold",
        "max_size",
        "num_buckets",
        "single_table",
        "encode_type",
        "name_sep",
        "dtype",
      ],
      options: categorify,
    },
    Clip: {
      keys: ["min_value", "max_value"],
      options: ({ min_value, max_value }: Params) => ({ minValue: finite(min_value), maxValue: finite(max_value) }),
    },
    Dropna: plain,
    FillMedian: {
      keys: ["add_binary_cols"],
      options: ({ add_binary_cols }: Params) => ({ addBinaryCols: add_binary_cols }),
    },
    FillMissing: {
      keys: ["fill_val", "add_binary_cols"],
      options({ fill_val, add_binary_cols }: Params) {
        refuseIf(fill_val === undefined, "its fill_val is itself missing");
        return { fillVal: fill_val, addBinaryCols: add_binary_cols };
      },
    },
    ListSlice: { keys: ["start", "end", "pad", "pad_value"], options: listSlice },
    LogOp: plain,
    Normalize: scaling,
    NormalizeMinMax: scaling,
    Rename: { keys: ["f", "postfix", "name"], options: rename },
  }),
);

/** A node's operator as ours, or undefined if it only selects or joins columns. Fails with the reason if it has none. */
export function translateOperator(node: GraphNode): OperatorSpec | undefined {
  const op = operatorName(node);
  const isTheirs = /^(nvtabular|merlin)\./.test(node.op_class);
  if (isTheirs && (op === "SelectionOp" || op === "ConcatColumns")) return undefined;
  const translation = isTheirs ? TRANSLATIONS.get(op) : undefined;
  if (!translation) throw usageError(REFUSED.get(op) ?? `${node.op_class} has no counterpart`);
  const params = Object.entries(node.op_params).filter(([, value]) => value !== null);
  const unknown = params.find(([key]) => !translation.keys.includes(key));
  if (unknown) throw usageError(`its option ${quote(unknown[0])} has no counterpart`);
  return { op, ...translation.options(Object.fromEntries(params)) };
}
