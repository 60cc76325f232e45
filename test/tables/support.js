import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { storage, writeObject } from "@millrace/storage";
import { Dataset } from "millrace";
import { writeQuery } from "../support/duckdb.js";
import { pythonIn, required } from "../support/programs.js";
import { runPython } from "../support/python.js";

const script = (name) => fileURLToPath(new URL(name, import.meta.url));

export const WRITERS = { delta: pythonIn("deltalake"), iceberg: pythonIn("pyiceberg") };

/** Has the format's own library write a seeded history. Resolves to each version, with its rows as that reads them. */
export async function writeHistory(format, folder, seed) {
  const python = required(WRITERS[format], `The writer of ${format} tables`, "install-table-writers.sh");
  const args = ["-B", script(`${format}_history.py`), folder, String(seed)];
  return JSON.parse((await promisify(execFile)(python, args, { maxBuffer: 2 ** 28 })).stdout);
}

/** The rows of each output folder, as pyarrow reads them and `canonical.py` spells them. */
export const canonicalRows = async (folders) => JSON.parse(await runPython(["-B", script("canonical.py"), ...folders]));

/** For comparing rows in any order. */
export const asBag = (rows) => rows.map((row) => JSON.stringify(row)).sort();

export const rowsOf = async (location, options) => (await Dataset.open(location, options)).head(1e6);
export const idsOf = async (location, options) => (await rowsOf(location, options)).map(({ id }) => Number(id));

export function writeFile(path, contents) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, contents);
}

export async function writeData(path, sql, options) {
  mkdirSync(dirname(path), { recursive: true });
  return statSync(await writeQuery(path, sql, options)).size;
}

/** Copies a folder into object storage, and resolves to its size. */
export async function upload(folder, uri) {
  let bytes = 0;
  for (const path of readdirSync(folder, { recursive: true }).filter((path) => statSync(join(folder, path)).isFile()))
    bytes += (await writeObject(storage, `${uri}/${path}`, (to) => to.write([readFileSync(join(folder, path))]))).size;
  return bytes;
}
