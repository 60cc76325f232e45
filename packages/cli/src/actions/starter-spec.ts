import { type ColumnSchema, elementType, isFloat, isInteger, typeName } from "@millrace/core";
import { expandRange } from "@millrace/ops";

type Row = Readonly<Record<string, unknown>>;

const LABEL_NAME = /^(labels?|targets?|y|class|click(ed)?|is_click|rating|outcome)$/i;
const KEY_NAME = /(^|[^a-z])(id|key|code|zip|type|category)$|^c\d+$/i;
/** As pandas and Dask store an index that has no name, and as pandas reads one back from CSV. */
const ROW_NUMBERS = /^(__index_level_\d+__|__null_dask_index__|Unnamed: 0)$/;
const CAMEL_KEY_NAME = /[a-z]I[dD]$/;
/** Text is taken for row ids or prose if a sample of at least this many values has no repeat. */
const LEAST_UNIQUE_VALUES = 500;

/** The branches of a starter spec, in the order in which they are written. */
const ROLES = {
  label: { note: "Labels pass through unchanged.", ops: [] },
  categorical: {
    note: "Categories become ids: 1 for missing, 2 for unknown, then by frequency. maxSize or freqThreshold trims rare ones.",
    ops: ["{ op: Categorify }"],
  },
  continuous: {
    note: "Numbers get mean 0 and deviation 1. For long-tailed counts, add Clip with minValue 0 and LogOp before Normalize.",
    ops: ["{ op: FillMean }", "{ op: Normalize, outDtype: float32 }"],
  },
  vector: {
    note: "In lists of one length, each position is filled with its own mean.",
    ops: ["{ op: FillMean, perPosition: true, outDtype: float32 }"],
  },
  unique: {
    note: "No value repeats in the sample, so these are probably row ids or prose. They pass through unchanged.",
    ops: [],
  },
  other: { note: "These pass through unchanged. Remove those that the model does not need.", ops: [] },
} as const;

function roleOf({ name, type, tags }: ColumnSchema, rows: readonly Row[]): keyof typeof ROLES {
  const element = elementType(type);
  const isNumber = isInteger(element) || isFloat(element) || element.kind === "decimal";
  if (tags.includes("target") || LABEL_NAME.test(name)) return "label";
  if (type.kind === "list" && type.size !== undefined && isNumber) return "vector";
  if (type.kind === "list")
    return type.element === element && (isInteger(element) || element.kind === "string") ? "categorical" : "other";
  if (isFloat(type) || (type.kind === "decimal" && type.scale > 0) || (isNumber && tags.includes("continuous")))
    return "continuous";
  if (isNumber && !(tags.includes("categorical") || KEY_NAME.test(name) || CAMEL_KEY_NAME.test(name)))
    return "continuous";
  if (!isNumber && type.kind !== "string") return "other";
  const values = rows.map((row) => row[name]).filter((value) => value !== null);
  const isUnique = values.length >= LEAST_UNIQUE_VALUES && new Set(values).size === values.length;
  return isUnique || name === "iid" ? "unique" : "categorical";
}

/** JSON's strings are YAML's too, once the characters that YAML forbids or breaks lines at are escaped. */
const quoted = (text: string) =>
  JSON.stringify(text).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
const scalar = (text: string) =>
  /^(?!(true|false|null|yes|no|on|off|[yn])$)[a-z_][\w.-]*$/i.test(text) ? text : quoted(text);

const successor = (name: string) =>
  name.replace(/\d{1,9}$/, (digits) => String(Number(digits) + 1).padStart(digits.length, "0"));

/** Joins runs such as C1, C2, C3 into ranges. */
function withRanges(names: readonly string[], all: ReadonlySet<string>): string[] {
  const selectors: string[] = [];
  for (let first = 0, end = 1; first < names.length; first = end++) {
    while (end < names.length && names[end] === successor(names[end - 1])) end++;
    const [run, range] = [names.slice(first, end), `${names[first]}..${names[end - 1]}`];
    const isRange = run.length > 2 && !all.has(range) && expandRange(range)?.join() === run.join();
    selectors.push(...(isRange ? [range] : run));
  }
  return selectors;
}

/** pandas writes its index to CSV as a first column with no name, whose whole numbers never repeat. */
function hasUnnamedIndex([first, second]: readonly ColumnSchema[], rows: readonly Row[]): boolean {
  if (first.name !== "column1" || second.name === "column2" || !isInteger(first.type)) return false;
  return rows.length > 1 && new Set(rows.map(({ column1 }) => column1)).size === rows.length;
}

function rowNumbers(schema: readonly ColumnSchema[], rows: readonly Row[]): string[] {
  if (schema.length < 2) return [];
  const hasIndex = hasUnnamedIndex(schema, rows);
  return schema.map(({ name }) => name).filter((name, at) => ROW_NUMBERS.test(name) || (at === 0 && hasIndex));
}

/** A commented YAML spec that gives each column the usual treatment for its type, tags, name and sampled values. */
export function starterSpec(schema: readonly ColumnSchema[], rows: readonly Row[]): string {
  const all = new Set(schema.map(({ name }) => name));
  const omitted = rowNumbers(schema, rows);
  const roles = schema.map((column) => (omitted.includes(column.name) ? undefined : roleOf(column, rows)));
  const branches = Object.entries(ROLES).flatMap(([role, { note, ops }]) => {
    const columns = schema.filter((_, at) => roles[at] === role);
    if (columns.length === 0) return [];
    const types = new Set(columns.map(({ type }) => (elementType(type).kind === "struct" ? "nested" : typeName(type))));
    const selectors = withRanges(
      columns.map(({ name }) => name),
      all,
    );
    return [
      `  # ${note}`,
      `  - columns: [${selectors.map(scalar).join(", ")}] # ${[...types].join(", ")}`,
      ...(ops.length > 0 ? ["    ops:", ...ops.map((op) => `      - ${op}`)] : []),
      "",
    ];
  });
  return [
    `# A starting point, guessed from the columns' names and types${rows.length > 0 ? ` and from ${rows.length} rows` : ""}. Check each column's branch:`,
    "# whole numbers may be categories, and a label may have been taken for a feature. Then:",
    "#   millrace run INPUT --workflow THIS_FILE --out features --save workflow",
    ...(omitted.length > 0 ? [`# Left out, as the row numbers of pandas: ${omitted.join(", ")}`] : []),
    "branches:",
    ...branches,
  ].join("\n");
}
