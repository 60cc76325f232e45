// What every worker thread runs.

import { serveTasks } from "@millrace/engine";
import { CAPABILITIES } from "./capabilities.ts";

serveTasks(CAPABILITIES);
