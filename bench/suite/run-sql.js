// Runs a script in the DuckDB from npm. Usage: node run-sql.js SCRIPT
import { DuckDBInstance } from "@duckdb/node-api";

const settings = { autoinstall_known_extensions: "false", autoload_known_extensions: "false" };
const instance = await DuckDBInstance.create(":memory:", settings);
await (await instance.connect()).run(process.argv[2]);
