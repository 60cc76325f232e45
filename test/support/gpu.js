import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const folder = process.env.MILLRACE_GPU_DRIVERS ?? fileURLToPath(new URL("../../.cache/gpu-drivers", import.meta.url));

function driver(name, libraries, manifests) {
  const found = existsSync(join(folder, manifests)) ? readdirSync(join(folder, manifests)) : [];
  const manifest = found.find((file) => /icd.*\.json$/.test(file));
  if (!manifest && process.env.CI) throw new Error(`${name} is missing. Run scripts/install-gpu-drivers.sh.`);
  const env = { VK_DRIVER_FILES: join(folder, manifests, manifest ?? ""), LD_LIBRARY_PATH: join(folder, libraries) };
  return { name, missing: !manifest, env: { ...env, XDG_RUNTIME_DIR: process.env.XDG_RUNTIME_DIR ?? folder } };
}

/** A driver is chosen by the environment that a process starts with, so GPU tests run in child processes. */
export const SWIFTSHADER = driver("SwiftShader", "swiftshader", "swiftshader");
export const LAVAPIPE = driver("lavapipe", "lavapipe/lib", "lavapipe/share/vulkan/icd.d");
export const DRIVERS = [SWIFTSHADER, LAVAPIPE];

export const ON_GPU = ["--device", "gpu", "--allow-software-gpu"];
