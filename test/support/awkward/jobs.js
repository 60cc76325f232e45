// A seeded generator of awkward jobs: a shape of file, a workflow, a way of output and a limit.
import { createHash } from "node:crypto";
import { SHAPES } from "./shapes.js";
import { WORKFLOWS } from "./workflows.js";

/** `command` follows a fit that is checked too, unless it is `run`. `suits` is given the shape and the workflow. */
export const OUTPUTS = {
  files: { command: "run", flags: [] },
  "zstd files": { command: "run", flags: ["--compression", "zstd"] },
  "forty files": { command: "run", flags: ["--files", "40"], suits: ({ isWide, isBulky }) => !isWide && !isBulky },
  "shuffled files": { command: "run", flags: ["--shuffle", "1"] },
  "split files": { command: "run", flags: ["--split", "train=0.8,valid=0.2", "--seed", "1"] },
  "partitioned files": {
    command: "run",
    flags: [],
    isPartitioned: true,
    suits: ({ has }, { changesRows }) => has.includes("k") && !changesRows,
  },
  stream: { command: "run", flags: [], isStream: true },
  "shuffled stream": { command: "run", flags: ["--shuffle", "1"], isStream: true },
  "stream from a saved workflow": { command: "transform", flags: [], isStream: true },
  "stream after an update": {
    command: "transform",
    flags: [],
    isStream: true,
    isUpdated: true,
    suits: ({ isWide, isSlowToScan }, { canUpdate }) => canUpdate === true && !isWide && !isSlowToScan,
  },
  report: { command: "report", flags: [], suits: ({ isWide }) => !isWide },
};

const LIMITS_MIB = [256, 256, 256, 288, 384];
const THREADS = [1, 2, 2, 4];

/** Each job follows from the seed and its own number, so that one can be repeated without the others. */
export function awkwardJob(seed, number) {
  const bytes = createHash("sha256").update(`${seed} ${number}`).digest();
  let drawn = 0;
  const draw = (choices) => choices[bytes.readUInt16LE(2 * drawn++) % choices.length];
  const shape = draw(Object.keys(SHAPES));
  const { has, sizes } = SHAPES[shape];
  const drawSuitable = (all, workflow) => {
    const isSuitable = ({ needs = "", suits }) =>
      [...needs].every((kind) => has.includes(kind)) && (suits?.(SHAPES[shape], workflow) ?? true);
    return draw(Object.keys(all).filter((name) => isSuitable(all[name])));
  };
  const size = draw(sizes);
  const workflow = drawSuitable(WORKFLOWS);
  return {
    shape,
    size,
    workflow,
    output: drawSuitable(OUTPUTS, WORKFLOWS[workflow]),
    limit: draw(LIMITS_MIB),
    threads: draw(THREADS),
  };
}

export const describeJob = ({ shape, size, workflow, output, limit, threads }) =>
  `${shape} (${size}), ${workflow}, ${output}, ${limit} MiB, ${threads} thread${threads > 1 ? "s" : ""}`;
