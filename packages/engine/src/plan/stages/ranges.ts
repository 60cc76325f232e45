import { sampleTask } from "../../exec/sample-task.ts";
import { plannedTask, type StageCutter } from "./stage-work.ts";

/** Samples the keys of each exchange that is to have several ranges. */
export const sampleStage: StageCutter<"sample"> = async (_stage, { inputs: [written] }) => {
  const exchanges = new Map(written.exchanges);
  const tasks = [...exchanges].flatMap(([id, uncut]) => {
    const { exchange, layout, ranges } = uncut;
    if (ranges <= 1) return [];
    const size = { rows: 0, columns: layout.keys.length };
    return plannedTask(sampleTask, { layout, runs: exchange.runs, ranges }, size, (bounds) => {
      exchanges.set(id, { ...uncut, exchange: { ...exchange, bounds } });
    });
  });
  return { tasks, result: () => ({ exchanges }) };
};
