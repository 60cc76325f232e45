// Builds pymillrace's wheel into python/dist, from the built bundle. Usage: build-wheel.js [INSTALL_FOLDER]
// MILLRACE_PYTHON names a Python that has `build` and `hatchling`. By default, install-python.sh provides one.
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { operatorsModule } from "./python-operators.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const source = join(root, "python/src/pymillrace");
const dist = join(root, "python/dist");

/** What no program loads: types, source maps, TypeScript and prose. Licences stay. */
const UNUSED = /^(?!licen[sc]e|notice).*\.([cm]?ts|map|md|flow|tsbuildinfo)$/i;

/**
 * The libraries travel as npm installed them, so the wheel runs the very code that the tests do. The optional ones are
 * left out: they are native, and the wheel is for every platform.
 */
function libraries() {
  const { packages } = JSON.parse(readFileSync(join(root, "package-lock.json"), "utf8"));
  return Object.entries(packages)
    .filter(([, { dev, optional, devOptional, link }]) => !(dev || optional || devOptional || link))
    .map(([path]) => path)
    .filter((path) => path.startsWith("node_modules/"));
}

function stageJavaScript(target) {
  rmSync(target, { recursive: true, force: true });
  const filter = (path) => basename(path) !== "node_modules" && !UNUSED.test(basename(path));
  for (const path of ["package.json", "LICENSE", "bin", "dist", ...libraries()])
    cpSync(join(root, path), join(target, path), { recursive: true, filter });
}

function findPython() {
  if (process.env.MILLRACE_PYTHON) return process.env.MILLRACE_PYTHON;
  execFileSync("bash", [join(root, "scripts/install-python.sh")], { stdio: [0, 2, 2] });
  return join(root, ".cache/python/bin/python");
}

const python = findPython();
const schema = execFileSync(process.execPath, [join(root, "bin/millrace.js"), "schema"], { encoding: "utf8" });
writeFileSync(join(source, "ops/_generated.py"), operatorsModule(JSON.parse(schema)));
stageJavaScript(join(source, "_js"));
rmSync(dist, { recursive: true, force: true });
execFileSync(python, ["-m", "build", "--wheel", "--no-isolation", join(root, "python")], { stdio: [0, 2, 2] });
const wheel = join(dist, readdirSync(dist)[0]);

if (process.argv[2]) {
  const folder = resolve(process.argv[2]);
  const flags = ["--quiet", "--no-index", "--no-deps", "--upgrade", "--root-user-action=ignore", "--target", folder];
  execFileSync(python, ["-m", "pip", "install", ...flags, wheel], { stdio: [0, 2, 2] });
}
console.log(wheel);
