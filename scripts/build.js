// Compiles the WebAssembly kernels, then every package, and bundles them.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { bundle } from "./bundle.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const sources = join(root, "packages/kernels/assembly");
const THREADS_ENTRY = "threads.ts";
const entries = readdirSync(sources)
  .sort()
  .filter((name) => !name.startsWith("shared") && name !== THREADS_ENTRY);
const generated = join(root, "packages/kernels/src/generated");
// --debug keeps the names that profiles show, and costs no speed.
const flags =
  "-O3 --runtime stub --importMemory --zeroFilledMemory --noExportMemory --noAssert --enable simd --use abort=".split(
    " ",
  );
const SHARED_MEMORY_FLAGS = "--enable threads --sharedMemory --maximumMemory 65536".split(" ");

function fingerprint() {
  const hash = createHash("sha256");
  for (const script of ["build.js", "invert-loops.js"]) hash.update(readFileSync(join(root, "scripts", script)));
  for (const name of readdirSync(sources).sort()) hash.update(readFileSync(join(sources, name)));
  return hash.digest("hex");
}

/** The kernels' TypeScript signatures come from their source, so that the two cannot drift apart. */
function signatures(files) {
  const type = (name) => (name === "void" ? "void" : /^[iu]64$/.test(name) ? "bigint" : "number");
  const lines = [];
  for (const file of files) {
    const text = readFileSync(file, "utf8");
    for (const [, name, parameters, result] of text.matchAll(/^export function (\w+)\(([^)]*)\): (\w+)/gm)) {
      const typed = [...parameters.matchAll(/(\w+): (\w+)/g)].map(([, key, kind]) => `${key}: ${type(kind)}`);
      lines.push(`  ${name}(${typed.join(", ")}): ${type(result)};`);
    }
  }
  return lines.join("\n");
}

async function buildKernels(name, entryNames, moreFlags = []) {
  const [files, target] = [entryNames.map((entry) => join(sources, entry)), join(generated, name)];
  const stamp = `// Generated from sources ${fingerprint()}`;
  if (existsSync(target) && readFileSync(target, "utf8").startsWith(stamp)) return;
  const [{ main }, { invertLoops }] = [await import("assemblyscript/asc"), await import("./invert-loops.js")];
  let binary;
  const { error } = await main([...files, "--outFile", "kernels.wasm", "--debug", ...flags, ...moreFlags], {
    stderr: process.stderr,
    transforms: [invertLoops],
    writeFile: (_name, contents) => {
      binary = Buffer.from(contents);
    },
  });
  if (error) throw error;
  mkdirSync(generated, { recursive: true });
  // Embedded, so that browsers and bundlers need no second file.
  const embedded = `export function kernelBytes(): Uint8Array<ArrayBuffer> {
  const characters = atob("${binary.toString("base64")}");
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return bytes;
}`;
  writeFileSync(target, `${stamp}\nexport interface Kernels {\n${signatures(files)}\n}\n${embedded}\n`);
}

/** The copy at which `init` points editors. */
async function writeSpecSchema() {
  const [{ builtInOperators }, { specSchema }] = [
    await import("@millrace/ops"),
    await import("@millrace/tools/schema"),
  ];
  writeFileSync(join(root, "dist/spec.schema.json"), JSON.stringify(specSchema(builtInOperators), null, 2));
}

try {
  await buildKernels("binary.ts", entries);
  await buildKernels("threads-binary.ts", [THREADS_ENTRY], SHARED_MEMORY_FLAGS);
  execFileSync(process.execPath, [join(root, "node_modules/typescript/bin/tsc"), "-b"], {
    cwd: root,
    stdio: [0, 2, 2],
  });
  await bundle(root);
  await writeSpecSchema();
} catch (error) {
  console.error(`The build failed: ${error.message}`);
  process.exit(1);
}
