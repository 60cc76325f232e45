export { generateCriteo } from "./generate.ts";
