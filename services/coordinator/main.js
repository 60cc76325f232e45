import { main } from "../../dist/cli.js";

process.exitCode = await main(["coordinator", ...process.argv.slice(2)]);
