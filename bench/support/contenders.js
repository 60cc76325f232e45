// One job in Millrace and in DuckDB, each into the place where a benchmark then checks its output.
import { literal } from "../../test/support/duckdb.js";
import { freshPath, measure, millrace, specFile } from "./measure.js";
import { python } from "./python.js";
import { inSuite } from "./suite-data.js";

export function runMillrace(input, spec, mebibytes) {
  const places = ["--workflow", specFile("job.json", spec), "--out", freshPath("out-Millrace")];
  return measure(millrace("run", input, ...places, "--memory", `${mebibytes}MiB`));
}

/** `setting` is that of a SET statement. */
export function runDuckDB(sql, setting) {
  const script = [
    `SET ${setting}`,
    `SET temp_directory = ${literal(freshPath("spill"))}`,
    `COPY (${sql}) TO ${literal(freshPath("out-DuckDB.parquet"))}`,
  ];
  return measure([python(), inSuite("run_sql.py"), script.join("; ")]);
}
