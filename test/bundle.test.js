import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repository } from "./support/files.js";

test("the bundle is plain JavaScript, which ties it to no version of Node", () => {
  const others = readdirSync(join(repository, "dist")).filter((name) => !name.endsWith(".js"));
  expect(others).toEqual(["THIRD-PARTY-LICENCES.txt"]);
});
