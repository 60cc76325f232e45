import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repository } from "./support/files.js";

test("the bundle is plain JavaScript and WebAssembly, which ties it to no version of Node", () => {
  const others = readdirSync(join(repository, "dist")).filter((name) => !name.endsWith(".js"));
  expect(others).toEqual(["THIRD-PARTY-LICENCES.txt", "kernels.wasm", "spec.schema.json"]);
});

test("the library of regular expressions is not loaded at the start", () => {
  for (const name of readdirSync(join(repository, "dist")))
    expect(/from\s*"re2js"/.test(readFileSync(join(repository, "dist", name), "utf8")), name).toBe(false);
});

test("an uncaught error is not buried under the bundle's source", () => {
  const program = 'import { clip } from "millrace"; clip({ minValu: 0 });';
  const { stderr } = spawnSync(process.execPath, ["--input-type=module", "-e", program], { cwd: repository });
  expect(String(stderr)).toContain('Did you mean "minValue"');
  expect(stderr.length).toBeLessThan(4000);
});
