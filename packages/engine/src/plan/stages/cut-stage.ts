import { encodeColumnsStage, encodeStage } from "./encoding.ts";
import { sampleStage } from "./ranges.ts";
import { shareTablesStage } from "./sharing.ts";
import type { Stage, StageOf } from "./stage.ts";
import type { StageContext, StageCutter, StageWork } from "./stage-work.ts";
import { finishStage, mergeCountsStage, scanStage } from "./statistics.ts";

/** A source runs tasks of its own. */
export type TaskStage = Exclude<Stage, { kind: "source" }>;

type Cutters = { readonly [Kind in TaskStage["kind"]]: StageCutter<Kind> };

const USUAL_CUTTERS = {
  scan: scanStage,
  sample: sampleStage,
  "merge-counts": mergeCountsStage,
  finish: finishStage,
  "share-tables": shareTablesStage,
  "encode-columns": encodeColumnsStage,
  encode: encodeStage,
};

const allCutters = async (): Promise<Cutters> => ({
  ...USUAL_CUTTERS,
  ...(await import("./other-cutters.ts")).OTHER_CUTTERS,
});

/** Cuts a stage into tasks. It runs none. */
export async function cutStage<Kind extends TaskStage["kind"]>(
  stage: StageOf<Kind>,
  context: StageContext,
): Promise<StageWork> {
  const usual: Partial<Cutters> = USUAL_CUTTERS;
  return (usual[stage.kind] ?? (await allCutters())[stage.kind])(stage, context);
}
