// The program that pymillrace starts. Usage: node bridge.js FOLDER, where FOLDER holds the client's temporary files.
import { startSpareWorker } from "@millrace/engine/workers";

// Loading takes a thread as long as loading and planning take here, so the two go side by side.
startSpareWorker();
(await import("./serve.ts")).serve(process.argv[2]);
