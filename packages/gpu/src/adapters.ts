import { messageOf, usageError } from "@millrace/core";

export interface Adapter {
  /** As the driver gives it. Identical cards have identical names. */
  readonly name: string;
  readonly driver: string;
  readonly software: boolean;
}

interface Dawn {
  create(flags: string[]): GPU;
  readonly globals: object;
}

/** Without it Dawn clears workgroup memory in a loop. With it, SwiftShader takes a second to compile each kernel. */
const SLOW_TO_COMPILE = "use_vulkan_zero_initialize_workgroup_memory_extension";

/** Dawn crashes if an instance is collected while anything made from it lives. */
const instances = new Map<string, GPU>();

export async function loadDawn(): Promise<Dawn> {
  // Named by a variable, so that neither the compiler nor a bundler needs the optional package.
  const name = "webgpu";
  try {
    return await import(name);
  } catch (error) {
    const reason = messageOf(error).split("\n")[0];
    throw usageError(
      `The GPU needs the optional package webgpu, which did not load (${reason}). Run "npm install webgpu@0.6.2", or use --device cpu.`,
    );
  }
}

/** The first adapter whose name contains `name`. */
export async function requestAdapter(name: string): Promise<GPUAdapter | null> {
  const { create } = await loadDawn();
  if (!instances.has(name))
    instances.set(name, create([`adapter=${name}`, `disable-dawn-features=${SLOW_TO_COMPILE}`]));
  return instances.get(name)!.requestAdapter();
}

/** Dawn lists its adapters only in the error for a name that matches none. */
async function adapterNames(): Promise<string[]> {
  await loadDawn();
  const listing = await requestAdapter("(none)").then(() => "", messageOf);
  const found = [...listing.matchAll(/backend: '(\w+)', name: '(.*)'/g)].filter(([, backend]) => backend !== "null");
  // A card is listed once for each backend that can drive it.
  return found.filter(([, backend]) => backend === found[0][1]).map(([, , name]) => name);
}

/** Every adapter, hardware first. */
export async function listAdapters(): Promise<Adapter[]> {
  const adapters: Adapter[] = [];
  for (const name of await adapterNames()) {
    const info = (await requestAdapter(name))?.info;
    if (info) adapters.push({ name, driver: info.description, software: info.isFallbackAdapter });
  }
  return adapters.sort((a, b) => Number(a.software) - Number(b.software));
}
