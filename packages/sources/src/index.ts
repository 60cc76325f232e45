export { type Batches, memoryInput } from "./columnar/memory-input.ts";
export { type RowStream, streamInput } from "./columnar/stream-input.ts";
export { declaredTypes, EMPTY_ROWS, INPUT_FORMATS, InputOptions, nestedTypeNamed } from "./common/options.ts";
export { openInput } from "./open-input.ts";
export { COLUMN_READERS, SOURCE_TASKS } from "./tasks.ts";
