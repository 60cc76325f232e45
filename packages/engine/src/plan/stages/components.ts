import type { PartialScatter } from "../../exec/components/scatter-task.ts";
import { scatterTask, solveTask } from "../../exec/components/tasks.ts";
import type { FittedStatistic } from "../../runtime/loaded-workflow.ts";
import { rowsOf, tableRows } from "../../table/stored-table.ts";
import { splitScan } from "./split-scan.ts";
import { plannedTask, type StageCutter } from "./stage-work.ts";

/** Each matrix has tasks of its own, since its sums may take most of an arena. */
export const scatterStage: StageCutter<"scatter"> = async (stage, { workflow, capacity, inputs, share }) => {
  const table = inputs[0].table!;
  const requests = stage.requests.map((id) => workflow.program.requests.get(id)!);
  const uri = await share({ table, slots: requests.flatMap((request) => request.inputs) });
  const scatters = new Map(requests.map(({ id }) => [id, [] as PartialScatter[]]));
  const tasks = requests.flatMap((request) =>
    splitScan([request], table, capacity)[0].tasks.map((slices) =>
      plannedTask(
        scatterTask,
        { workflow: uri, request: request.id, slices },
        { rows: rowsOf(slices), columns: 1 },
        (partial) => void (partial && scatters.get(request.id)!.push(partial)),
      ),
    ),
  );
  return { tasks, rows: tableRows(table), result: () => ({ scatters }) };
};

export const solveStage: StageCutter<"solve"> = async (_stage, { inputs: [{ scatters }], share }) => {
  const workflow = await share();
  const statistics: FittedStatistic[] = [];
  const tasks = [...scatters!].map(([id, partials]) => {
    const size = { rows: partials[0]?.width ?? 0, columns: 1, weight: 0 };
    return plannedTask(solveTask, { workflow, request: id, partials }, size, (found) => {
      statistics.push({ id, ...found });
    });
  });
  return { tasks, result: () => ({ statistics }) };
};
