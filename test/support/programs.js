import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const installed = fileURLToPath(new URL("../../.cache/servers/bin", import.meta.url));
const folders = [installed, ...(process.env.PATH ?? "").split(delimiter)];

/** The path of the first of these programs that is installed. */
export const findProgram = (...names) =>
  names.flatMap((name) => folders.map((folder) => resolve(folder, name))).find((path) => existsSync(path));

/** The Python that one of the install scripts put in this folder of `.cache`. */
export const pythonIn = (folder) =>
  [fileURLToPath(new URL(`../../.cache/${folder}/bin/python`, import.meta.url))].find(existsSync);

/** The one with pyarrow and Spark. */
export const python = pythonIn("python");

/** Whether to run the tests that need a program. Under CI they always run, so that its absence fails them. */
export const canRun = (path) => Boolean(path || process.env.CI);

export function required(path, name, installer) {
  if (!path) throw new Error(`${name} is not installed. Run scripts/${installer}.`);
  return path;
}
