// What every worker thread runs.

import { ENGINE_TASKS, serveTasks } from "@millrace/engine";
import { COLUMN_READERS, SOURCE_TASKS } from "@millrace/sources";
import { generateTask, withProbe } from "@millrace/tools";

serveTasks({
  tasks: [...ENGINE_TASKS, ...SOURCE_TASKS, generateTask],
  columnReaders: COLUMN_READERS,
  extendRegistry: withProbe,
});
