import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { Dataset } from "millrace";
import { describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { literal, parquet, query, writeQuery } from "../support/duckdb.js";
import { hasPublicData, publicData, repository, workspace } from "../support/files.js";

const differences = async (a, b) =>
  (
    await query(`SELECT count(*) FILTER (a IS DISTINCT FROM b) AS n FROM (FROM ${a}) a POSITIONAL JOIN (FROM ${b}) b`)
  )[0].n;

describe.skipIf(!hasPublicData)("public data", () => {
  test("the Criteo job gives the same output from gzipped TSV as from Parquet", async () => {
    const at = workspace();
    const tsv = publicData("criteo/kaggle_10k.tsv");
    const numbered = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}${index + 1}`);
    const names = ["label", ...numbered("I", 13), ...numbered("C", 26)].map(literal);
    await writeQuery(at("in.parquet"), `FROM read_csv(${literal(tsv)}, names = [${names}], sample_size = -1)`);
    writeFileSync(at("in.tsv.gz"), gzipSync(readFileSync(tsv)));
    const run = (input, out, ...more) =>
      cli(["run", at(input), "--workflow", join(repository, "bench/peers/criteo.json"), "--out", at(out), ...more]);
    expect((await run("in.parquet", "a")).status).toBe(0);
    expect((await run("in.tsv.gz", "b", "--names", "label,I1..I13,C1..C26")).status).toBe(0);
    expect(await differences(parquet(at("a")), parquet(at("b")))).toBe(0n);
  });

  test.each([
    ["adult/adult.data", "delim = ', '"],
    ["avazu/avazu_10k.csv", "types = {id: 'UBIGINT'}"],
    ["goodbooks/books.csv", "header = true"],
    ["movielens/movies.csv", "header = true"],
    ["movielens/ratings.csv", "header = true"],
    ["movielens/tags.csv", "header = true"],
    [
      "openflights/routes.dat",
      `nullstr = ['', '\\N'], names = [${[1, 2, 3, 4, 5, 6, 7, 8, 9].map((at) => `'column${at}'`)}], header = false`,
    ],
  ])("%s has the values that DuckDB reads, padding aside", async (name, options) => {
    const out = workspace()("out");
    const dataset = await Dataset.open(publicData(name));
    await dataset.toParquet(out, { threads: 1 });
    const cells = dataset.schema.map(({ name, type }) =>
      type.kind === "string" ? `nullif(trim("${name}"), '') AS "${name}"` : `"${name}"`,
    );
    const theirs = `read_csv(${literal(publicData(name))}, sample_size = -1, ${options})`;
    expect(await differences(`(SELECT ${cells} FROM ${parquet(out)})`, `(SELECT ${cells} FROM ${theirs})`)).toBe(0n);
  });
});
