import { DuckDBInstance } from "@duckdb/node-api";

let connecting;

function connect() {
  const settings = { autoinstall_known_extensions: "false", autoload_known_extensions: "false", threads: "1" };
  connecting ??= DuckDBInstance.create(":memory:", settings).then((instance) => instance.connect());
  return connecting;
}

export const literal = (text) => `'${text.replaceAll("'", "''")}'`;

/** Rows as objects. 64-bit integers are bigints, lists are arrays, and dates and timestamps are Dates. */
export async function query(sql) {
  return (await (await connect()).runAndReadAll(sql)).getRowObjectsJS();
}

/** A file, or the part files of an output folder in order, as a table expression. */
export const parquet = (path) =>
  `read_parquet(${literal(path.endsWith(".parquet") ? path : `${path}/part-*.parquet`)})`;

export const readRows = (path) => query(`SELECT * FROM ${parquet(path)}`);

export async function readTypes(path) {
  const columns = await query(`DESCRIBE SELECT * FROM ${parquet(path)}`);
  return Object.fromEntries(columns.map((column) => [column.column_name, column.column_type]));
}

/** Has DuckDB write a query's result. `options` are those of its COPY statement. */
export async function writeQuery(path, sql, options = "") {
  await query(`COPY (${sql}) TO ${literal(path)} (FORMAT parquet${options && `, ${options}`})`);
  return path;
}
