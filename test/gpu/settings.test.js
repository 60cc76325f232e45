import { join } from "node:path";
import { placeOf } from "@millrace/engine";
import { Dataset, kernel, select, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { writeQuery } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";

const AUTO = { kind: "auto", memory: undefined, allowSoftware: false };

test("a step is placed on the GPU only if that is asked for and gives the same bits", () => {
  const step = (kernel, kind = "int32") => ({
    kind: "step",
    waits: 0,
    inputs: [{ type: { kind }, node: { waits: 0 } }],
    kernel: () => kernel,
  });
  const steps = [
    step({ kind: "fill", value: 0 }),
    step({ kind: "fill", value: "" }, "string"),
    step({ kind: "rescale" }),
  ];
  expect(steps.map((each) => placeOf(each, { kind: "gpu" }))).toEqual(["gpu", "cpu", "cpu"]);
  expect(placeOf(steps[0], AUTO)).toBe("cpu");
});

describe("Kernel on the CPU", () => {
  const options = { plugins: [join(repository, "test/gpu/functions.js")] };
  const input = () => writeQuery(workspace()("in.parquet"), "SELECT unnest([3, NULL, 16777217]) AS x");

  test("works in float32, and leaves missing values missing", async () => {
    const path = await input();
    const { rows } = await runWorkflow([select("x").pipe(kernel({ function: "halve" }))], path, path, options);
    expect(rows).toEqual([{ x: 1.5 }, { x: null }, { x: 8388608 }]);
  });

  test.each([
    ["halfe", options, /Did you mean "halve"/],
    ["halve", {}, /No plugin exports a function "halve".*--plugin/],
    ["add", options, /takes 2 arguments/],
  ])("refuses %s", async (name, given, message) => {
    const workflow = new Workflow([select("x").pipe(kernel({ function: name }))], given);
    await expect(workflow.fit(await Dataset.open(await input()))).rejects.toThrow(message);
  });
});
