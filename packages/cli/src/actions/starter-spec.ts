import { type ColumnSchema, elementType, groupBy, typeName } from "@millrace/core";
import { expandRange } from "@millrace/ops";
import { guessRoles, type Role, type Sample, type Treatment } from "./column-roles.ts";
import { stringLiteral } from "./string-literal.ts";

const TARGET = "{ op: AddTags, tags: [target] }";
const STANDARDISED = ["{ op: FillMean }", "{ op: Normalize, outDtype: float32 }"];

/** The branches of a starter spec, in the order in which they are written. */
const TREATMENTS: Readonly<Record<Treatment, { readonly note: string; readonly ops: readonly string[] }>> = {
  label: { note: "The likely label passes through unchanged.", ops: [TARGET] },
  class: { note: "The likely label's classes are numbered from 0, in order.", ops: ["{ op: LabelEncode }", TARGET] },
  id: {
    note: "Ids. Those seen only once share the id for unknown ones, so that the model learns what to do with a new one.",
    ops: ["{ op: Categorify, freqThreshold: 2 }"],
  },
  categorical: {
    note: "Categories become ids: 1 for missing, 2 for unknown, then by frequency. maxSize or freqThreshold trims rare ones.",
    ops: ["{ op: Categorify }"],
  },
  continuous: { note: "Numbers get mean 0 and deviation 1.", ops: STANDARDISED },
  skewed: {
    note: "These have long tails and no negative value in the sample, so their logarithms are taken first.",
    ops: ["{ op: Clip, minValue: 0 }", "{ op: LogOp }", ...STANDARDISED],
  },
  flag: { note: "True becomes 1. False and missing become 0.", ops: ['{ op: Derive, expr: "(x IS TRUE)::TINYINT" }'] },
  vector: {
    note: "In lists of one length, each position is filled with its own mean.",
    ops: ["{ op: FillMean, perPosition: true, outDtype: float32 }"],
  },
  other: { note: "These pass through unchanged. Remove those that the model does not need.", ops: [] },
};

const scalar = (text: string) =>
  /^(?!(true|false|null|yes|no|on|off|[yn])$)[a-z_][\w.-]*$/i.test(text) ? text : stringLiteral(text);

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

type Column = ColumnSchema & { readonly role: Role };

function branch(columns: readonly Column[], ops: readonly string[], all: ReadonlySet<string>): string[] {
  const types = new Set(columns.map(({ type }) => (elementType(type).kind === "struct" ? "nested" : typeName(type))));
  const selectors = withRanges(
    columns.map(({ name }) => name),
    all,
  );
  return [
    `  - columns: [${selectors.map(scalar).join(", ")}] # ${[...types].join(", ")}`,
    ...(ops.length > 0 ? ["    ops:", ...ops.map((op) => `      - ${op}`)] : []),
  ];
}

function grouped<Key>(columns: readonly Column[], keyOf: (role: Role) => Key | false): [Key, Column[]][] {
  const groups = [...groupBy(columns, ({ role }) => keyOf(role))];
  return groups.filter((group): group is [Key, Column[]] => group[0] !== false);
}

/** A branch for each part of the calendar, unless the data has a column of that name already. */
function calendarBranches(columns: readonly Column[], all: ReadonlySet<string>): string[] {
  const lines = ["hour", "dayofweek", "month"].flatMap((part) => {
    const wanting = columns.filter(({ name }) => !all.has(`${name}_${part}`));
    const groups = grouped(wanting, (role) => role.kind === "time" && (role.hasClock || part !== "hour") && role.time);
    return groups.flatMap(([time, some]) =>
      branch(
        some,
        [`{ op: Derive, expr: "${part}(${time})" }`, `{ op: Rename, postfix: _${part} }`, "{ op: Categorify }"],
        all,
      ),
    );
  });
  const note =
    "  # Parts of the calendar, in UTC. For local ones, write hour(x::TIMESTAMPTZ AT TIME ZONE 'Europe/Berlin').";
  return lines.length > 0 ? [note, ...lines, ""] : [];
}

function omissions(columns: readonly Column[], all: ReadonlySet<string>): string[] {
  const rawTime = "a time itself never comes again, so only its parts are used";
  const groups = grouped(columns, (role) => (role.kind === "omitted" ? role.reason : role.kind === "time" && rawTime));
  const lines = groups.map(([reason, some]) => {
    const names = withRanges(
      some.map(({ name }) => name),
      all,
    );
    return `#   ${names.map(scalar).join(", ")}: ${reason}`;
  });
  return lines.length > 0 ? ["# Left out:", ...lines] : [];
}

function advice(columns: readonly Column[]): string[] {
  const has = (...kinds: Role["kind"][]) => columns.some(({ role }) => kinds.includes(role.kind));
  return [
    ...(has("label", "class") ? [] : ["# No column looks like a label. If one is, give it a branch with no ops."]),
    ...(has("time")
      ? ['# To validate on later rows, add --split-where "train=…" --split-where "valid=…" --fit-on train.']
      : []),
  ];
}

/** A commented YAML spec that gives each column the usual treatment for its type, tags, name and sampled values. */
export function starterSpec(schema: readonly ColumnSchema[], sample: Sample): string {
  const all = new Set(schema.map(({ name }) => name));
  const roles = guessRoles(schema, sample);
  // A spec needs a branch.
  const hasNoFeature = roles.every(({ kind }) => kind === "omitted");
  const columns = schema.map(
    (column, at): Column => ({ ...column, role: hasNoFeature ? { kind: "other" } : roles[at] }),
  );
  const branches = Object.entries(TREATMENTS).flatMap(([kind, { note, ops }]) => {
    const some = columns.filter(({ role }) => role.kind === kind);
    return some.length > 0 ? [`  # ${note}`, ...branch(some, ops, all), ""] : [];
  });
  const { length } = sample.rows;
  return [
    `# A starting point, guessed from the columns' names and types${length > 0 ? ` and from ${length} rows` : ""}. Check each column's branch:`,
    "# whole numbers may be categories, and a label may have been taken for a feature. Then:",
    "#   millrace run INPUT --workflow THIS_FILE --out features --save workflow",
    ...advice(columns),
    ...omissions(columns, all),
    "branches:",
    ...branches,
    ...calendarBranches(columns, all),
  ].join("\n");
}
