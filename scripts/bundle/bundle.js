// Joins the compiled packages into one script. Node takes four times as long to load them one by one, on the main
// thread and again on every worker, and it can keep the compiled form of a script but not of an ES module.
import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { recordCodeCache } from "./warm-up.js";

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

async function script(root) {
  const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const libraries = Object.keys({
    ...manifest.dependencies,
    ...manifest.optionalDependencies,
    ...manifest.peerDependencies,
  });
  const { outputFiles } = await build({
    absWorkingDir: root,
    entryPoints: ["scripts/bundle/parts.cjs"],
    write: false,
    bundle: true,
    format: "cjs",
    platform: "node",
    target: "node20.19",
    external: libraries.filter((name) => !name.startsWith("@millrace/") && !INLINED.includes(name)),
    banner: {
      js: '(function (module, require, importModule, moduleUrl) { "use strict"; const exports = (module.exports = {});',
    },
    footer: { js: "})" },
    define: { "import.meta.url": "moduleUrl" },
    plugins: [wholeZodForPlugins],
    logLevel: "warning",
  });
  // A script that is restored from a cache cannot call import() itself.
  const text = outputFiles[0].text.replace(/(await |=> )import\(/g, "$1importModule(");
  const [missed] = text.match(/.*[^\w$]import\(.*/) ?? [];
  if (missed) throw new Error(`An import() must follow "await" or "=>": ${missed.trim()}`);
  // One character past ASCII would double the memory that each thread holds the text in.
  return text.replace(/[^\0-\x7f]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** An ES module that exports what one of the bundle's parts does. */
async function facade(root, part, source) {
  const names = Object.keys(await import(pathToFileURL(join(root, source))));
  return `import bundle from "./load.cjs";\n\nexport const { ${names.join(", ")} } = bundle.parts.${part}();\n`;
}

export async function bundle(root) {
  const dist = join(root, "dist");
  const files = {
    "millrace.cjs": await script(root),
    "index.js": await facade(root, "api", "entry/index.js"),
    "plugin.js": await facade(root, "plugin", "entry/plugin.js"),
    "cli.js": await facade(root, "cli", "packages/cli/dist/index.js"),
    "thread-entry.js": 'import bundle from "./load.cjs";\n\nbundle.parts.thread();\n',
    "THIRD-PARTY-LICENCES.txt": INLINED.map((name) => licenceOf(root, name)).join("\n\n"),
  };
  rmSync(dist, { recursive: true, force: true });
  mkdirSync(dist);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dist, name), text);
  copyFileSync(join(root, "scripts/bundle/load.cjs"), join(dist, "load.cjs"));
  recordCodeCache(root);
}
