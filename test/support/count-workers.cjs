// Preloaded into a command, to print a line for each worker thread that it starts.
process.on("worker", () => process.stderr.write("[worker]\n"));
