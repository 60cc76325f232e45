export const WORKGROUP_SIZE = 64;
const COMPUTE_STAGE = 4;

/** A WGSL kernel. Its code defines `fn run(id: u32)`, and finds its parameters, all u32, in `p`. */
export interface Shader<Parameter extends string = string> {
  readonly name: string;
  readonly parameters: readonly Parameter[];
  /** The name and element type of each block, in binding order. */
  readonly blocks: Readonly<Record<string, "u32" | "atomic<u32>">>;
  readonly code: string;
}

export const defineShader = <const Parameter extends string>(shader: Shader<Parameter>) => shader;

export interface Compiled {
  readonly layout: GPUBindGroupLayout;
  readonly pipeline: GPUComputePipeline;
}

export function compile(device: GPUDevice, { name, parameters, blocks, code }: Shader): Compiled {
  // Every block is writable, since WebGPU refuses to bind one slab both for reading and for writing.
  const bindings = Object.entries(blocks).map(
    ([block, element], at) => `@group(0) @binding(${at + 1}) var<storage, read_write> ${block}: array<${element}>;`,
  );
  const source = `
    struct Parameters { threads: u32, ${parameters.map((parameter) => `${parameter}: u32`).join(", ")} }
    @group(0) @binding(0) var<uniform> p: Parameters;
    ${bindings.join("\n")}
    ${code}
    @compute @workgroup_size(${WORKGROUP_SIZE})
    fn main(@builtin(global_invocation_id) id: vec3u) {
      if (id.x < p.threads) { run(id.x); }
    }`;
  const types: GPUBufferBindingType[] = ["uniform", ...bindings.map(() => "storage" as const)];
  const layout = device.createBindGroupLayout({
    entries: types.map((type, binding) => ({ binding, visibility: COMPUTE_STAGE, buffer: { type } })),
  });
  const pipeline = device.createComputePipeline({
    label: name,
    layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
    compute: { module: device.createShaderModule({ label: name, code: source }) },
  });
  return { layout, pipeline };
}
