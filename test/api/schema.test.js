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
const quotedIn = (text) => [...text.matchAll(/`(\w+)(?::[^`]*)?`/g)].map(([, word]) => word);

/** For each operator: the reference's text about it, the options that its tables list, and the defaults that they give. */
function reference() {
  const found = Object.fromEntries(names.map((name) => [name, { text: "", listed: [], defaults: {} }]));
  const page = read("docs/operators.md").replace("### Point-in-time joins", "### JoinExternal");
  const sections = [...page.split(/^#+ /m), `Kernel\n${read("docs/gpu.md").split("## Your own kernels")[1]}`];
  for (const section of sections) {
    const [title] = section.split("\n");
    const owners = title === "Expressions" ? ["Derive"] : title.split(", ").filter((name) => name in found);
    for (const name of owners) found[name].text += section;
    for (const table of section.match(/(^\|.*\n)+/gm) ?? []) {
      const [header, , ...rows] = table.trim().split("\n").map(cellsOf);
      for (const [first, second] of rows) {
        if (header[0] === "Option" && title !== "Kernel") {
          const [options, defaults] = [quotedIn(first), second.replaceAll("`", "").split(", ")];
          found[owners[0]].listed.push(...options);
          if (header[1] === "Default")
            for (const [at, option] of options.entries()) found[owners[0]].defaults[option] = defaults[at];
        }
        if (header[0] !== "Operator") continue;
        const own = first.split(", ");
        for (const name of own) found[name].text += `${first} ${second}`;
        if (own.length === 1) found[first].listed.push(...quotedIn(second.replace(/\([^)]*\)/g, "")));
        for (const [, option, value] of second.matchAll(/`(\w+)` \(`?(\w+)`?[;)]/g))
          found[first].defaults[option] = value;
      }
    }
  }
  return found;
}

test("the reference and the schemas agree on each operator's options and defaults", () => {
  const faults = Object.entries(reference()).flatMap(([name, { text, listed, defaults }]) => {
    const options = optionsOf(name);
    const mentioned = new Set([...quotedIn(text), ...(text.match(/\w+(?=: )/g) ?? [])]);
    const differs = ([option, shown]) =>
      options[option]?.default !== undefined &&
      /^[\w.]+$/.test(shown) &&
      shown !== "none" &&
      shown !== String(options[option].default);
    return [
      ...(text ? [] : [`${name} is not there`]),
      ...Object.keys(options).flatMap((option) => (mentioned.has(option) ? [] : `${name} lacks ${option}`)),
      ...listed.flatMap((option) => (option in options ? [] : `${name} has no ${option}`)),
      ...Object.entries(defaults)
        .filter(differs)
        .map(([option, shown]) => `${name}'s ${option} is not ${shown}`),
    ];
  });
  expect(faults).toEqual([]);
});
