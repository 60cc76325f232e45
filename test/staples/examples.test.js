import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { hasPublicData, publicData, repository, workspace } from "../support/files.js";
import { runPython } from "../support/python.js";
import { hasPython } from "./support.js";

async function runExample(name, data) {
  const folder = workspace()();
  const options = { cwd: repository, env: { ...process.env, EXAMPLE_DIR: folder } };
  await promisify(execFile)(process.execPath, [`examples/${name}/run.js`, publicData(data)], options);
  return folder;
}

test.runIf(hasPublicData && hasPython)("the Adult example ends in a model that beats the majority's 76%", async () => {
  const folder = await runExample("adult", "adult/adult.data");
  const printed = await runPython(["examples/adult/train.py", folder], { cwd: repository });
  expect(Number(/accuracy: (.*)/.exec(printed)[1])).toBeGreaterThan(0.83);
});

test.runIf(hasPublicData)("the HapMap example ends in a plot of every sample", async () => {
  const folder = await runExample("hapmap", "plink/hapmap3.bed");
  expect(readFileSync(`${folder}/components.svg`, "utf8").match(/<circle/g)).toHaveLength(324);
});
