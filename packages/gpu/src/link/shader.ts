export const WORKGROUP_SIZE = 256;

/**
 * A WGSL kernel, which one dispatch runs over many batches. Each workgroup works on rows of one batch. It finds that
 * batch's parameters, all u32, in `p`, and its arrays in `batch`: the array `values` starts at the word `p.valuesAt`.
 */
export interface Shader<Parameter extends string = string> {
  /** No two have the same. */
  readonly name: string;
  readonly arrays: readonly string[];
  readonly parameters: readonly Parameter[];
  /** The name and element type of each block, in binding order. */
  readonly blocks: Readonly<Record<string, "u32" | "atomic<u32>">>;
  readonly rowsPerThread: number;
  /**
   * One runs over all the batches before the next starts. Each defines `fn run(row: u32)`, and may define
   * `fn finish(thread: u32, group: u32)`, which all of a workgroup's threads call together after their rows.
   */
  readonly passes: readonly string[];
}

export const defineShader = <const Parameter extends string>(shader: Shader<Parameter>) => shader;
