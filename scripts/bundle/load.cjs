// Runs the bundle beside this file, from V8's compiled form of it if the build left one for this version of Node.
const { existsSync, readFileSync } = require("node:fs");
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");
const { Script } = require("node:vm");
const { isMainThread } = require("node:worker_threads");

const filename = join(__dirname, "millrace.cjs");
const cacheFile = join(__dirname, `${isMainThread ? "main" : "thread"}-${process.version}-${process.arch}.cache`);
const cachedData = existsSync(cacheFile) ? readFileSync(cacheFile) : undefined;
const script = new Script(readFileSync(filename, "latin1"), { filename, cachedData });

// Not every Node can require an ES module, so one that has been imported is handed over as it is.
const imported = new Map();
async function importModule(name) {
  imported.set(name, await import(name));
  return imported.get(name);
}

const bundle = {};
script.runInThisContext()(
  bundle,
  (name) => imported.get(name) ?? require(name),
  importModule,
  pathToFileURL(filename).href,
);
module.exports = { parts: bundle.exports, script, cacheFile };
