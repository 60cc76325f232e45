import { type Shader, WORKGROUP_SIZE } from "../link/shader.ts";

const COMPUTE_STAGE = 4;

/** What the host writes for each batch of a dispatch. `endGroup` is the workgroup that the next batch starts at. */
const fieldsOf = ({ arrays, parameters }: Shader) => [
  "endGroup",
  "rows",
  ...arrays.map((array) => `${array}At`),
  ...parameters,
];

export interface Compiled {
  readonly layout: GPUBindGroupLayout;
  readonly pipelines: readonly GPUComputePipeline[];
}

function sourceOf(shader: Shader, code: string): string {
  // Every block is writable, since WebGPU refuses to bind one slab both for reading and for writing.
  const blocks = Object.entries(shader.blocks).map(
    ([block, element], at) => `@group(0) @binding(${at + 2}) var<storage, read_write> ${block}: array<${element}>;`,
  );
  const fields = fieldsOf(shader).map((field) => `${field}: u32`);
  const groupRows = WORKGROUP_SIZE * shader.rowsPerThread;
  return /* wgsl */ `
    struct Parameters { ${fields.join(", ")} }
    @group(0) @binding(0) var<storage> batches: array<Parameters>;
    @group(0) @binding(1) var<storage> batch: array<u32>;
    ${blocks.join("\n")}
    var<private> p: Parameters;
    var<private> batchNumber: u32;
    ${code}
    @compute @workgroup_size(${WORKGROUP_SIZE})
    fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3u) {
      var last = arrayLength(&batches) - 1;
      while (batchNumber < last) {
        let middle = (batchNumber + last) / 2;
        if (batches[middle].endGroup <= group.x) { batchNumber = middle + 1; } else { last = middle; }
      }
      p = batches[batchNumber];
      // Neighbouring threads take neighbouring rows, so that their reads are joined.
      let first = (p.endGroup - 1 - group.x) * ${groupRows};
      for (var row = first + thread; row < min(first + ${groupRows}, p.rows); row += ${WORKGROUP_SIZE}) { run(row); }
      ${code.includes("fn finish(") ? "finish(thread, group.x);" : ""}
    }`;
}

export function compile(device: GPUDevice, shader: Shader): Compiled {
  const types: GPUBufferBindingType[] = ["read-only-storage", "read-only-storage"];
  types.push(...Object.keys(shader.blocks).map(() => "storage" as const));
  const layout = device.createBindGroupLayout({
    entries: types.map((type, binding) => ({ binding, visibility: COMPUTE_STAGE, buffer: { type } })),
  });
  const pipelines = shader.passes.map((code) =>
    device.createComputePipeline({
      label: shader.name,
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module: device.createShaderModule({ label: shader.name, code: sourceOf(shader, code) }) },
    }),
  );
  return { layout, pipelines };
}
