export { generateTask } from "./generate/tasks.ts";
export { withProbe } from "./profile/probe.ts";
export { type Profile, profileDataset } from "./profile/profile-job.ts";
