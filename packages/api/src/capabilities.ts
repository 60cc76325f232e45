import { type Capabilities, ENGINE_TASKS, loadOtherTasks } from "@millrace/engine";
import { COLUMN_READERS, SOURCE_TASKS } from "@millrace/sources";
import { generateTask, withProbe } from "@millrace/tools";

export const CAPABILITIES: Capabilities = {
  tasks: [...ENGINE_TASKS, ...SOURCE_TASKS, generateTask],
  loadOtherTasks,
  columnReaders: COLUMN_READERS,
  extendRegistry: withProbe,
};
