export { savedProfile } from "../profile/saved-profile.ts";
export { gatherFindings } from "./findings.ts";
export { describeCheck } from "./wording.ts";
