export { assignCards, type GpuSettings, gpuWorkerDevices, shareDevice, usableCards } from "./cards.ts";
export { deviceInterceptor } from "./interceptor.ts";
export { checkDevice, openDevice } from "./open.ts";
export { placeOf } from "./placement.ts";
