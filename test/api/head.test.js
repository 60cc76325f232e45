import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";

const ROWS = `SELECT 9007199254740993 + i AS id, ['null', NULL, repeat('é', 60) || chr(10)][i % 3 + 1] AS note,
  DATE '2024-01-31' AS day, [i::INT] AS items FROM range(9) t(i)`;

test("head shows rows as a table, with text told from null and cut short", async () => {
  const input = await writeQuery(workspace()("in.parquet"), ROWS);
  const { stdout } = await cli(["head", input, "--rows", "3"]);
  expect(stdout.split("\n").map((line) => line.split(/ +/))).toEqual([
    ["id", "note", "day", "items"],
    ["9007199254740993", '"null"', "2024-01-31", "[0]"],
    ["9007199254740994", "null", "2024-01-31", "[1]"],
    ["9007199254740995", `"${"é".repeat(38)}…`, "2024-01-31", "[2]"],
    [""],
  ]);
});

test("head applies a saved workflow to the chosen rows, and prints JSON", async () => {
  const at = workspace();
  const input = await writeQuery(at("in.parquet"), ROWS);
  writeFileSync(
    at("spec.json"),
    JSON.stringify({ branches: [{ columns: ["note"], ops: [{ op: "Categorify" }] }, { columns: ["id"] }] }),
  );
  await cli(["fit", input, "--workflow", at("spec.json"), "--save", at("saved")]);
  const { stdout } = await cli(["head", input, "--workflow", at("saved"), "--where", "note IS NULL", "--json"]);
  expect(JSON.parse(stdout)).toEqual(
    ["9007199254740994", "9007199254740997", "9007199254741000"].map((id) => ({ note: 1, id })),
  );
  expect(await cli(["head", at("saved")])).toMatchObject({ status: 2, stderr: expect.stringContaining("--workflow") });
});
