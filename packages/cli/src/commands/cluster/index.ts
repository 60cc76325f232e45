export { coordinator } from "./coordinator.ts";
export { worker } from "./worker.ts";
