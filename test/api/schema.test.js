import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import Ajv from "ajv";
import * as millrace from "millrace";
import { defineOperator, z } from "millrace/plugin";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { cli } from "../support/cli.js";
import { repository, workspace } from "../support/files.js";

const read = (path) => readFileSync(join(repository, path), "utf8");
const schema = JSON.parse(read("dist/spec.schema.json"));
const checkerOf = (given) =>
  new Ajv({ strictTypes: false, allowUnionTypes: true, strictRequired: false }).compile(given);
const accepts = checkerOf(schema);
const names = Object.values(millrace).flatMap((value) => value.operator?.name ?? []);

function optionsOf(name) {
  const { op: _op, columns: _columns, ...options } = schema.definitions[name].properties;
  return options;
}

test("every operator and option is described", () => {
  expect(Object.keys(schema.definitions).filter((name) => !name.startsWith("spec."))).toEqual(names.toSorted());
  for (const name of names)
    for (const part of [schema.definitions[name], ...Object.values(optionsOf(name))])
      expect(part.description, name).toMatch(/^\S.{8,}\.$/);
});

const withStep = (step) => ({ branches: [{ columns: ["a"], ops: [step] }] });

test.each([
  [true, parse(read("examples/criteo/criteo.yaml"))],
  [true, parse(/```yaml\n(.*?)```/s.exec(read("docs/operators.md"))[1])],
  [true, { $schema: "spec.schema.json", ...withStep({ op: "AddProperties", properties: { own: [{ deep: 1 }] } }) }],
  [true, withStep({ op: "Categorify", maxSize: { a: 10 } })],
  [false, withStep({ op: "Categorify", maxSise: 10 })],
  [false, withStep({ op: "Categorify", dtype: "float32" })],
  [false, withStep({ op: "FillMissing", fillVal: [0] })],
  [false, withStep({ op: "HashBucket" })],
  [false, withStep({ op: "LogOp", columns: ["a"] })],
  [false, withStep({ op: "Log" })],
  [false, { branches: [{ columns: [{ tags: "user" }] }] }],
])("a validator and a job agree (%#)", (isValid, spec) => {
  expect(accepts(spec)).toBe(isValid);
  const make = () => millrace.Workflow.fromSpec(spec);
  if (isValid) make();
  else expect(make).toThrow(millrace.MillraceError);
});

test("the command adds a plugin's operators, and init points at the package's copy", async () => {
  const at = workspace();
  const plugin = pathToFileURL(join(repository, "dist/plugin.js"));
  writeFileSync(
    at("plugin.mjs"),
    `import { defineOperator, z } from "${plugin}";
    const options = z.strictObject({ by: z.number().describe("The factor.") }).describe("Scales.");
    export const scale = defineOperator({ name: "my/Scale", options, plan: ({ columns }) => columns });`,
  );
  const printed = JSON.parse((await cli(["schema", "--plugin", at("plugin.mjs")])).stdout);
  expect(printed).toMatchObject({ definitions: { Clip: schema.definitions.Clip } });
  expect(printed.definitions["my/Scale"]).toMatchObject({
    description: "Scales.",
    properties: { by: { description: "The factor." } },
  });
  expect([2, "2"].map((by) => checkerOf(printed)(withStep({ op: "my/Scale", by })))).toEqual([true, false]);

  writeFileSync(at("a.csv"), "label,user_id,price\n1,7,0.5\n0,7,1.5\n");
  for (const cwd of [at(), repository]) {
    const { stdout } = await cli(["init", at("a.csv")], { cwd });
    const [, place] = /^# yaml-language-server: \$schema=(.*)\n/.exec(stdout);
    expect(JSON.parse(readFileSync(new URL(place, pathToFileURL(`${cwd}/`))))).toEqual(schema);
    expect(accepts(parse(stdout))).toBe(true);
  }
});

test("a schema that is given as a function is built once, and only when it is used", () => {
  let builds = 0;
  const options = () => ++builds && z.strictObject({ by: z.number() });
  const scale = defineOperator({ name: "Scale", options, plan: ({ columns }) => columns });
  expect(builds).toBe(0);
  expect(scale({ by: 2 })).toEqual({ op: "Scale", by: 2 });
  expect(() => scale({ bi: 2 })).toThrow('Did you mean "by"');
  expect(builds).toBe(1);
  const eager = Object.values(millrace).filter(
    ({ operator }) => operator && !Object.getOwnPropertyDescriptor(operator, "options").get,
  );
  expect(eager).toEqual([]);
});

const cellsOf = (line) =>
  line
    .split(/(?<!\\)\|/)
    .slice(1, -1)
    .map((cell) => cell.trim());

/** The sections whose tables of options belong to an operator of another name. */
const OWNERS = { "Point-in-time joins": "JoinExternal" };

/**
 * For each operator in the reference: its section's text, and what is shown as each option's default. Options stand in a
 * table under the operator's heading, or as "`option` (default)" in the operator's row of a table.
 */
function reference() {
  const found = {};
  const add = (owners, text, options) => {
    for (const name of owners.split(", "))
      found[name] = { text: `${found[name]?.text ?? ""}${text}`, shown: [...(found[name]?.shown ?? []), ...options] };
  };
  for (const section of read("docs/operators.md").split(/^#+ /m)) {
    const [title] = section.split("\n");
    if (names.includes(title)) add(title, section, []);
    for (const table of section.match(/(^\|.*\n)+/gm) ?? []) {
      const [[kind], , ...rows] = table.trim().split("\n").map(cellsOf);
      for (const [first, second] of rows) {
        if (kind === "Option") add(OWNERS[title] ?? title, section, [[first.replaceAll("`", ""), second]]);
        if (kind !== "Operator") continue;
        const options = [...second.matchAll(/`(\w+)`(?: \((.*?)\))?/g)];
        add(
          first,
          section,
          options.map(([, option, shown = ""]) => [option, shown]),
        );
      }
    }
  }
  return found;
}

test("the reference has every operator, and its overview names them", () => {
  expect(Object.keys(reference()).sort()).toEqual(names.toSorted());
  const overview = read("docs/operators.md").split("\n## ")[0];
  expect(names.filter((name) => !new RegExp(`\\b${name.replace(/^TagAs.*/, "TagAs")}\\b`).test(overview))).toEqual([]);
});

test.each(names)("the reference gives the options, defaults and choices of %s as its schema does", (name) => {
  const { text, shown } = reference()[name];
  const { required } = schema.definitions[name];
  const options = Object.entries(optionsOf(name));
  // A default is shown as code. Anything else, such as "all", says what happens when there is none.
  const meaning = (cell) => (cell === "required" ? cell : /^`.*`$/.test(cell) ? parse(cell.slice(1, -1)) : undefined);
  expect(shown.map(([option, cell]) => [option, meaning(cell)]).sort()).toEqual(
    options.map(([option, rule]) => [option, required.includes(option) ? "required" : rule.default]).sort(),
  );
  // The page says "any integer type" in place of the choices of `dtype`.
  const choicesIn = (rule) => [rule.enum ?? [], ...[rule.items ?? [], rule.anyOf ?? []].flat().map(choicesIn)].flat();
  const choices = options.flatMap(([option, rule]) => (option === "dtype" ? [] : choicesIn(rule)));
  expect(choices.filter((choice) => !text.includes(`${choice}\``))).toEqual([]);
});
