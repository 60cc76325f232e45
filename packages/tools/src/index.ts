export { generateCriteo, generateTask } from "./generate/generate.ts";
export { importWorkflow } from "./nvtabular/import-job.ts";
export { withProbe } from "./profile/probe.ts";
export { type Profile, profileDataset } from "./profile/profile-job.ts";
