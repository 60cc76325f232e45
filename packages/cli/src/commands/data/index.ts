export { convert } from "./convert.ts";
export { init } from "./init.ts";
