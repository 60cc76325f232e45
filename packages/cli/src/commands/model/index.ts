export { importCommand } from "./import.ts";
export { serve } from "./serve.ts";
