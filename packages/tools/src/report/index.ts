export { gatherFindings } from "./findings.ts";
export { describeCheck } from "./wording.ts";
