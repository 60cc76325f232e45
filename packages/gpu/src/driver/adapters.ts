import { messageOf, usageError } from "@millrace/core";
import { withDriverLock } from "./lock.ts";
import { whyDawnFailed } from "./remedies.ts";

export interface Adapter {
  /** As the driver gives it. Identical cards have identical names. */
  readonly name: string;
  readonly driver: string;
  readonly software: boolean;
  /** The largest buffer that it binds. */
  readonly bufferBytes: number;
}

/** How to reach one adapter. */
export interface Route {
  readonly name: string;
  /** Its PCI address, such as `0000:21:00.0`, where its name would also match another adapter. */
  readonly pin?: string;
}

export const labelOf = ({ name, pin }: Route): string => (pin ? `${name} at ${pin}` : name);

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
    throw usageError(`${whyDawnFailed(messageOf(error))}, or use --device cpu.`);
  }
}

/** Has Mesa's device-select layer, which works above any vendor's driver, hide every card but one. */
function narrowTo(address: string): Disposable {
  const wanted = {
    DRI_PRIME: `pci-${address.replace(/[:.]/g, "_")}`,
    MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE: "1",
    // It would take precedence.
    MESA_VK_DEVICE_SELECT: "",
  };
  // Emptied and not removed: adding a variable again could move the environment under another thread's `getenv`.
  const earlier = Object.fromEntries(Object.keys(wanted).map((name) => [name, process.env[name] ?? ""]));
  Object.assign(process.env, wanted);
  return { [Symbol.dispose]: () => void Object.assign(process.env, earlier) };
}

/** The first adapter whose name contains the route's. Discrete cards come first. The caller holds the lock. */
async function requestAdapter({ name, pin }: Route): Promise<GPUAdapter | null> {
  const { create } = await loadDawn();
  using _narrowed = pin === undefined ? undefined : narrowTo(pin);
  // An instance finds its adapters once, so each route needs its own.
  const key = `${pin} ${name}`;
  if (!instances.has(key)) instances.set(key, create([`adapter=${name}`, `disable-dawn-features=${SLOW_TO_COMPILE}`]));
  return await instances.get(key)!.requestAdapter({ powerPreference: "high-performance" });
}

/** A device with buffers as large as the adapter can bind. By default WebGPU gives 128 MiB on any card. */
export function requestDevice(route: Route): Promise<GPUDevice> {
  return withDriverLock(async () => {
    const adapter = await requestAdapter(route);
    if (!adapter) throw new Error("it is no longer listed");
    const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
    return adapter.requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } });
  });
}

/** Dawn lists its adapters only in the error for a name that matches none. */
async function adapterNames(pin?: string): Promise<string[]> {
  await loadDawn();
  const listing = await requestAdapter({ name: "(none)", pin }).then(() => "", messageOf);
  const found = [...listing.matchAll(/backend: '(\w+)', name: '(.*)'/g)].filter(([, backend]) => backend !== "null");
  // A card is listed once for each backend that can drive it.
  return found.filter(([, backend]) => backend === found[0][1]).map(([, , name]) => name);
}

/** Whether the route's pin leaves one adapter, of its name. Without Mesa's layer a pin does nothing. */
export async function isPinned({ name, pin }: Route): Promise<boolean> {
  const names = await withDriverLock(() => adapterNames(pin));
  return names.length === 1 && names[0] === name;
}

/** Every adapter: discrete cards, then integrated ones, then software. */
export function listAdapters(): Promise<Adapter[]> {
  return withDriverLock(async () => {
    const adapters: Adapter[] = [];
    for (const name of await adapterNames()) {
      const adapter = await requestAdapter({ name });
      if (!adapter) continue;
      const { info, limits } = adapter;
      const bufferBytes = Math.min(limits.maxBufferSize, limits.maxStorageBufferBindingSize);
      adapters.push({ name, driver: info.description, software: info.isFallbackAdapter, bufferBytes });
    }
    return adapters.sort((a, b) => Number(a.software) - Number(b.software));
  });
}
