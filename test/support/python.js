import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { python, required } from "./programs.js";

/** Runs Python with these arguments, and gives what it prints. */
export async function runPython(args, options) {
  const program = required(python, "Python", "install-python.sh");
  return (await promisify(execFile)(program, args, { maxBuffer: 2 ** 30, ...options })).stdout;
}

/** Runs statements in a folder, with `pa`, `pq`, `dt`, `Decimal` and `write(path, columns, **options)` at hand. */
export const pyarrow = (cwd, code) =>
  runPython(
    [
      "-c",
      `import datetime as dt, os, pyarrow as pa, pyarrow.parquet as pq
from decimal import Decimal
def write(path, columns, **options):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
${code.replace(new RegExp(`^${/^\n( *)/.exec(code)?.[1] ?? ""}`, "gm"), "")}`,
    ],
    { cwd },
  );
