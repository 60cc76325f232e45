// For the commands, which start without the operators that a spec does not name.
export { Dataset } from "./dataset.ts";
export { Workflow } from "./workflow.ts";
