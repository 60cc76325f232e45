import { main } from "../../dist/cli.js";

process.exitCode = await main(["worker", ...process.argv.slice(2)]);
