export { type Batches, memoryInput } from "./columnar/memory-input.ts";
export { type RowStream, streamInput } from "./columnar/stream-input.ts";
export { declaredTypes, nestedTypeNamed } from "./common/declared-types.ts";
export { EMPTY_ROWS } from "./common/options.ts";
export { INPUT_FORMATS } from "./file-formats.ts";
export { InputOptions, openInput } from "./open-input.ts";
export { COLUMN_READERS, SOURCE_TASKS } from "./tasks.ts";
