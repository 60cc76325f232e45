import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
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
});

test("the example that npm start runs", async () => {
  const at = workspace();
  const { stdout } = await node([join(repository, "examples/criteo/run.js")], { cwd: at() });
  expect(stdout).toContain("Transformed 100000 rows");
  expect(existsSync(at(".cache/criteo/features/_SUCCESS"))).toBe(true);
});

test("every link between pages leads somewhere", () => {
  const pages = [
    "README.md",
    "CONTRIBUTING.md",
    ...readdirSync(join(repository, "docs")).map((name) => `docs/${name}`),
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
