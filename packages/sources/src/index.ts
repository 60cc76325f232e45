export { memoryInput } from "./columnar/memory-input.ts";
export { EMPTY_ROWS, INPUT_FORMATS, InputOptions } from "./common/options.ts";
export { openInput } from "./open-input.ts";
export { COLUMN_READERS, SOURCE_TASKS } from "./tasks.ts";
