import { existsSync, renameSync } from "node:fs";
import { writeQuery } from "../../test/support/duckdb.js";
import { benchPath } from "./measure.js";

/** A number from 0 up to `count`. A `skew` above 1 favours the low ones. */
export const draw = (salt, count, skew = 1) =>
  `floor(pow(hash(i * 8 + ${salt}) / 2 ** 64, ${skew}) * ${Math.ceil(count)})::BIGINT`;

/** A Parquet file of `count` rows, whose columns are SQL over the row number `i`. It is made only once. */
export async function generated(name, count, columns) {
  const path = benchPath(`${name}-${count}.parquet`);
  if (!existsSync(path))
    renameSync(await writeQuery(`${path}.part`, `SELECT ${columns} FROM range(${count}) AS t(i)`), path);
  return path;
}
