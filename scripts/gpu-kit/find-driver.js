// Finds an environment in which Vulkan shows a card. A bare host often has the driver's libraries and no manifest.
import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

const NVIDIA_SHARE = "/usr/local/nvidia/share";
const LIBRARY_FOLDERS = ["/usr/local/nvidia/lib64", "/usr/local/nvidia/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64"];
/** Either is a Vulkan driver. The second needs no X libraries. */
const NVIDIA_LIBRARIES = ["libGLX_nvidia.so.0", "libEGL_nvidia.so.0"];

export function outputOf(command, args, env = process.env) {
  const { stdout, stderr, error } = spawnSync(command, args, { env, encoding: "utf8", timeout: 20_000 });
  return error ? `${command}: ${error.code === "ENOENT" ? "absent" : error.message}` : (stdout + stderr).trim();
}

function findLibrary(name) {
  const cached = outputOf("/sbin/ldconfig", ["-p"]).match(/\/.*/g) ?? [];
  const folders = [...(process.env.LD_LIBRARY_PATH?.split(":") ?? []), ...LIBRARY_FOLDERS];
  const paths = [...folders.map((folder) => join(folder, name)), ...cached.filter((path) => path.endsWith(`/${name}`))];
  return paths.find(existsSync);
}

/** The ways to try, in order. The kit's own loader is on the path of each. */
function* attempts(kit, isSoftware) {
  const withLibraries = (...folders) => ({
    XDG_RUNTIME_DIR: kit,
    ...process.env,
    LD_LIBRARY_PATH: [process.env.LD_LIBRARY_PATH, ...folders, join(kit, "lib")].filter(Boolean).join(":"),
  });
  const manifest = (name, ICD) => {
    writeFileSync(join(kit, name), JSON.stringify({ file_format_version: "1.0.0", ICD }));
    return join(kit, name);
  };
  const ownManifest = (library) => ({
    how: `a manifest that the kit wrote for ${library}`,
    env: {
      ...withLibraries(dirname(library)),
      VK_DRIVER_FILES: manifest("vulkan.json", { library_path: library, api_version: "1.3.0" }),
      // NVIDIA's Vulkan driver starts its EGL driver, which it finds by a manifest too.
      __EGL_VENDOR_LIBRARY_FILENAMES: manifest("egl.json", { library_path: NVIDIA_LIBRARIES[1] }),
    },
  });
  if (isSoftware) return yield ownManifest(join(kit, "swiftshader/libvk_swiftshader.so"));
  yield { how: "the host's own manifests", env: withLibraries() };
  const libraries = NVIDIA_LIBRARIES.flatMap((name) => findLibrary(name) ?? []);
  const VK_DRIVER_FILES = `${NVIDIA_SHARE}/vulkan/icd.d/nvidia_icd.json`;
  if (existsSync(VK_DRIVER_FILES)) {
    const __EGL_VENDOR_LIBRARY_FILENAMES = `${NVIDIA_SHARE}/glvnd/egl_vendor.d/10_nvidia.json`;
    const env = { ...withLibraries(...libraries.map(dirname)), VK_DRIVER_FILES, __EGL_VENDOR_LIBRARY_FILENAMES };
    yield { how: VK_DRIVER_FILES, env };
  }
  for (const library of libraries) yield ownManifest(library);
}

function whatIsAbsent(env) {
  const nodes = ["/dev/nvidiactl", "/dev/dri"].map((node) => `${node}: ${existsSync(node) ? "present" : "absent"}`);
  const libraries = NVIDIA_LIBRARIES.map((name) => {
    const path = findLibrary(name);
    if (!path) return `${name}: absent. It is in the graphics part of NVIDIA's driver (libnvidia-gl on Ubuntu).`;
    const lacking = outputOf("ldd", [path], env).match(/\S+(?= => not found)/g);
    return `${name}: ${path}${lacking ? `, which lacks ${lacking.join(", ")}` : ""}`;
  });
  return [...nodes, ...libraries];
}

/** Resolves to the environment, whether it shows a card, and an account of the search. */
export function findDriver(kit, isSoftware) {
  const notes = [];
  let first;
  for (const { how, env } of attempts(kit, isSoftware)) {
    first ??= env;
    // In a process of its own, since the loader reads its environment once and a driver may crash.
    const listed = outputOf(process.execPath, [join(kit, "app/cards.js")], { ...env, VK_LOADER_DEBUG: "error" });
    const isFound = /^GPU 0: /m.test(listed);
    notes.push(`With ${how}:`, [...new Set(listed.split("\n"))].join("\n") || "The driver crashed.", "");
    if (isFound) return { env, isFound, notes: notes.join("\n") };
  }
  return { env: first, isFound: false, notes: [...notes, ...whatIsAbsent(first)].join("\n") };
}
