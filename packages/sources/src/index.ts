export { memoryInput } from "./columnar/memory-input.ts";
export { EMPTY_ROWS, INPUT_FORMATS, InputOptions } from "./common/options.ts";
export { openInput } from "./open-input.ts";
export { SOURCE_TASKS } from "./tasks.ts";
