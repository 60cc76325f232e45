// Joins the compiled packages into a few modules, since Node takes four times as long to load them one by one, on the
// main thread and again on every worker. Each entry loads only the chunks that it uses.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const ENTRIES = {
  index: "entry/index.js",
  plugin: "entry/plugin.js",
  cli: "packages/cli/dist/index.js",
  "thread-entry": "packages/api/dist/thread-entry.js",
};

/** The libraries that every job loads. The rest stay in node_modules, and load on first use. */
const INLINED = ["commander", "fastest-levenshtein", "lossless-json", "yaml", "zod"];

function licenceOf(root, name) {
  const folder = join(root, "node_modules", name);
  const file = readdirSync(folder).find((entry) => /^licen[sc]e/i.test(entry));
  return `${name}\n\n${readFileSync(join(folder, file), "utf8")}`;
}

/** Plugins get all of zod, which would keep the two thirds that we never use in every thread's start-up. */
const wholeZodForPlugins = {
  name: "whole zod for plugins",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^zod$/ }, ({ importer }) =>
      /entry.plugin\.js$/.test(importer) ? { external: true } : undefined,
    ),
};

export async function bundle(root) {
  const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const libraries = Object.keys({
    ...manifest.dependencies,
    ...manifest.optionalDependencies,
    ...manifest.peerDependencies,
  });
  const dist = join(root, "dist");
  rmSync(dist, { recursive: true, force: true });
  await build({
    absWorkingDir: root,
    entryPoints: ENTRIES,
    outdir: dist,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20.19",
    minifyWhitespace: true,
    lineLimit: 200,
    external: libraries.filter((name) => !name.startsWith("@millrace/") && !INLINED.includes(name)),
    // Some inlined libraries are CommonJS, and require Node's own modules.
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
    plugins: [wholeZodForPlugins],
    logLevel: "warning",
  });
  writeFileSync(join(dist, "THIRD-PARTY-LICENCES.txt"), INLINED.map((name) => licenceOf(root, name)).join("\n\n"));
}
