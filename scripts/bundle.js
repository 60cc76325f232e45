// Joins the compiled packages into a few modules, since Node takes four times as long to load them one by one, on the
// main thread and again on every worker. Each entry loads only the chunks that it uses.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { transform } from "esbuild";
import { build } from "rolldown";

const ENTRIES = {
  index: "entry/index.js",
  plugin: "entry/plugin.js",
  cli: "packages/cli/dist/index.js",
  bridge: "packages/bridge/dist/index.js",
  "thread-entry": "packages/api/dist/thread-entry.js",
  "gpu-thread": "packages/engine/dist/runtime/threads/gpu-thread.js",
  "gpu-trial": "packages/engine/dist/runtime/threads/gpu-trial.js",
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

/** Gives the kernels a file of their own, which a thread reads in a tenth of the time that it takes to parse and decode them. */
const kernelsInFile = {
  name: "kernels-in-file",
  async load(id) {
    if (!id.endsWith(join("kernels", "dist", "generated", "binary.js"))) return null;
    const { kernelBytes } = await import(pathToFileURL(id).href);
    this.emitFile({ type: "asset", fileName: "kernels.wasm", source: kernelBytes() });
    return `import { readFileSync } from "node:fs";
      export const kernelBytes = () => readFileSync(new URL("./kernels.wasm", import.meta.url));`;
  },
};

/**
 * Two modules that Commander requires are slow to load. The first is for subcommands that are programs of their own, and
 * we have none. Requiring the second reads every property of `process`, which opens all three standard streams.
 */
const COMMANDER_STAND_INS = { "node:child_process": "{}", "node:process": "process" };

const lighterCommander = {
  name: "lighter-commander",
  resolveId: (id, importer) =>
    id in COMMANDER_STAND_INS && importer?.includes(join("node_modules", "commander")) ? `\0${id}` : null,
  load: (id) => (id.startsWith("\0node:") ? `module.exports = ${COMMANDER_STAND_INS[id.slice(1)]};` : null),
};

/** What most jobs load: as a command, as a library, on a thread, and for the less basic operators and tasks. */
const USUAL_STARTS = {
  cli: ENTRIES.cli,
  program: "packages/cli/dist/program.js",
  index: ENTRIES.index,
  "thread-entry": ENTRIES["thread-entry"],
  operators: "packages/ops/dist/built-in-operators.js",
  tasks: "packages/engine/dist/other-tasks.js",
};

/**
 * Names a chunk for each module that the usual starts load, by which of them do. Left alone, the bundler would cut
 * these into dozens of chunks, to suit the code that loads later.
 */
function startChunks(root, chunks) {
  const byFile = new Map(chunks.map((chunk) => [chunk.fileName, chunk]));
  const names = new Map();
  for (const [start, path] of Object.entries(USUAL_STARTS)) {
    const loaded = new Set([chunks.find(({ moduleIds }) => moduleIds.includes(join(root, path)))]);
    for (const { imports } of loaded) for (const file of imports) if (byFile.has(file)) loaded.add(byFile.get(file));
    for (const id of [...loaded].flatMap(({ moduleIds }) => moduleIds))
      names.set(id, [...(names.get(id) ?? []), start]);
  }
  for (const path of Object.values(USUAL_STARTS)) names.delete(join(root, path));
  // The little that the command shares with only a part of what a thread loads is not worth a file.
  const isCommon = (starts) =>
    starts.includes("thread-entry")
      ? starts.length > 1
      : starts.includes("program") && (starts.includes("operators") || starts.includes("tasks"));
  const nameOf = (starts) => (isCommon(starts) ? "common" : `for-${starts.join("-")}`);
  // What the command alone starts with stays in its entry.
  return (id) => (names.has(id) && names.get(id).join() !== "cli" ? nameOf(names.get(id)) : null);
}

/** Node prints the source line of an uncaught error, which would be most of a chunk. Rolldown cannot wrap lines. */
async function wrapLines(path) {
  const { code } = await transform(readFileSync(path), { minifyWhitespace: true, lineLimit: 120 });
  writeFileSync(path, code);
}

export async function bundle(root) {
  const dist = join(root, "dist");
  // Without "module", imports resolve as they do in Node, and what a package loads on first use stays so.
  const resolve = { conditionNames: ["import", "node", "default"], alias: { tslib: "tslib/tslib.es6.mjs" } };
  const external = externalTest(root);
  const plugins = [kernelsInFile, lighterCommander];
  const input = { cwd: root, input: ENTRIES, platform: "node", resolve, external, plugins };
  const chunksOf = ({ output }) => output.filter(({ type }) => type === "chunk");
  const trial = chunksOf(await build({ ...input, write: false }));
  rmSync(dist, { recursive: true, force: true });
  const built = await build({
    ...input,
    preserveEntrySignatures: "allow-extension",
    transform: { target: "node20.19" },
    output: {
      dir: dist,
      comments: false,
      // One wider character would make V8 hold and scan a whole chunk at two bytes a character.
      charset: "ascii",
      codeSplitting: {
        includeDependenciesRecursively: false,
        groups: [{ debugName: "start", name: startChunks(root, trial) }],
      },
      // V8 checks every use of a top-level const, in case it has not been set yet.
      topLevelVar: true,
      // Functions and classes keep their names for stack traces and profiles.
      minify: { compress: false, mangle: { toplevel: false }, codegen: { removeWhitespace: true } },
    },
  });
  const output = chunksOf(built);
  await Promise.all(output.map(({ fileName }) => wrapLines(join(dist, fileName))));
  writeFileSync(join(dist, "THIRD-PARTY-LICENCES.txt"), INLINED.map((name) => licenceOf(root, name)).join("\n\n"));
  return output;
}
