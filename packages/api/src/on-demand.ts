// What a plain fit and transform do not use. It loads when a method first needs it.

export { explainWorkflow, prepareWorkflow, readVocabulary, updateWorkflow } from "@millrace/engine";
export { writeArrowStream } from "./reading/arrow-stream.ts";
export { readBatches, readHead, readTable } from "./reading/read.ts";
