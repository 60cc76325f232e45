export { importCommand } from "./import.ts";
