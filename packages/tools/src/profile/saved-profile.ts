import { type FittedWorkflow, inputsToProfile } from "@millrace/engine";
import type { Profile } from "./profile-job.ts";
import { hasCounts, subjectsOf } from "./subjects.ts";

/** What the fit noted of its data. It is complete if profiling that data again would add nothing. */
export function savedProfile(workflow: FittedWorkflow): { profile: Profile; isComplete: boolean } {
  const { fit, program } = workflow;
  const columns = new Map(fit.profile?.columns.map((column) => [column.name, column]));
  const subjects = subjectsOf(workflow);
  const measurements = subjects.map(({ kind, name }) => ({ column: kind === "input" ? columns.get(name) : undefined }));
  const isComplete =
    inputsToProfile(program).every((at) => columns.has(program.inputs[at].name)) &&
    subjects.every((subject) => subject.kind !== "vocabulary" || hasCounts(workflow, subject));
  return { profile: { rows: fit.rows, measurements }, isComplete };
}
