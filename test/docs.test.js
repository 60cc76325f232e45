import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { flagsIn } from "./api/public-names.js";
import { cli } from "./support/cli.js";
import { readRows } from "./support/duckdb.js";
import { repository, workspace } from "./support/files.js";

const read = (page) => readFileSync(join(repository, page), "utf8");
const node = (args, options) => promisify(execFile)(process.execPath, args, options);

test("the README's commands and program run, and give the same output", async () => {
  const at = workspace();
  mkdirSync(at("node_modules"));
  symlinkSync(repository, at("node_modules/millrace"));
  symlinkSync(join(repository, "examples"), at("examples"));
  const commands = [...read("README.md").matchAll(/^npx millrace (.*)$/gm)].map(([, line]) =>
    line.replace("100000", "3000").split(" "),
  );
  expect((await cli(commands[0], { cwd: at() })).status).toBe(0);
  writeFileSync(at("program.mjs"), /```js\n(.*?)```/s.exec(read("README.md"))[1]);
  await node(["program.mjs"], { cwd: at() });
  const fromProgram = await readRows(at("features"));
  expect((await cli(commands[1], { cwd: at() })).status).toBe(0);
  expect(fromProgram).toHaveLength(3000);
  expect(await readRows(at("features"))).toEqual(fromProgram);
  for (const command of commands.slice(2)) expect(await cli(command, { cwd: at() })).toMatchObject({ status: 0 });
  expect(existsSync(at("report.html"))).toBe(true);
});

test("every command and flag is in its reference", async () => {
  const reference = read("docs/cli.md");
  const commands = [...(await cli(["--help"])).stdout.matchAll(/^ {2}(\w+) \[options/gm)].map(([, name]) => name);
  expect(commands.filter((name) => !reference.includes(`| \`${name} `))).toEqual([]);
  const flags = new Set();
  for (const name of commands)
    for (const flag of flagsIn((await cli([name, "--help"])).stdout)) flags.add(flag.replace("=", ""));
  expect(new Set(reference.match(/--[a-z][\w-]+/g))).toEqual(flags.add("--help"));
});

test("every link between pages leads somewhere", () => {
  const pages = [
    "README.md",
    "CONTRIBUTING.md",
    ...readdirSync(join(repository, "examples"), { recursive: true }).flatMap((name) =>
      name.endsWith(".md") ? `examples/${name}` : [],
    ),
    ...readdirSync(join(repository, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : [])),
  ];
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(join(repository, target)) && (!anchor || anchorsOf(target).includes(anchor))
        ? []
        : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});
