export { type Adapter, listAdapters } from "./adapters.ts";
export { cardMemory } from "./card-memory.ts";
export { GpuDevice, type GpuOptions } from "./device/gpu-device.ts";
export type { HostTable } from "./kernels/lookup.ts";
export { ALIGNMENT, Pool } from "./pool.ts";
