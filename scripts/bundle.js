// Joins the compiled packages into a few modules, since Node takes four times as long to load them one by one, on the
// main thread and again on every worker. Each entry loads only the chunks that it uses.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "rolldown";

const ENTRIES = {
  index: "entry/index.js",
  plugin: "entry/plugin.js",
  cli: "packages/cli/dist/index.js",
  "thread-entry": "packages/api/dist/thread-entry.js",
};

/** The libraries that every job loads. The rest stay in node_modules, and load on first use. */
const INLINED = ["commander", "fastest-levenshtein", "lossless-json", "tslib", "yaml", "zod"];

function licenceOf(root, name) {
  const folder = join(root, "node_modules", name);
  const file = readdirSync(folder).find((entry) => /^licen[sc]e/i.test(entry));
  return `${name}\n\n${readFileSync(join(folder, file), "utf8")}`;
}

function externalTest(root) {
  const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const libraries = Object.keys({
    ...manifest.dependencies,
    ...manifest.optionalDependencies,
    ...manifest.peerDependencies,
  }).filter((name) => !name.startsWith("@millrace/") && !INLINED.includes(name));
  return (id, importer) =>
    libraries.some((name) => id === name || id.startsWith(`${name}/`)) ||
    // Plugins get all of zod, which would keep the two thirds that we never use in every thread's start-up.
    (id === "zod" && importer === join(root, ENTRIES.plugin));
}

export async function bundle(root) {
  const dist = join(root, "dist");
  rmSync(dist, { recursive: true, force: true });
  const { output } = await build({
    cwd: root,
    input: ENTRIES,
    platform: "node",
    external: externalTest(root),
    transform: { target: "node20.19" },
    output: {
      dir: dist,
      format: "esm",
      comments: false,
      // V8 checks every use of a top-level const, in case it has not been set yet.
      topLevelVar: true,
      // Functions and classes keep their names for stack traces and profiles.
      minify: { compress: false, mangle: { toplevel: false }, codegen: { removeWhitespace: true } },
    },
  });
  writeFileSync(join(dist, "THIRD-PARTY-LICENCES.txt"), INLINED.map((name) => licenceOf(root, name)).join("\n\n"));
  return output;
}
