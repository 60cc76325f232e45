import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

const PACKAGES = ["python", "pyarrow", "numpy", "polars", "python-duckdb", "pandas", "scikit-learn"];
const environment = fileURLToPath(new URL("../../.cache/peers", import.meta.url));

/** A Python with the peers and pyarrow: the one that MILLRACE_BENCH_PYTHON names, or one that micromamba installs. */
export function python() {
  if (process.env.MILLRACE_BENCH_PYTHON) return process.env.MILLRACE_BENCH_PYTHON;
  const path = `${environment}/bin/python`;
  if (existsSync(path)) return path;
  try {
    execFileSync("micromamba", ["create", "-y", "-q", "-p", environment, "-c", "conda-forge", ...PACKAGES], {
      stdio: [0, 2, 2],
    });
    return path;
  } catch (cause) {
    throw new Error(
      "Install micromamba, or set MILLRACE_BENCH_PYTHON to a Python with pyarrow, numpy, polars, duckdb, pandas and scikit-learn.",
      { cause },
    );
  }
}
