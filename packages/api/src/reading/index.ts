export type { BatchOptions, SplitOptions } from "./options.ts";
export { type Tensor, type TensorOptions, toTensors } from "./tensors.ts";
