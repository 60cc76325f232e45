export { kernel } from "./kernel.ts";
